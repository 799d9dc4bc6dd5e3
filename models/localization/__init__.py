"""Finding each utensil among the trajectories, by its acceleration (thesis chapter 3)."""
