"""Trajectories from corners, followed by pyramidal Lucas-Kanade (thesis 3.3.1)."""

from typing import Any

import cv2
import numpy as np

from worktop.models.arrays import Floats, Ints
from worktop.models.settings.sensing import TrackingSettings
from worktop.models.tracking.tracker import Bounds
from worktop.models.tracking.view import View

_MIN_CORNERNESS = 0.01  # of the picture's strongest; the thesis gives no figure
_NO_GUESS: Any = None


class KltTracker:
    def __init__(self, settings: TrackingSettings, bounds: Bounds) -> None:
        self._settings = settings
        self._bounds = bounds

    def advance(self, view: View, heads: Floats) -> tuple[Ints, Floats]:
        kept: Ints = np.arange(len(heads))
        if view.before is not None and len(heads):
            moved, found, _ = cv2.calcOpticalFlowPyrLK(view.before, view.grey, heads / view.scale, _NO_GUESS)
            heads = np.asarray(moved * view.scale, np.float32)
            kept = np.flatnonzero(self._bounds.contain(heads) & (found[:, 0] == 1))
            heads = heads[kept]
        if len(heads) < self._settings.corners:
            heads = np.concatenate((heads, self._corners(view, heads)))
        return kept, heads

    def _corners(self, view: View, heads: Floats) -> Floats:
        gap = self._settings.corner_gap_px / view.scale
        left, top, right, bottom = (int(np.ceil(side / view.scale)) for side in self._bounds)
        free = np.zeros_like(view.grey)
        free[top:bottom, left:right] = 255
        for x, y in heads / view.scale:
            cv2.circle(free, (round(x), round(y)), int(np.ceil(gap)), 0, cv2.FILLED)
        wanted = self._settings.corners - len(heads)
        corners = cv2.goodFeaturesToTrack(view.grey, wanted, _MIN_CORNERNESS, gap, mask=free)
        return np.asarray([] if corners is None else corners, np.float32).reshape(-1, 2) * view.scale
