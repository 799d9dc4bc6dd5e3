"""The pictures by which a user checks a calibration."""

from collections.abc import Sequence

import cv2
import numpy as np

from worktop.models.arrays import Bools, Floats, Picture
from worktop.models.calibration.lens import Size, camera_matrix
from worktop.models.calibration.surface import rays, region_box
from worktop.models.rig import Camera, Lens
from worktop.tools.drawing import WHITE, write_text

_GREEN, _YELLOW, _RED = (0, 200, 0), (0, 255, 255), (0, 0, 255)
_ARROW_M = 0.15


def size_of(picture: Picture) -> Size:
    return picture.shape[1], picture.shape[0]


def draw_region(picture: Picture, camera: Camera, marks_px: Sequence[tuple[int, int]]) -> Picture:
    """With rulers, from which to read off a region or points."""
    drawn = picture.copy()
    width, height = size_of(picture)
    left, top, right, bottom = region_box(camera, (width, height))
    cv2.rectangle(drawn, (left, top), (right - 1, bottom - 1), _YELLOW, 2)
    step = 100 * max(1, width // 640)
    for x in range(step, width, step):
        cv2.line(drawn, (x, 0), (x, 12), WHITE, 2)
        write_text(drawn, str(x), (x + 3, 2))
    for y in range(step, height, step):
        cv2.line(drawn, (0, y), (12, y), WHITE, 2)
        write_text(drawn, str(y), (14, y - 11))
    for mark in marks_px:
        cv2.drawMarker(drawn, mark, _RED, cv2.MARKER_CROSS, 18, 2)
    return drawn


def draw_surface(picture: Picture, camera: Camera, on_surface: Bools) -> Picture:
    """The surface in green, and an arrow that stands upright on it at the middle of the region."""
    drawn = np.where(on_surface[..., None], picture * 0.6 + np.multiply(_GREEN, 0.4), picture).astype(
        np.uint8
    )
    size = size_of(picture)
    left, top, right, bottom = region_box(camera, size)
    foot_m = rays(((left + right) / 2, (top + bottom) / 2), camera.lens, size)[0] * camera.depth_m
    ends_m = np.array([foot_m, foot_m + np.multiply(camera.up, min(_ARROW_M, camera.depth_m / 2))])
    matrix, distortion = camera_matrix(camera.lens, size), np.array(camera.lens.distortion, float)
    ends_px, _ = cv2.projectPoints(ends_m, np.zeros(3), np.zeros(3), matrix, distortion)
    foot, tip = np.rint(ends_px).reshape(2, 2).astype(int).tolist()
    cv2.circle(drawn, foot, 5, _RED, -1, cv2.LINE_AA)
    cv2.arrowedLine(drawn, foot, tip, _RED, 2, cv2.LINE_AA, tipLength=0.2)
    write_text(drawn, f"{camera.depth_m:.2f} m", (foot[0] + 8, foot[1] + 4))
    return drawn


def draw_lens(picture: Picture, lens: Lens, views: Sequence[Floats]) -> Picture:
    """Left, every corner that was used. Right, the same view with its distortion undone."""
    matrix = camera_matrix(lens, size_of(picture))
    straightened = cv2.undistort(picture, matrix, np.array(lens.distortion, float)).astype(np.uint8)
    covered = picture.copy()
    for corner in np.rint(np.vstack(views)).astype(int).tolist():
        cv2.circle(covered, corner, 2, _GREEN, -1, cv2.LINE_AA)
    write_text(covered, "corners of all views", (8, 8))
    write_text(straightened, "corrected: straight edges should be straight", (8, 8))
    return np.hstack([covered, straightened])
