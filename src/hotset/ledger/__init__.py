"""What each request cost, and what it would have cost without hotset."""
