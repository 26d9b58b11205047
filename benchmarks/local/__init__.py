"""Local models: accuracy, speed and memory, beside kvpress."""
