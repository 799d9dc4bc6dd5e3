"""From the picture to the world (thesis 3.4)."""

import math

import cv2
import numpy as np

from worktop.models.accelerometers import GRAVITY_M_S2
from worktop.models.arrays import Floats, Ints
from worktop.models.rig import Camera
from worktop.models.settings import REFERENCE_WIDTH_PX
from worktop.models.settings.sensing import LocalizationSettings
from worktop.models.tracking.tracker import values_at
from worktop.models.tracking.view import View

_DEPTH_RANGE_M = (0.1, 20.0)  # keeps a prediction through a long hole in front of the camera


def lift_m_s2(camera: Camera) -> Floats:
    """What a still accelerometer feels, in camera axes: ĝ of eq. 3.5."""
    return np.array([GRAVITY_M_S2 * part / math.hypot(*camera.up) for part in camera.up])


class World:
    def __init__(self, camera: Camera, settings: LocalizationSettings, size: tuple[float, float]) -> None:
        self._settings = settings
        self._depth_m = camera.depth_m
        lens = camera.lens
        scale = REFERENCE_WIDTH_PX / lens.width_px
        self._focal = np.array(lens.focal_px) * scale
        self._centre = (
            (np.array(lens.centre_px) + 0.5) * scale - 0.5 if lens.centre_px else np.array(size) / 2 - 0.5
        )
        self._distortion = np.array(lens.distortion, float)
        self._positions: Floats = np.empty((0, 3), np.float32)
        self._velocities: Floats = self._positions

    def advance(self, view: View, kept: Ints, heads: Floats) -> tuple[Floats, Floats]:
        """(tracks, 3) positions in metres and camera axes, and the `kept` tracks' velocities in m/s."""
        positions = self.to_world(heads, self._depths(view, kept, heads))
        velocities = (positions[: len(kept)] - self._positions.take(kept, axis=0)) / (view.elapsed_s or 1)
        self._positions, self._velocities = positions, velocities
        return positions, velocities

    def to_world(self, points: Floats, depths_m: Floats | float) -> Floats:
        """Eq. 3.3 undone, then eq. 3.4."""
        rays = (points - self._centre) / self._focal
        if self._distortion.any() and len(rays):
            rays = np.asarray(cv2.undistortPoints(rays[:, None], np.eye(3), self._distortion))[:, 0]
        world = np.empty((len(points), 3), np.float32)
        world[:, 2] = depths_m
        world[:, :2] = rays * world[:, 2:]
        return world

    def to_velocities(self, velocities_px_s: Floats, world_m: Floats, like_m_s: Floats) -> Floats:
        """Of points at the depths of `world_m`, which come and go as `like_m_s` do. Ignores distortion."""
        velocities = like_m_s.copy()
        for axis in range(2):
            velocities[:, axis] = velocities_px_s[:, axis] * world_m[:, 2] / float(self._focal[axis])
        return velocities

    def _depths(self, view: View, kept: Ints, heads: Floats) -> Floats | float:
        if self._settings.depth == "fixed":
            return self._depth_m
        predicted = np.full(len(heads), self._depth_m)
        speeds = np.zeros(len(self._positions))
        speeds[: len(self._velocities)] = self._velocities[:, 2]
        ahead = self._positions[kept, 2] + speeds[kept] * view.elapsed_s  # eq. 3.1
        predicted[: len(kept)] = ahead.clip(*_DEPTH_RANGE_M)
        if view.depth_mm is None:
            return predicted
        measured_mm = values_at(view.depth_mm, heads, REFERENCE_WIDTH_PX / view.depth_mm.shape[1])
        return np.where(measured_mm > 0, measured_mm / 1000, predicted)
