"""The kernels of Özkan et al. (IV.A), several for each feature."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worktop.models.arrays import Arrays, Floats, compiled
from worktop.models.classifiers.classifier import expect
from worktop.models.classifiers.kernels import chi2_distances, squared_distances
from worktop.models.settings.motion import SIGNED_KERNELS, parse_kernel

_WIDTH_SAMPLES = 500
_MAX_BASE = 1e5  # of a polynomial, so that a wild window cannot overflow


@compiled
def intersections(rows: Floats, others: Floats) -> Floats:
    """Σ min, as (rows, others)."""
    sums = np.empty((len(rows), len(others)), np.float32)
    for row in range(len(rows)):
        for other in range(len(others)):
            total = np.float32(0)
            for column in range(rows.shape[1]):
                total += min(rows[row, column], others[other, column])
            sums[row, other] = total
    return sums


@compiled
def jpl_distances(rows: Floats, others: Floats) -> Floats:
    """1 − mean(min / max), as (rows, others). A bin that is empty in both is a match."""
    distances = np.empty((len(rows), len(others)), np.float32)
    for row in range(len(rows)):
        for other in range(len(others)):
            total = np.float32(0)
            for column in range(rows.shape[1]):
                a, b = rows[row, column], others[other, column]
                total += abs(a - b) / max(a, b, np.float32(1e-12))
            distances[row, other] = total / rows.shape[1]
    return distances


def dc_distances(rows: Floats, others: Floats) -> Floats:
    """1 − Σ min / Σ max, as (rows, others). Two empty histograms match."""
    least = intersections(rows, others)
    most = rows.sum(axis=1)[:, None] + others.sum(axis=1) - least
    return np.asarray((most - least) / most.clip(1e-12))


_DISTANCES = {
    "gaussian": squared_distances,
    "chi2": chi2_distances,
    "jpl-int": jpl_distances,
    "dc-int": dc_distances,
}


class Channel(NamedTuple):
    """One kernel on some of a vector's columns."""

    kernel: str
    columns: slice


class KernelBank:
    """Compares vectors with fixed references, one channel at a time.

    | Kind | K(a, b) | γ |
    |---|---|---|
    | `gaussian`, `chi2` | exp(−γ D) | one over the mean distance in training |
    | `jpl-int`, `dc-int` | exp(−γ D) | 1 |
    | `polynomial` | (1 + γ a·b)^degree, about the training mean | one over the mean of a·a |
    | `h-int` | Σ min(a, b) | |
    """

    def __init__(self, channels: Sequence[Channel], arrays: Arrays, references: Floats) -> None:
        width = len(arrays["centres"])
        expect(
            {**arrays, "references": references},
            centres=(width,),
            scales=(width,),
            gammas=(len(channels),),
            references=(len(references), width),
        )
        self._channels = [(*parse_kernel(channel.kernel), channel.columns) for channel in channels]
        self._centres, self._scales, self._gammas = (
            arrays[name].astype(np.float32) for name in ("centres", "scales", "gammas")
        )
        self._references = [self._part(number, references) for number in range(len(channels))]

    @classmethod
    def learn(cls, channels: Sequence[Channel], vectors: Floats, scales: Floats) -> Arrays:
        """`scales` multiply the columns for the kernels that take any numbers."""
        gammas = np.ones(len(channels), np.float32)
        arrays: Arrays = {"centres": vectors.mean(axis=0), "scales": scales, "gammas": gammas}
        bank = cls(channels, arrays, vectors[:: max(1, len(vectors) // _WIDTH_SAMPLES)])
        for number, ((kind, value, _), some) in enumerate(zip(bank._channels, bank._references, strict=True)):
            if kind == "polynomial":
                gammas[number] = 1 / (np.square(some).sum(axis=1).mean() or 1)
            elif kind in ("gaussian", "chi2"):
                gammas[number] = value / (_DISTANCES[kind](some, some).mean() or 1)
            else:
                gammas[number] = value
        return arrays

    def gram(self, number: int, vectors: Floats) -> Floats:
        """(vectors, references) for one channel."""
        kind, value, _ = self._channels[number]
        rows, references, gamma = self._part(number, vectors), self._references[number], self._gammas[number]
        if kind == "h-int":
            return intersections(rows, references)
        if kind == "polynomial":
            return np.asarray((1 + gamma * (rows @ references.T)).clip(-_MAX_BASE, _MAX_BASE) ** int(value))
        return np.asarray(np.exp(-gamma * _DISTANCES[kind](rows, references)))

    def grams(self, vectors: Floats) -> Floats:
        """(channels, vectors, references)."""
        grams = np.empty((len(self._channels), len(vectors), len(self._references[0])), np.float32)
        for number in range(len(grams)):
            grams[number] = self.gram(number, vectors)
        return grams

    def _part(self, number: int, vectors: Floats) -> Floats:
        kind, _, columns = self._channels[number]
        part = vectors[:, columns].astype(np.float32)
        if kind in SIGNED_KERNELS:
            part = (part - self._centres[columns]) * self._scales[columns]
        return np.ascontiguousarray(part)
