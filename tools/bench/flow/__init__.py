"""What the fast flow and compression cost in accuracy."""
