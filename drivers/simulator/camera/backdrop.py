"""What never moves: the counter, its tape, the chopping board and the floor."""

import cv2
import numpy as np

from worktop.drivers.simulator.camera.meshes import smooth_noise
from worktop.drivers.simulator.camera.optics import Pinhole
from worktop.models.arrays import Floats, Picture

_FLOOR_BELOW_M = 0.9


def backdrop(pinhole: Pinhole, board: Floats, rng: np.random.Generator) -> tuple[Picture, Floats]:
    """Blue, green, red and a spare zero for each pixel, and its depth in metres."""
    width, height, focal_px, above_m = pinhole
    metres = above_m / focal_px
    x = metres * (np.arange(width, dtype=np.float32) - (width - 1) / 2)[None, :]
    y = metres * ((height - 1) / 2 - np.arange(height, dtype=np.float32))[:, None]
    fine, coarse = (smooth_noise(rng, (height, width), m / metres, m / metres) for m in (0.0016, 0.03))
    picture = np.array([192, 201, 203]) + (3.5 * fine + 2 * coarse)[..., None]

    def paint(
        inside_m: Floats, colour: tuple[int, int, int], texture: Floats, edge_m: float = metres
    ) -> None:
        cover = np.broadcast_to(np.clip(0.5 + inside_m / edge_m, 0, 1), (height, width))
        at = cover > 0
        picture[at] += cover[at][:, None] * (colour + texture[at][:, None] - picture[at])

    along = (x - board[0]) * np.cos(board[3]) + (y - board[1]) * np.sin(board[3])
    across = (y - board[1]) * np.cos(board[3]) - (x - board[0]) * np.sin(board[3])
    on_board_m = np.minimum(0.16 - abs(along), 0.11 - abs(across))
    paint(on_board_m + 0.003, (145, 152, 155), fine, 0.005)
    paint(on_board_m, (205, 211, 214), 1.5 * fine)
    paint(on_board_m - 0.05 + 0.006 * coarse, (155, 182, 198), 4 * fine + 3 * coarse, 0.05)
    paint(0.018 - abs(abs(x) - 0.505 + 0.04 * y), (85, 120, 145), 3 * fine)
    paint(-0.35 - y + 0.08 * x**2, (160, 168, 170), 2 * fine, 0.012)
    beyond_m = y - 0.25 - np.maximum(0, abs(x) - 0.36)
    paint(beyond_m + 0.005, (90, 125, 150), 3 * fine)
    paint(beyond_m, (118, 126, 124), 2 * fine + 5 * coarse)
    lamp = rng.normal(0, 0.08, 2)
    picture *= (rng.uniform(0.98, 1.1) - 0.55 * ((x - lamp[0]) ** 2 + (y - lamp[1]) ** 2))[..., None]
    colours = cv2.cvtColor(picture.clip(0, 255).astype(np.uint8), cv2.COLOR_BGR2BGRA)
    colours[..., 3] = 0
    return np.asarray(colours, np.uint8), (above_m + _FLOOR_BELOW_M * (beyond_m > 0)).astype(np.float32)
