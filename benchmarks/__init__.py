"""Benchmarks, by topic. Each runs as a module, and times a peer in the same run."""
