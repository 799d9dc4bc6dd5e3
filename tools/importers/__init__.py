"""Turns files from elsewhere into recordings."""
