"""The default localizer: a Bayes filter over trajectories, fed by how well their motion matches."""
