"""The proxy and what it serves."""
