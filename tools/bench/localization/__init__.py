"""Localization on real wrists and simulated cooks, and the offset between their clocks."""
