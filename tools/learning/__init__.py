"""What `train`, `evaluate` and `adapt` need around the models: recordings, folds, a cache and progress."""
