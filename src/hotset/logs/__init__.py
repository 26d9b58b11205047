"""Agent logs: where they are kept, and a reader for each format that turns them into events."""
