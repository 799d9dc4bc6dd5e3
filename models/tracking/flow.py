"""Dense optical flow between two grey pictures, as (height, width, 2) float32 pixels."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from worktop.models.arrays import Floats, Picture

Flow = Callable[[Picture, Picture], Floats]

_NEW_FIELD: Any = None  # OpenCV's stubs do not allow for an absent first guess
_BLOCK_PX, _MARGIN_PX = 4, 16
_MIN_SIDE_PX = 96  # or the pyramid has too few levels
_CHANGE_LEVEL = 6
_MAX_NOISE_LEVEL = 4  # a greater mean change is the whole picture moving
_DENSE_SHARE = 0.55


class Farneback:
    """Farnebäck (2003), as the thesis uses it."""

    def __call__(self, before: Picture, after: Picture) -> Floats:
        return np.asarray(cv2.calcOpticalFlowFarneback(before, after, _NEW_FIELD, 0.5, 3, 15, 3, 5, 1.2, 0))


class Dis:
    """Dense inverse search (Kroeger et al., 2016), at half the picture's size and not refined.

    Only the box around what changed is searched, and flow is zero outside it. A large box gets sparser
    patches and fewer steps, so that a busy scene costs little more than a small, fast hand.
    """

    def __init__(self) -> None:
        self._dense, self._sparse = _search(stride_px=4, steps=12), _search(stride_px=5, steps=6)

    def __call__(self, before: Picture, after: Picture) -> Floats:
        flow = np.zeros((*after.shape, 2), np.float32)
        if box := _changed_box(before, after):
            search = self._dense if after[box].size <= _DENSE_SHARE * after.size else self._sparse
            flow[box] = search.calc(before[box].copy(), after[box].copy(), _NEW_FIELD)
        return flow


def _search(stride_px: int, steps: int) -> cv2.DISOpticalFlow:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(1)
    search.setPatchStride(stride_px)
    search.setGradientDescentIterations(steps)
    return search


def _changed_box(before: Picture, after: Picture) -> tuple[slice, slice] | None:
    height, width = after.shape
    blocks = width // _BLOCK_PX, height // _BLOCK_PX
    change = cv2.resize(cv2.absdiff(before, after), blocks, interpolation=cv2.INTER_AREA)
    noise = min(cv2.mean(change)[0], _MAX_NOISE_LEVEL)
    left, top, across, down = cv2.boundingRect((change > noise + _CHANGE_LEVEL).view(np.uint8))
    return (_span(top, down, height), _span(left, across, width)) if across else None


def _span(first_block: int, blocks: int, limit_px: int) -> slice:
    length = min(max(blocks * _BLOCK_PX + 2 * _MARGIN_PX, _MIN_SIDE_PX), limit_px)
    start = min(max(first_block * _BLOCK_PX + (blocks * _BLOCK_PX - length) // 2, 0), limit_px - length)
    return slice(start, start + length)


FLOWS: dict[str, Callable[[], Flow]] = {"dis": Dis, "farneback": Farneback}
