"""Turns a recording back into video and CSV files."""
