"""A simulated provider and a generated coding agent, to put on either side of the real proxy."""
