"""A generic classifier of any kind, mixed with one that knows a cook (thesis 5.2).

The cook's is an SVM, as in the thesis, unless the generic one is an `Ensemble`, which can be refined.
"""

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.classifiers.classifier import Classifier, expect, nested, normalized, under
from worktop.models.classifiers.ensemble import Ensemble
from worktop.models.classifiers.svm import Svm


class Combination(Classifier):
    """Eq. 5.1. Its posteriors already allow for how common each class is.

    The cook's classifier shares out only the probability of the classes that it has seen. Under the plain
    equation, an activity missing from their recording would always lose 1 − w of its own. A refined
    ensemble knows all that the generic one does, so either may rule a class out: their mean is geometric.
    """

    def __init__(self, generic: Classifier) -> None:
        super().__init__(generic.settings, generic.blocks, generic.classes)
        self._generic = generic

    def of(self, specific: Classifier, priors: Floats, generic_weight: float) -> Classifier:
        """`priors` is (2, classes): what multiplies the generic posterior, then the cook's (0 if unseen)."""
        arrays = nested("generic", self._generic.arrays) | nested("specific", specific.arrays)
        return self.load(arrays | {"priors": priors, "weight": np.array([generic_weight])})

    @property
    def confusion(self) -> Ints | None:
        """The generic classifier's: one cook's recordings hold too little to estimate another."""
        return self._generic.confusion

    def learn(self, vectors: Floats, truth: Ints, groups: Ints) -> Arrays:
        raise TypeError("a combination is made `of` classifiers that have learned already")

    def prepare(self) -> None:
        expect(self.arrays, priors=(2, self.classes), weight=(1,))
        if not 0 <= self.arrays["weight"][0] <= 1 or self.arrays["priors"].min() < 0:
            raise ValueError("its mixture is not one of probabilities")
        self._generic.load(under("generic", self.arrays))
        kind = Ensemble if isinstance(self._generic, Ensemble) else Svm
        self._specific = kind(self.settings, self.blocks, self.classes).load(under("specific", self.arrays))

    def posterior(self, vectors: Floats) -> Floats:
        priors, weight = self.arrays["priors"], self.arrays["weight"][0]
        generic = normalized(self._generic.posterior(vectors) * priors[0])
        specific = normalized(self._specific.posterior(vectors) * priors[1])
        seen = priors[1] > 0
        specific = np.where(seen, specific * generic[:, seen].sum(axis=1, keepdims=True), generic)
        if isinstance(self._specific, Ensemble):
            return normalized(generic**weight * specific ** (1 - weight))
        return np.asarray(weight * generic + (1 - weight) * specific)

    def weights(self) -> dict[str, float]:
        return self._generic.weights()
