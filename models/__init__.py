"""Computation only: tracking, localization, features, classifiers, training and evaluation."""
