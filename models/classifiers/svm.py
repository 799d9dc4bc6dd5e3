"""The thesis's classifier (4.6.2), with posteriors calibrated on held-out groups."""

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.classifiers import one_vs_one
from worktop.models.classifiers.classifier import Classifier, expect, inner_folds
from worktop.models.classifiers.kernels import FeatureKernel


class Svm(Classifier):
    def learn(self, vectors: Floats, truth: Ints, groups: Ints) -> Arrays:
        scaling = FeatureKernel.learn(self.blocks, vectors, self.settings.gammas)
        gram = FeatureKernel(self.blocks, scaling, vectors)(vectors)

        pairwise = np.zeros((len(truth), self.classes, self.classes), np.float32)
        held_out = np.zeros(len(truth), bool)
        for train, test in inner_folds(groups):
            inner = one_vs_one.train_machine(
                gram[np.ix_(train, train)], truth[train], self.classes, self.settings.cost
            )
            pairwise[test] = one_vs_one.margins(inner, gram[np.ix_(test, train[inner["support"]])])
            held_out[test] = True
        calibration = one_vs_one.calibrate(pairwise[held_out], truth[held_out])

        machine = one_vs_one.train_machine(gram, truth, self.classes, self.settings.cost)
        support = vectors[machine.pop("support")].astype(np.float16)
        return {**scaling, **machine, "vectors": support, "calibration": calibration}

    def prepare(self) -> None:
        one_vs_one.check_machine(self.arrays, len(self.arrays["vectors"]), self.classes)
        expect(self.arrays, calibration=(self.classes + 2,))
        self._kernel = FeatureKernel(self.blocks, self.arrays, self.arrays["vectors"])

    def margins(self, vectors: Floats) -> Floats:
        return one_vs_one.margins(self.arrays, self._kernel(vectors))

    def posterior(self, vectors: Floats) -> Floats:
        return one_vs_one.posterior(self.margins(vectors), self.arrays["calibration"])
