"""A conversation as the engine reads it, whichever API it came in."""
