"""Motion features that need no utensils."""

from worktop.models.features.feature import Feature

FEATURES: dict[str, type[Feature]] = {}
