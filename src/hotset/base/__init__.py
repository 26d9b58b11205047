"""What every layer shares. It knows nothing of conversations."""
