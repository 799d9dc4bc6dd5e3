"""The thesis's classifier (4.6.2), with posteriors calibrated on held-out groups."""

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.classifiers import one_vs_one
from worktop.models.classifiers.classifier import Classifier, expect, inner_folds
from worktop.models.classifiers.kernels import FeatureKernel


class Svm(Classifier):
    def learn(self, vectors: Floats, truth: Ints, groups: Ints) -> Arrays:
        scaling = FeatureKernel.learn(self.blocks, vectors, self.settings.gammas)
        gram = FeatureKernel(self.blocks, scaling, vectors, self.settings.kernel)(vectors)
        cost, masses = self.settings.cost, np.ones(len(truth)) if self.masses is None else self.masses

        pairwise = np.zeros((len(truth), self.classes, self.classes), np.float32)
        judged = np.zeros(len(truth), bool)
        for train, test in inner_folds(groups):
            inner = one_vs_one.train_machine(
                gram[train].take(train, axis=1), truth[train], self.classes, cost, masses[train]
            )
            pairwise[test] = one_vs_one.margins(inner, gram[test].take(train[inner["support"]], axis=1))
            judged[test] = True
        calibration = one_vs_one.calibrate(pairwise[judged], truth[judged])
        self.held_out = one_vs_one.posterior(pairwise, calibration) * judged[:, None]

        machine = one_vs_one.train_machine(gram, truth, self.classes, cost, masses)
        support = vectors[machine.pop("support")].astype(np.float16)
        return {**scaling, **machine, "vectors": support, "calibration": calibration}

    def prepare(self) -> None:
        one_vs_one.check_machine(self.arrays, len(self.arrays["vectors"]), self.classes)
        expect(self.arrays, calibration=(self.classes + 2,))
        self._kernel = FeatureKernel(self.blocks, self.arrays, self.arrays["vectors"], self.settings.kernel)

    def margins(self, vectors: Floats) -> Floats:
        return one_vs_one.margins(self.arrays, self._kernel(vectors))

    def posterior(self, vectors: Floats) -> Floats:
        return one_vs_one.posterior(self.margins(vectors), self.arrays["calibration"])
