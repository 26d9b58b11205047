"""What is sent: the stored decisions, and the text that they turn a history into."""
