"""Classifiers of a window's features. They are stored and served as arrays, without scikit-learn."""

from collections.abc import Sequence

from worktop.models.classifiers import mkl
from worktop.models.classifiers.classifier import Block, Classifier
from worktop.models.classifiers.ensemble import Ensemble
from worktop.models.classifiers.forest import Forest
from worktop.models.classifiers.knn import Knn
from worktop.models.classifiers.late_fusion import LateFusion
from worktop.models.classifiers.svm import Svm
from worktop.models.features.history import HISTORY
from worktop.models.settings import named
from worktop.models.settings.learning import ClassifierSettings

CLASSIFIERS: dict[str, type[Classifier]] = {
    "ensemble": Ensemble,
    "svm": Svm,
    "forest": Forest,
    "knn": Knn,
    **mkl.CLASSIFIERS,
}


def new_classifier(settings: ClassifierSettings, blocks: Sequence[Block], classes: int) -> Classifier:
    kind = named("classifier", settings.name, CLASSIFIERS)
    is_early = settings.fusion == "early" or len(blocks) == 1
    if kind is Ensemble and not (is_early and any(block.feature == HISTORY for block in blocks)):
        kind = Svm  # all that is left of it
    return kind(settings, blocks, classes) if is_early else LateFusion(settings, blocks, classes, kind)
