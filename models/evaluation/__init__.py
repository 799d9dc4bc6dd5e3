"""Scores of recognition and localization on recordings that a model has not seen."""
