"""Histograms of optical flow on a grid (Özkan et al., II.A)."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.features.feature import DescriberType
from worktop.models.features.motion.segments import Motion, SegmentDescriber
from worktop.models.features.motion.words import MotionWords
from worktop.models.settings import Settings

_DIRECTIONS = 8


class FlowHistograms(SegmentDescriber):
    """Cells × cells × 8 directions: the square root of each bin's share of the segment's flow.

    Directions turn from rightwards to downwards. A vector is shared between the nearest cells and directions.
    """

    def __init__(self, settings: Settings, size: tuple[float, float]) -> None:
        motion = settings.motion
        super().__init__(motion.rate_hz, motion.hof_span_s, motion.hof_cells**2 * _DIRECTIONS)
        self._cells = motion.hof_cells

    def sums(self, motion: Motion, previous: Motion | None) -> Floats:
        return _binned(motion.velocity, motion.rows, motion.columns, self._cells).ravel()

    def descriptor(self, sums: Floats, times_s: Floats) -> Floats:
        return np.asarray(np.sqrt(sums.sum(axis=0) / sums.sum()))


class Hof(MotionWords):
    describers: ClassVar[Mapping[str, DescriberType]] = {"hof": FlowHistograms}

    @property
    def words(self) -> int:
        return self.settings.motion.hof_words

    @property
    def descriptor_size(self) -> int:
        return self.settings.motion.hof_cells**2 * _DIRECTIONS


@compiled
def _binned(velocity: Floats, rows: Ints, columns: Ints, cells: int) -> Floats:
    height, width, _ = velocity.shape
    bins = np.zeros((cells, cells, _DIRECTIONS))
    for pixel in range(len(rows)):
        u, v = velocity[rows[pixel], columns[pixel]]
        speed = np.sqrt(u * u + v * v)
        turn = (np.arctan2(v, u) / (2 * np.pi) + 1) * _DIRECTIONS
        y = min(max((rows[pixel] + 0.5) * cells / height - 0.5, 0), cells - 1)
        x = min(max((columns[pixel] + 0.5) * cells / width - 0.5, 0), cells - 1)
        for row in range(int(y), min(int(y) + 2, cells)):
            for column in range(int(x), min(int(x) + 2, cells)):
                share = speed * (1 - abs(y - row)) * (1 - abs(x - column))
                for direction in range(int(turn), int(turn) + 2):
                    bins[row, column, direction % _DIRECTIONS] += share * (1 - abs(turn - direction))
    return bins
