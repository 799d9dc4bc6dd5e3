"""Dense optical flow between two grey pictures, as (height, width, 2) float32 pixels."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from worktop.models.arrays import Floats, Picture

Flow = Callable[[Picture, Picture], Floats]

_NEW_FIELD: Any = None  # OpenCV's stubs do not allow for an absent first guess


class Farneback:
    """Farnebäck (2003), as the thesis uses it."""

    def __call__(self, before: Picture, after: Picture) -> Floats:
        return np.asarray(cv2.calcOpticalFlowFarneback(before, after, _NEW_FIELD, 0.5, 3, 15, 3, 5, 1.2, 0))


class Dis:
    """Dense inverse search (Kroeger et al., 2016), at half the picture's size and not refined."""

    def __init__(self) -> None:
        self._search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._search.setFinestScale(1)
        # Sparser patches and fewer steps than the preset's take a third less time, and track as well.
        self._search.setPatchStride(5)
        self._search.setGradientDescentIterations(6)

    def __call__(self, before: Picture, after: Picture) -> Floats:
        return np.asarray(self._search.calc(before, after, _NEW_FIELD))


FLOWS: dict[str, Callable[[], Flow]] = {"dis": Dis, "farneback": Farneback}
