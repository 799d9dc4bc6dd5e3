"""Classifiers of a window's features. scikit-learn trains them; they are stored and served as arrays."""

from worktop.models.classifiers import mkl
from worktop.models.classifiers.classifier import Classifier
from worktop.models.classifiers.svm import Svm

CLASSIFIERS: dict[str, type[Classifier]] = {"svm": Svm, **mkl.CLASSIFIERS}
