"""The salad recipe's alerts on real cooks."""
