"""Recipes, and how far the cook has got with one."""
