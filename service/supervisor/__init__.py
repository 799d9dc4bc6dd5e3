"""Starts the daemon's processes, watches them from outside and restarts them."""
