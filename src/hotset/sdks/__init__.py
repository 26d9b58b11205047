"""Runs exchanges over the vendors' SDKs: through a function that sends, or under a client."""
