"""SimpleMKL (Rakotomamonjy et al., 2008): reduced gradient descent on the weights of a sum of kernels."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints, compiled
from worktop.models.classifiers import one_vs_one
from worktop.models.classifiers.classifier import expect
from worktop.models.classifiers.mkl.method import Kernels, Method, Problem

_REHEARSAL_GAP = 0.05  # the last steps are most of the work, and hardly move a margin
_MAX_STEPS = 200
_LINE_STEPS = 8
_FLAT_ENOUGH = 0.3  # a line search ends where the slope is this share of what it was


class Point(NamedTuple):
    """The SVM at some weights. J is its dual objective, summed over the pairs of classes."""

    weights: Floats
    machine: Arrays
    objective: float
    gradient: Floats

    @property
    def gap(self) -> float:
        """The duality gap, as a share of J. No weights can lower J by more."""
        return float(self.weights @ self.gradient - self.gradient.min()) / max(self.objective, 1e-12)


class Objective:
    def __init__(self, problem: Problem, scales: Floats, cost: float) -> None:
        self._problem = problem.only(np.argsort(problem.truth, kind="stable"))  # libsvm reads class by class
        self._scales, self._cost = scales, cost

    def __call__(self, weights: Floats) -> Point:
        grams, rows, truth, classes = self._problem
        gram = _mixed(grams, rows, weights * self._scales)
        machine = one_vs_one.train_machine(gram, truth, classes, self._cost)
        machine["support"] = rows[machine["support"]]
        order = np.argsort(machine["support"])  # the matrices are read in the order they lie in memory
        norms = _norms(grams, *(machine[name][order] for name in ("support", "owners", "duals")))
        gradient = -self._scales * norms / 2
        return Point(
            weights, machine, float(machine["duals"].sum(dtype=float) + weights @ gradient), gradient
        )


@dataclass(frozen=True)
class Simple(Method):
    """All pairs of classes share the weights. Each kernel is first scaled to unit variance."""

    cost: float
    gap: float

    def learn(self, problem: Problem) -> Arrays:
        scales = problem.scales()
        useful = scales > 0 if scales.any() else np.ones(len(scales))
        point, steps = descend(Objective(problem, scales, self.cost), useful / useful.sum(), self.gap)
        progress = np.array([point.objective, point.gap, steps])
        return {
            **point.machine,
            "weights": point.weights,
            "mix": point.weights * scales,
            "progress": progress,
        }

    def margins(self, arrays: Arrays, kernels: Kernels) -> Floats:
        parts = (np.float32(arrays["mix"][n]) * kernels(int(n)) for n in np.flatnonzero(arrays["weights"]))
        return one_vs_one.margins(arrays, np.asarray(sum(parts)))

    def check(self, arrays: Arrays, kernels: int, vectors: int, classes: int) -> None:
        expect(arrays, mix=(kernels,))
        one_vs_one.check_machine(arrays, vectors, classes)

    def rehearsal(self) -> Method:
        return replace(self, gap=max(self.gap, _REHEARSAL_GAP))


def descend(objective: Objective, weights: Floats, gap: float) -> tuple[Point, int]:
    """The paper's Algorithm 1, and the steps it took. Ends early if the SVM is too coarse to go lower."""
    point, steps = objective(weights), 0
    while point.gap > gap and steps < _MAX_STEPS:
        lower, steps = _step(objective, point), steps + 1
        if lower is point:
            break
        point = lower
    return point, steps


def _step(objective: Objective, point: Point) -> Point:
    """Follows the reduced gradient, dropping each weight that reaches zero, for as long as J falls."""
    largest = int(point.weights.argmax())
    direction = point.gradient[largest] - point.gradient
    while True:
        direction[(point.weights == 0) & (direction < 0)] = 0
        direction[largest] -= direction.sum()
        if point.gradient @ direction >= 0 or (point.weights[largest] == 0 and direction[largest] < 0):
            return point
        falling = direction < 0
        weights = point.weights + direction * (point.weights[falling] / -direction[falling]).min()
        weights[weights < 1e-9] = 0
        edge = objective(weights / weights.sum())
        if edge.objective >= point.objective:
            return _lowest_between(objective, point, edge)
        point = edge


def _lowest_between(objective: Objective, start: Point, end: Point) -> Point:
    """J is convex and each SVM gives its slope too, so the search is by secants of the slope."""
    line = end.weights - start.weights
    best, low, high = start, start, end
    for _ in range(_LINE_STEPS):
        down, up = low.gradient @ line, high.gradient @ line
        share = np.clip(down / (down - up), 0.05, 0.95) if up > down else 0.5
        middle = objective(low.weights + share * (high.weights - low.weights))
        slope = middle.gradient @ line
        best = min(best, middle, key=lambda point: point.objective)
        if best is middle and abs(slope) <= _FLAT_ENOUGH * abs(start.gradient @ line):
            break
        low, high = (middle, high) if slope < 0 else (low, middle)
    return best


@compiled
def _mixed(grams: Floats, rows: Ints, mix: Floats) -> Floats:
    gram = np.empty((len(rows), len(rows)))
    line = np.empty(grams.shape[2])
    for row in range(len(rows)):
        line[:] = 0
        for number in np.flatnonzero(mix):
            values, weight = grams[number, rows[row]], mix[number]
            for column in range(len(line)):
                line[column] += weight * values[column]
        for column in range(len(rows)):
            gram[row, column] = line[rows[column]]
    return gram


@compiled
def _norms(grams: Floats, support: Ints, owners: Ints, duals: Floats) -> Floats:
    """For each kernel, Σ αᵢαⱼyᵢyⱼK(i, j) over every pair of classes, in one pass over half its matrix."""
    norms = np.zeros(len(grams))
    products = np.zeros(grams.shape[2])
    for one in range(len(support)):
        for two in range(one + 1):
            product = 0.0
            if owners[one] == owners[two]:
                for rival in range(duals.shape[1]):
                    product += duals[one, rival] * duals[two, rival]
            else:
                product = -duals[one, owners[two]] * duals[two, owners[one]]
            products[support[two]] = product if one == two else 2 * product
        for number in range(len(grams)):
            values, total = grams[number, support[one]], 0.0
            for column in range(support[one] + 1):
                total += products[column] * values[column]
            norms[number] += total
    return norms
