"""Cuboids: the space-time interest points of Dollár et al., described by gradients (Özkan et al., II.C)."""

from collections import deque
from collections.abc import Mapping
from typing import ClassVar

import cv2
import numpy as np

from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.features.feature import DescriberType
from worktop.models.features.motion.metronome import COARSE_WIDTH_PX, Metronome
from worktop.models.features.motion.words import MotionWords
from worktop.models.settings import REFERENCE_WIDTH_PX, Settings
from worktop.models.tracking.view import View, shrink

_TAPS = 7
_TAU_TICKS = 2.0
_PERIOD_TICKS = 6.0
_MIN_RESPONSE = 9.0  # squared grey levels
_CELLS, _PHASES = 4, 3
_SIZE = _PHASES * _CELLS * _CELLS * 3


def gabor_pair() -> Floats:
    """(2, taps): the even and the odd temporal filter, of unit length and blind to a still picture."""
    ticks = np.arange(_TAPS) - _TAPS // 2
    angles, envelope = 2 * np.pi * ticks / _PERIOD_TICKS, np.exp(-np.square(ticks / _TAU_TICKS))
    pair = -np.array([np.cos(angles), np.sin(angles)]) * envelope
    pair -= pair.sum(axis=1, keepdims=True) * envelope / envelope.sum()
    return np.asarray(pair / np.linalg.norm(pair, axis=1, keepdims=True), np.float32)


class CuboidDetector:
    """Finds the peaks in space and time of R = (I∗g∗h_even)² + (I∗g∗h_odd)², four ticks after they happen.

    A cuboid is 6σ wide and 7 ticks long. Its gradients are averaged over 3 × 4 × 4 cells and scaled to unit
    length. Dollár et al. shorten them by PCA instead.
    """

    def __init__(self, settings: Settings, size: tuple[float, float]) -> None:
        self._metronome = Metronome(settings.motion.rate_hz)
        self._sigma = settings.motion.cuboid_sigma_px * COARSE_WIDTH_PX / REFERENCE_WIDTH_PX
        self._most = settings.motion.cuboids_at_once
        self._filters = gabor_pair()
        self._last: Floats | None = None
        self._pictures: deque[Floats] = deque(maxlen=_TAPS + 2)
        self._responses: deque[Floats] = deque(maxlen=3)

    def describe(self, view: View) -> Floats:
        coarse = shrink(view.grey, COARSE_WIDTH_PX).astype(np.float32)
        picture = np.asarray(cv2.GaussianBlur(coarse, (0, 0), self._sigma), np.float32)
        last, self._last = picture if self._last is None else self._last, picture
        found = [self._tick(last + (picture - last) * share) for share in self._metronome.ticks(view)]
        return np.concatenate([np.empty((0, _SIZE)), *found]).astype(np.float16)

    def _tick(self, picture: Floats) -> Floats:
        self._pictures.append(picture)
        volume = np.array(self._pictures)
        if len(volume) >= _TAPS:
            self._responses.append(np.square(np.tensordot(self._filters, volume[-_TAPS:], 1)).sum(axis=0))
        if len(self._responses) < 3:
            return np.empty((0, _SIZE))
        response = self._responses[1]
        nearby = cv2.dilate(np.maximum.reduce(list(self._responses)), np.ones((3, 3), np.uint8))
        rows, columns = np.nonzero((response >= nearby) & (response > _MIN_RESPONSE))
        strongest = np.argsort(-response[rows, columns], kind="stable")[: self._most]
        cell = round(6 * self._sigma / _CELLS)
        gradients = pooled_gradients(volume[1:-1], rows[strongest], columns[strongest], cell)
        return np.asarray(gradients / np.linalg.norm(gradients, axis=1, keepdims=True).clip(1e-9))


class Cuboids(MotionWords):
    describers: ClassVar[Mapping[str, DescriberType]] = {"cuboids": CuboidDetector}

    @property
    def words(self) -> int:
        return self.settings.motion.cuboid_words

    @property
    def descriptor_size(self) -> int:
        return _SIZE


@compiled
def pooled_gradients(volume: Floats, rows: Ints, columns: Ints, cell: int) -> Floats:
    """(points, phases × cells × cells × 3): sums of I_x, I_y and I_t around each. Edges repeat."""
    taps, height, width = volume.shape
    side = _CELLS * cell
    sums = np.zeros((len(rows), _PHASES, _CELLS, _CELLS, 3))
    for point in range(len(rows)):
        for step in range(taps - 1):
            now, then = volume[step], volume[step + 1]
            for down in range(side):
                y = min(max(rows[point] + down - side // 2, 1), height - 2)
                for across in range(side):
                    x = min(max(columns[point] + across - side // 2, 1), width - 2)
                    out = sums[point, step * _PHASES // (taps - 1), down // cell, across // cell]
                    out[0] += (now[y, x + 1] - now[y, x - 1] + then[y, x + 1] - then[y, x - 1]) / 4
                    out[1] += (now[y + 1, x] - now[y - 1, x] + then[y + 1, x] - then[y - 1, x]) / 4
                    out[2] += then[y, x] - now[y, x]
    return sums.reshape(len(rows), _SIZE)
