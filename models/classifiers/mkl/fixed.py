"""The baseline that learns no weights: one SVM on the product or the mean of the kernels."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from worktop.models.arrays import Arrays, Floats
from worktop.models.classifiers import one_vs_one
from worktop.models.classifiers.mkl.method import Kernels, Method, Problem


@dataclass(frozen=True)
class Fixed(Method):
    """The product of kernels exp(−D) is the multi-channel kernel exp(−Σ D) of Ryoo and Matthies."""

    cost: float
    product: bool

    def learn(self, problem: Problem) -> Arrays:
        count = len(problem.grams)
        gram = self._combined(count, lambda number: problem.gram(number, problem.rows))
        (scale,) = problem._replace(grams=gram[None], rows=np.arange(len(gram))).scales()
        machine = one_vs_one.train_machine(gram * scale, problem.truth, problem.classes, self.cost)
        machine["duals"] *= np.float32(scale)
        return {**machine, "support": problem.rows[machine["support"]], "weights": np.full(count, 1 / count)}

    def margins(self, arrays: Arrays, kernels: Kernels) -> Floats:
        return one_vs_one.margins(arrays, self._combined(len(arrays["weights"]), kernels))

    def check(self, arrays: Arrays, kernels: int, vectors: int, classes: int) -> None:
        one_vs_one.check_machine(arrays, vectors, classes)

    def _combined(self, count: int, kernels: Kernels) -> Floats:
        return np.asarray(reduce(np.multiply if self.product else np.add, map(kernels, range(count))))
