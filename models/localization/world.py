"""From image trajectories to what an accelerometer riding on them would feel (thesis 3.4)."""

import math

import cv2
import numpy as np

from worktop.models.accelerometers import GRAVITY_M_S2
from worktop.models.arrays import Floats, Ints
from worktop.models.inputs import NS_PER_S
from worktop.models.rig import Camera
from worktop.models.settings import REFERENCE_WIDTH_PX
from worktop.models.settings.sensing import LocalizationSettings
from worktop.models.tracking.paths import Paths
from worktop.models.tracking.tracker import values_at
from worktop.models.tracking.view import View

_DEPTH_RANGE_M = (0.1, 20.0)  # keeps a prediction through a long hole in front of the camera


class WorldMotion:
    def __init__(self, camera: Camera, settings: LocalizationSettings, size: tuple[float, float]) -> None:
        self._settings = settings
        self._depth_m = camera.depth_m
        self._lift = GRAVITY_M_S2 * np.array(camera.up) / math.hypot(*camera.up)
        lens = camera.lens
        scale = REFERENCE_WIDTH_PX / lens.width_px
        self._focal = np.array(lens.focal_px) * scale
        self._centre = (
            (np.array(lens.centre_px) + 0.5) * scale - 0.5 if lens.centre_px else np.array(size) / 2 - 0.5
        )
        self._distortion = np.array(lens.distortion, float)
        self._paths = Paths.empty(axes=3)

    def advance(self, view: View, kept: Ints, heads: Floats) -> tuple[int, Floats]:
        """The norm of each track's proper acceleration in m/s², and the slightly earlier time it is for.

        A track too young to tell has gravity's norm.
        """
        world = self.to_world(heads, self._depths(view, kept, heads))
        sigma_s = self._settings.smoothing_s
        paths = self._paths = self._paths.extended(
            view.time_ns, kept, world, 4 * sigma_s + 4 * view.elapsed_s
        )
        norms = np.full(len(heads), GRAVITY_M_S2, np.float32)
        if len(paths.times_ns) < 3:
            return view.time_ns, norms
        weights = second_derivative_weights((paths.times_ns - view.time_ns) / NS_PER_S, sigma_s)
        frames = len(weights)
        grown = int(np.searchsorted(paths.born_ns, paths.times_ns[-frames], "right"))
        recent = paths.points[-frames:, :grown].reshape(frames, -1)
        proper = (weights @ recent).reshape(-1, 3) + self._lift
        norms[:grown] = np.sqrt(np.einsum("ij,ij->i", proper, proper))
        return int(paths.times_ns[-1 - frames // 2]), norms

    def to_world(self, points: Floats, depths_m: Floats | float) -> Floats:
        """(points, 3) in metres and camera axes: eq. 3.3 undone, then eq. 3.4."""
        rays = (points - self._centre) / self._focal
        if self._distortion.any() and len(rays):
            rays = np.asarray(cv2.undistortPoints(rays[:, None], np.eye(3), self._distortion))[:, 0]
        world = np.empty((len(points), 3), np.float32)
        world[:, 2] = depths_m
        world[:, :2] = rays * world[:, 2:]
        return world

    def _depths(self, view: View, kept: Ints, heads: Floats) -> Floats | float:
        if self._settings.depth == "fixed":
            return self._depth_m
        predicted = np.full(len(heads), self._depth_m)
        past, times_ns = self._paths.points[-2:, kept, 2], self._paths.times_ns[-2:]
        if len(past):  # eq. 3.1
            speed = (past[-1] - past[0]) * NS_PER_S / max(times_ns[-1] - times_ns[0], 1)
            predicted[: len(kept)] = np.clip(past[-1] + speed * view.elapsed_s, *_DEPTH_RANGE_M)
        if view.depth_mm is None:
            return predicted
        measured_mm = values_at(view.depth_mm, heads, REFERENCE_WIDTH_PX / view.depth_mm.shape[1])
        return np.where(measured_mm > 0, measured_mm / 1000, predicted)


def second_derivative_weights(times_s: Floats, sigma_s: float) -> Floats:
    """Weights on the last few positions that give the acceleration at the middle one.

    Three neighbouring positions are each smoothed by a Gaussian, then differenced twice. Their times
    are smoothed alike, so steady motion has no acceleration however uneven the frames.
    """
    interval_s = (times_s[-1] - times_s[0]) / (len(times_s) - 1)
    radius = min(math.ceil(2 * sigma_s / interval_s), (len(times_s) - 3) // 2)
    times_s = times_s[-2 * radius - 3 :]
    smooth = np.exp(-0.5 * ((times_s - times_s[radius : radius + 3, None]) / sigma_s) ** 2)
    smooth[0, -2:] = smooth[1, 0] = smooth[1, -1] = smooth[2, :2] = 0
    smooth /= smooth.sum(axis=1, keepdims=True)
    first, middle, last = smooth @ times_s
    speeds = (smooth[1] - smooth[0]) / (middle - first), (smooth[2] - smooth[1]) / (last - middle)
    return np.asarray(2 * (speeds[1] - speeds[0]) / (last - first))
