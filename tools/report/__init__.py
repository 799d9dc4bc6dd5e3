"""Pictures of an evaluation: plots, and one HTML page that needs no other file."""
