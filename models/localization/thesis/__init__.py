"""The published localizer (thesis 3.4 to 3.6)."""
