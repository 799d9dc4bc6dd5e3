"""Pictures of known geometry, for calibration."""

import cv2
import numpy as np

UP = np.array([0.1, -0.4, -0.9]) / np.linalg.norm([0.1, -0.4, -0.9])
HEIGHT_M = 0.8
CAMERA = np.array([[600, 0, 330], [0, 600, 230], [0, 0, 1.0]])
SQUARE_M = 0.03


def table_depth_m():
    """A tilted table with a box on it, holes and noise, as the default lens sees it."""
    random = np.random.default_rng(0)
    x, y = np.meshgrid((np.arange(640) - 319.5) / 525, (np.arange(480) - 239.5) / 525)
    heights_m = np.full(x.shape, HEIGHT_M)
    heights_m[100:380, 200:520] -= 0.15
    depth_m = heights_m / -(UP[0] * x + UP[1] * y + UP[2]) + random.normal(0, 0.003, x.shape)
    return np.where(random.random(x.shape) < 0.1, 0, depth_m)


def chessboard_view(turn, shift_m=(0, 0, 0.6)):
    """A board of 9×6 inner corners, with its middle at `shift_m`, as `CAMERA` sees it."""
    squares = np.pad(np.indices((7, 10)).sum(axis=0) % 2 * 255, 1, constant_values=255)
    board = cv2.GaussianBlur(np.kron(squares, np.ones((40, 40))).astype(np.uint8), (0, 0), 1)
    pixel_m = SQUARE_M / 40
    to_metres = np.array([[pixel_m, 0, -239.5 * pixel_m], [0, pixel_m, -179.5 * pixel_m], [0, 0, 1]])
    pose = np.column_stack([cv2.Rodrigues(np.array(turn, float))[0][:, :2], shift_m])
    grey = cv2.warpPerspective(board, CAMERA @ pose @ to_metres, (640, 480), borderValue=128)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


def chessboard_views():
    places = [(-1, -1), (1, -1), (0, 0), (1, 1), (-1, 1), (0, -1), (-1, 0)]
    return [chessboard_view((0.4 * y, -0.4 * x, 0.1), (0.1 * x, 0.07 * y, 0.7)) for x, y in places]
