"""One frame, prepared once for everything that looks at it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from worktop.models.arrays import Floats, Picture
from worktop.models.inputs import Frame
from worktop.models.settings import REFERENCE_WIDTH_PX
from worktop.models.tracking.flow import Flow

_MIN_SIDE_PX = 64  # flow needs room for its pyramid


def shrink(picture: Picture, width_px: int) -> Picture:
    """The picture at another width, in proportion."""
    height, width = picture.shape[:2]
    size = (width_px, max(1, round(height * width_px / width)))
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))


def working_picture(frame: Frame, width_px: int) -> Picture:
    """The frame in grey, no wider than `width_px` unless it would be too flat to track."""
    grey = frame.grey()
    height, width = grey.shape
    narrowest = -(-_MIN_SIDE_PX * width // min(height, width))
    return shrink(grey, max(narrowest, min(width, width_px)))


@dataclass
class View:
    time_ns: int
    elapsed_s: float
    """Since the picture before; 0 for the first."""
    grey: Picture
    before: Picture | None
    """The picture before; None if there was none, or if nothing has changed since."""
    depth_mm: NDArray[np.uint16] | None
    find_flow: Flow

    @property
    def scale(self) -> float:
        """Reference pixels to one pixel of `grey`."""
        return REFERENCE_WIDTH_PX / int(self.grey.shape[1])

    @property
    def size(self) -> tuple[float, float]:
        """Width and height in reference pixels."""
        return REFERENCE_WIDTH_PX, self.grey.shape[0] * self.scale

    @cached_property
    def flow(self) -> Floats | None:
        """From `before` to `grey`, in their pixels; None if all is still. Computed once, when asked for."""
        return None if self.before is None else self.find_flow(self.before, self.grey)
