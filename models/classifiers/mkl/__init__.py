"""Multiple kernel learning (Özkan et al.). Only `estimators`, for researchers, imports scikit-learn."""

from worktop.models.classifiers.classifier import Classifier
from worktop.models.classifiers.mkl.classifiers import BoostedMkl, MultiChannel, SimpleMkl

CLASSIFIERS: dict[str, type[Classifier]] = {
    "multi-channel": MultiChannel,
    "simple-mkl": SimpleMkl,
    "boosted-mkl": BoostedMkl,
}
