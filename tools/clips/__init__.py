"""Short videos of one activity each: the setting of Özkan et al., through the kitchen's pipeline."""
