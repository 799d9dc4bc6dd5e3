"""Distances between windows, and the kernel that sums one for each feature (thesis 4.6.2)."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from worktop.models.arrays import Arrays, Floats, compiled
from worktop.models.classifiers.classifier import Block, expect

_GAMMA_SAMPLES = 500


@compiled
def squared_distances(rows: Floats, others: Floats) -> Floats:
    """Eq. 4.9, as (rows, others)."""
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

    def __init__(self, blocks: Sequence[Block], arrays: Arrays, references: Floats) -> None:
        width = blocks[-1].columns.stop
        expect(
            {**arrays, "references": references},
            scales=(width,),
            gammas=(len(blocks),),
            references=(len(references), width),
        )
        self._blocks = blocks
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
            yield gamma * (chi2_distances if block.is_histogram else squared_distances)(rows, references)

    def __call__(self, vectors: Floats) -> Floats:
        """The mean of the features' kernels: the thesis's SumKernel, scaled so that one cost suits all."""
        return np.asarray(sum(np.exp(-distances) for distances in self.distances(vectors))) / len(
            self._blocks
        )

    def _split(self, vectors: Floats) -> list[Floats]:
        scaled = vectors.astype(np.float32) * self._scales
        return [np.ascontiguousarray(scaled[:, block.columns]) for block in self._blocks]
