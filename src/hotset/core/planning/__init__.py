"""Deciding what to send. It is pure: no I/O and no clock."""
