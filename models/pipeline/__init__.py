"""Joins tracking, localization, features and a classifier."""

from worktop.models.pipeline.pipeline import Pipeline

__all__ = ["Pipeline"]
