"""The faults of an RGB-D camera: softness, noise, coarse depth and holes."""

import cv2
import numpy as np
from numpy.typing import NDArray

from worktop.drivers.simulator.camera.optics import Pinhole
from worktop.models.arrays import Floats, Picture

_NOISE_LEVELS = 2.5
_NOISE_MIDDLE = 16
_DISPARITY_STEP_PER_M = 0.00285
"""Depth is measured as its inverse, so steps grow with its square: 2.3 mm at 0.9 m."""
_NEAREST_M = 0.5
_STEEP_M = 0.035


class Sensor:
    """Noise is cut from a bank twice a frame's size, at a place drawn for each frame."""

    def __init__(self, pinhole: Pinhole, rng: np.random.Generator) -> None:
        self._shape = height, width = pinhole.height_px, pinhole.width_px
        self._hole_px = max(1, width // 200)
        # Demosaicing makes neighbours, and a pixel's three colours, share much of their noise.
        shared = cv2.blur(rng.standard_normal((2 * height, width), np.float32), (2, 2)) * 2
        noise = 0.8 * shared[..., None] + 0.6 * rng.standard_normal((2 * height, width, 3), np.float32)
        self._colour_noise = (
            (_NOISE_MIDDLE + _NOISE_LEVELS * noise).round().clip(0, 255).astype(np.uint8).reshape(-1, 3)
        )
        self._depth_noise = np.asarray(cv2.blur(shared, (3, 3)), np.float32).ravel()

    def picture(self, sharp: Picture, rng: np.random.Generator) -> Picture:
        noise = self._colour_noise[self._cut(rng)].reshape(*self._shape, 3)
        soft = cv2.GaussianBlur(sharp, (3, 3), 0)
        flicker = 1 + rng.normal(0, 0.002)
        return np.asarray(cv2.addWeighted(soft, flicker, noise, 1, -_NOISE_MIDDLE, dst=soft), np.uint8)

    def depth_mm(self, depth_m: Floats, rng: np.random.Generator) -> NDArray[np.uint16]:
        noise = self._depth_noise[self._cut(rng)].reshape(self._shape)
        steps = np.rint(1 / _DISPARITY_STEP_PER_M / depth_m + noise)
        depth_mm = (1000 / _DISPARITY_STEP_PER_M / steps + 0.5).astype(np.uint16)
        holes = (depth_m < _NEAREST_M) | (noise > 1.75)
        # The projector sits beside the lens, so each raised edge leaves a ragged strip unlit.
        px = self._hole_px
        holes[:, :-px] |= (depth_m[:, :-px] - depth_m[:, px:] > _STEEP_M) & (noise[:, :-px] > -0.6)
        depth_mm[holes] = 0
        return np.asarray(depth_mm, np.uint16)

    def _cut(self, rng: np.random.Generator) -> slice:
        size = self._shape[0] * self._shape[1]
        start = rng.integers(size)
        return slice(start, start + size)
