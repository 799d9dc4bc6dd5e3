"""The cost of the fusion step, stage by stage."""
