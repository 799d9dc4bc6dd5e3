"""Log-covariance of twelve measures of flow (Özkan et al., II.B)."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.features.feature import DescriberType
from worktop.models.features.motion.segments import Motion, SegmentDescriber
from worktop.models.features.motion.words import MotionWords
from worktop.models.settings import Settings

# x, y, t, I_t, u, v, u_t, v_t, divergence, vorticity, and the invariants of the gradient and strain tensors.
# A typical size of each, in frame widths, seconds and grey levels, so that none swamps the others.
UNITS = np.array([0.05, 0.05, 0.1, 300, 0.1, 0.1, 2, 2, 3, 3, 10, 10])
RIDGE = 0.01  # a constant measure has no logarithm

_TIME = 2
_UPPER = np.triu_indices(len(UNITS))
_SIZE = len(_UPPER[0])


class LogCovariances(SegmentDescriber):
    """The matrix logarithm of the covariance over the segment's moving pixels, as its 78 distinct entries.

    Those off the diagonal are multiplied by √2, which makes Euclidean distance the log-Euclidean one.
    """

    def __init__(self, settings: Settings, size: tuple[float, float]) -> None:
        super().__init__(settings.motion.rate_hz, settings.motion.log_c_span_s, _SIZE)

    def sums(self, motion: Motion, previous: Motion | None) -> Floats:
        before = (previous or motion).velocity
        measures = _measures(
            motion.velocity, before, motion.change, motion.rows, motion.columns, motion.elapsed_s
        )
        return np.asarray(measures.T @ measures)

    def descriptor(self, sums: Floats, times_s: Floats) -> Floats:
        # A frame's products were taken at t = 1, so its row for t holds the plain sums.
        totals, count = sums[:, _TIME].copy(), sums[:, _TIME, _TIME].sum()
        factors = np.ones_like(totals)
        factors[:, _TIME] = times_s
        factors /= UNITS
        mean = (totals * factors).sum(axis=0) / count
        covariance = np.einsum("fij,fi,fj->ij", sums, factors, factors) / count - np.outer(mean, mean)
        values, vectors = np.linalg.eigh(covariance)
        logarithm = (vectors * np.log(values.clip(0) + RIDGE)) @ vectors.T
        return np.asarray(logarithm[_UPPER] * np.where(_UPPER[0] == _UPPER[1], 1, np.sqrt(2)))


class LogC(MotionWords):
    describers: ClassVar[Mapping[str, DescriberType]] = {"log-c": LogCovariances}

    @property
    def words(self) -> int:
        return self.settings.motion.log_c_words

    @property
    def descriptor_size(self) -> int:
        return _SIZE


@compiled
def _measures(
    velocity: Floats, before: Floats, change: Floats, rows: Ints, columns: Ints, elapsed_s: float
) -> Floats:
    """(pixels, 12), with t = 1. Derivatives are central, and one-sided at the frame's edge."""
    height, width, _ = velocity.shape
    measures = np.empty((len(rows), 12))
    for pixel in range(len(rows)):
        y, x, out = rows[pixel], columns[pixel], measures[pixel]
        left, right, top, bottom = max(x - 1, 0), min(x + 1, width - 1), max(y - 1, 0), min(y + 1, height - 1)
        across, down = width / (right - left), width / (bottom - top)
        ux = (velocity[y, right, 0] - velocity[y, left, 0]) * across
        vx = (velocity[y, right, 1] - velocity[y, left, 1]) * across
        uy = (velocity[bottom, x, 0] - velocity[top, x, 0]) * down
        vy = (velocity[bottom, x, 1] - velocity[top, x, 1]) * down
        out[0], out[1], out[2], out[3] = x / width, y / width, 1, change[y, x]
        for axis in range(2):
            out[4 + axis] = velocity[y, x, axis]
            out[6 + axis] = (velocity[y, x, axis] - before[y, x, axis]) / elapsed_s
        out[8], out[9] = ux + vy, vx - uy
        out[10], out[11] = ux * vy - uy * vx, ux * vy - (uy + vx) ** 2 / 4  # ½(tr² A − tr A²) is det A
    return measures
