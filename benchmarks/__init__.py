"""Benchmarks. Each runs as `python -m benchmarks.NAME` and times a peer in the same run."""
