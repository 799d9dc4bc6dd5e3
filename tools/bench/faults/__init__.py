"""The fault benchmark: each of the daemon's promises, measured by causing the fault."""
