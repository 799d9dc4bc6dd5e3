"""Distances between windows, and the kernels that join those of several features (thesis 4.6.2)."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import iadd

import numpy as np

from worktop.models.arrays import Arrays, Floats, compiled
from worktop.models.classifiers.classifier import Block, expect
from worktop.models.settings.learning import KernelCombination

_GAMMA_SAMPLES = 500
_MANY_ROWS = 64


def squared_distances(rows: Floats, others: Floats) -> Floats:
    """Eq. 4.9, as (rows, others). For many rows a matrix product is several times faster."""
    if len(rows) < _MANY_ROWS:
        return _squared_distances(rows, others)
    centre = others.mean(axis=0)  # far from the origin, the difference would drown in rounding
    rows, others = (rows - centre).astype(np.float32), (others - centre).astype(np.float32)
    distances = (-2 * rows) @ others.T
    distances += np.square(rows).sum(axis=1, keepdims=True)
    distances += np.square(others).sum(axis=1)
    return np.asarray(np.maximum(distances, 0, out=distances))


@compiled
def _squared_distances(rows: Floats, others: Floats) -> Floats:
    distances = np.empty((len(rows), len(others)), np.float32)
    for row in range(len(rows)):
        for other in range(len(others)):
            total = np.float32(0)
            for column in range(rows.shape[1]):
                difference = rows[row, column] - others[other, column]
                total += difference * difference
            distances[row, other] = total
    return distances


@compiled
def chi2_distances(rows: Floats, others: Floats) -> Floats:
    """Eq. 4.11, as (rows, others). A bin that is empty in both adds nothing."""
    distances = np.empty((len(rows), len(others)), np.float32)
    for row in range(len(rows)):
        for other in range(len(others)):
            total = np.float32(0)
            for column in range(rows.shape[1]):
                a, b = rows[row, column], others[other, column]
                total += (a - b) * (a - b) / max(a + b, np.float32(1e-12))
            distances[row, other] = total
    return distances


class FeatureKernel:
    """Compares windows with fixed reference windows: by χ² for histograms, and for other features by
    squared distance after scaling each column to [-1, 1].
    """

    def __init__(
        self,
        blocks: Sequence[Block],
        arrays: Arrays,
        references: Floats,
        combination: KernelCombination = "sum-kernel",
    ) -> None:
        width = blocks[-1].columns.stop
        expect(
            {**arrays, "references": references},
            scales=(width,),
            gammas=(len(blocks),),
            references=(len(references), width),
        )
        if min(arrays["gammas"].min(), arrays["scales"].min()) < 0:
            raise ValueError("negative distances")
        self._blocks = blocks
        self._combination = combination
        self._scales = arrays["scales"].astype(np.float32)
        self._gammas = arrays["gammas"].astype(np.float32)
        self._references = self._split(references)

    @classmethod
    def learn(cls, blocks: Sequence[Block], vectors: Floats, gammas: Mapping[str, float]) -> Arrays:
        """Each column's scale, and each feature's γ: as given, or one over its mean distance."""
        spans = np.ptp(vectors, axis=0)
        scales = (2 / np.where(spans > 0, spans, np.inf)).astype(np.float32)
        for block in blocks:
            if block.is_histogram:
                scales[block.columns] = 1
        some = vectors[:: max(1, len(vectors) // _GAMMA_SAMPLES)]
        unit = cls(blocks, {"scales": scales, "gammas": np.ones(len(blocks))}, some)
        means = [float(distances.mean()) or 1 for distances in unit.distances(some)]
        chosen = [gammas.get(block.feature, 1 / mean) for block, mean in zip(blocks, means, strict=True)]
        return {"scales": scales, "gammas": np.array(chosen, np.float32)}

    def distances(self, vectors: Floats) -> Iterator[Floats]:
        """For each feature, γ times the (windows, references) distances."""
        parts = zip(self._blocks, self._gammas, self._split(vectors), self._references, strict=True)
        for block, gamma, rows, references in parts:
            distances = (chi2_distances if block.is_histogram else squared_distances)(rows, references)
            distances *= gamma
            yield distances

    def summed_distances(self, vectors: Floats) -> Floats:
        """Eq. 5.6."""
        return _total(self.distances(vectors))

    def __call__(self, vectors: Floats) -> Floats:
        """The thesis's three combinations. Its SumKernel is a mean here, so that one cost suits all."""
        if self._combination == "sum-kernel":
            kernel = _total(map(_decayed, self.distances(vectors)))
            kernel /= len(self._blocks)
            return kernel
        distances = self.summed_distances(vectors)
        if self._combination == "mean-distance":
            distances /= len(self._blocks)
        return _decayed(distances)

    def _split(self, vectors: Floats) -> list[Floats]:
        scaled = vectors.astype(np.float32) * self._scales
        return [np.ascontiguousarray(scaled[:, block.columns]) for block in self._blocks]


# Both work in place: a matrix of all training windows takes hundreds of megabytes.
def _total(matrices: Iterator[Floats]) -> Floats:
    return np.asarray(reduce(iadd, matrices))


def _decayed(distances: Floats) -> Floats:
    return np.asarray(np.exp(np.negative(distances, out=distances), out=distances))
