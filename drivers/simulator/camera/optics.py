"""The ideal pinhole that looks straight down at the middle of the surface."""

from typing import NamedTuple

import numpy as np

from worktop.models.arrays import Floats
from worktop.models.rig import Camera

CAMERA = Camera()


class Pinhole(NamedTuple):
    width_px: int
    height_px: int
    focal_px: float
    above_m: float

    @classmethod
    def of_width(cls, width_px: int) -> "Pinhole":
        focal_px = CAMERA.lens.focal_px[0] * width_px / CAMERA.lens.width_px
        return cls(width_px, width_px * 3 // 4, focal_px, CAMERA.depth_m)

    def project(self, points: Floats) -> Floats:
        """(n, 3) kitchen points to (n, 2) pixels. The middle of the first pixel is (0, 0)."""
        middle = (np.array([self.width_px, self.height_px]) - 1) / 2
        return np.asarray(middle + self.focal_px * points[:, :2] * (1, -1) / (self.above_m - points[:, 2:]))
