"""Weighted K nearest neighbours (thesis 5.3.2)."""

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.classifiers.classifier import Classifier, expect, expect_indices
from worktop.models.classifiers.kernels import FeatureKernel

_TIE = 1e-5


class Knn(Classifier):
    """Eq. 5.5 under the distance of eq. 5.6.

    Windows that tie with the K-th count too: a still kitchen gives hundreds of equal ones, and their
    order must not decide.
    """

    def shares(self, truth: Ints) -> Floats:
        return np.bincount(truth, self.masses, self.classes).astype(float)

    def learn(self, vectors: Floats, truth: Ints, groups: Ints) -> Arrays:
        return {
            **FeatureKernel.learn(self.blocks, vectors, self.settings.gammas),
            "vectors": vectors.astype(np.float16),
            "owners": truth.astype(np.int64),
            "masses": np.ones(len(truth)) if self.masses is None else self.masses,
        }

    def prepare(self) -> None:
        count = len(self.arrays["vectors"])
        expect(self.arrays, owners=(count,), masses=(count,))
        expect_indices(self.arrays, owners=self.classes)
        if self.arrays["masses"].min() <= 0:
            raise ValueError("neighbours without mass")
        self._kernel = FeatureKernel(self.blocks, self.arrays, self.arrays["vectors"])
        self._votes = np.zeros((count, self.classes), np.float32)
        self._votes[np.arange(count), self.arrays["owners"]] = self.arrays["masses"]

    def posterior(self, vectors: Floats) -> Floats:
        distances = self._kernel.summed_distances(vectors)
        last = min(self.settings.neighbours, distances.shape[1]) - 1
        reach = np.partition(distances, last, axis=1)[:, last, None]
        votes = (distances <= reach + _TIE).astype(np.float32) @ self._votes
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))
