"""Multiple kernel learning."""

from worktop.models.classifiers.classifier import Classifier

CLASSIFIERS: dict[str, type[Classifier]] = {}
