"""The proxy: its delay beside LiteLLM's, its limits under load, and replicas."""
