"""Adapting a trained model to one cook (thesis chapter 5)."""
