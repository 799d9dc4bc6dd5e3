"""Classifiers of a window's features. scikit-learn trains them; they are stored and served as arrays."""

from collections.abc import Sequence

from worktop.models.classifiers import mkl
from worktop.models.classifiers.classifier import Block, Classifier
from worktop.models.classifiers.forest import Forest
from worktop.models.classifiers.knn import Knn
from worktop.models.classifiers.late_fusion import LateFusion
from worktop.models.classifiers.svm import Svm
from worktop.models.settings import named
from worktop.models.settings.learning import ClassifierSettings

CLASSIFIERS: dict[str, type[Classifier]] = {"svm": Svm, "forest": Forest, "knn": Knn, **mkl.CLASSIFIERS}


def new_classifier(settings: ClassifierSettings, blocks: Sequence[Block], classes: int) -> Classifier:
    kind = named("classifier", settings.name, CLASSIFIERS)
    if settings.fusion == "early" or len(blocks) == 1:
        return kind(settings, blocks, classes)
    return LateFusion(settings, blocks, classes, kind)
