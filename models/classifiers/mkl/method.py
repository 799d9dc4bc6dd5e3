"""What the ways of combining kernels share: their shape, and posteriors calibrated on held-out samples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.classifiers import one_vs_one

Kernels = Callable[[int], Floats]
"""Gives one kernel between some samples and the support vectors. Only those with weight are asked for."""

BY_KERNEL = ("weights", "mix", "choices")
"""The learned arrays whose first axis is the kernel."""

_ROUNDING = 1e-5


class Problem(NamedTuple):
    grams: Floats
    """(kernels, all samples, all samples), float32. Too large to copy, so a fold is a choice of `rows`."""
    rows: Ints
    truth: Ints
    """Of `rows`."""
    classes: int

    def only(self, chosen: Ints) -> "Problem":
        return self._replace(rows=self.rows[chosen], truth=self.truth[chosen])

    def gram(self, number: int, others: Ints) -> Floats:
        return np.asarray(self.grams[number][np.ix_(self.rows, others)])

    def scales(self) -> Floats:
        """One over each kernel's variance in its feature space, which makes weights and costs comparable.

        0 for a constant kernel.
        """
        members = np.zeros(self.grams.shape[1], np.float32)
        members[self.rows] = 1
        squares = self.grams[:, self.rows, self.rows].mean(axis=1, dtype=float)
        spreads = (
            squares - (self.grams @ members)[:, self.rows].sum(axis=1, dtype=float) / len(self.rows) ** 2
        )
        return np.asarray(1 / np.where(spreads > _ROUNDING * np.abs(squares), spreads, np.inf))


class Method(ABC):
    @abstractmethod
    def learn(self, problem: Problem) -> Arrays:
        """Includes `support`, a choice of `problem.rows`, and each kernel's `weights`."""

    @abstractmethod
    def margins(self, arrays: Arrays, kernels: Kernels) -> Floats:
        """(samples, classes, classes): by how much each class beats each other."""

    @abstractmethod
    def check(self, arrays: Arrays, kernels: int, vectors: int, classes: int) -> None:
        """Raises ValueError if stored arrays do not fit."""

    def rehearsal(self) -> "Method":
        """What the inner folds use."""
        return self

    def fit(self, problem: Problem, folds: Iterable[tuple[Ints, Ints]]) -> tuple[Arrays, Floats]:
        """What is learned, with its calibration, and each sample's held-out posterior (zeros if it had none).

        Each fold learns its own weights.
        """
        pairwise = np.zeros((len(problem.rows), problem.classes, problem.classes), np.float32)
        judged = np.zeros(len(pairwise), bool)
        for train, test in folds:
            pairwise[test] = self._judged(self.rehearsal().learn(problem.only(train)), problem.only(test))
            judged[test] = True
        calibration = one_vs_one.calibrate(pairwise[judged], problem.truth[judged])
        held_out = one_vs_one.posterior(pairwise, calibration) * judged[:, None]
        return {**self.learn(problem), "calibration": calibration}, held_out

    def posterior(self, arrays: Arrays, kernels: Kernels) -> Floats:
        return one_vs_one.posterior(self.margins(arrays, kernels), arrays["calibration"])

    def _judged(self, arrays: Arrays, test: Problem) -> Floats:
        return self.margins(arrays, lambda number: test.gram(number, arrays["support"]))
