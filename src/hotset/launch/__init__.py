"""`hotset run`: one client, and a proxy that lives as long as it does."""
