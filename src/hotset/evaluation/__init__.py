"""Tests with a live model of whether eviction keeps answers right."""
