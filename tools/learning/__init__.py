"""What `train` and `evaluate` need around the models: recordings, folds, a cache and progress."""
