"""Run an LLM agent's context window as a cache."""
