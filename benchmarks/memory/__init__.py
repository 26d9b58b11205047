"""Long-term memory: what it finds, and how fast."""
