"""How strongly each track's motion says that it carries an accelerometer."""

import numpy as np

from worktop.models.accelerometers import GRAVITY_M_S2
from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.localization.matching.signals import Motion

# Each cue's weight is in nats a second.
_NORM_WEIGHT, _NORM_SCALE_M_S2 = 35.0, 2.8
_SPEED_WEIGHT, _SPEED_FLOOR_M_S = 2.5, 0.16
_FIT_WEIGHT, _SHAPE_WEIGHT, _JERK_FLOOR_M_S3 = 8.5, 7.0, 2.6
_FROM_THE_SIDE = 0.3  # of the direction's weight: a swung arm turns too fast for it, and the norm sees well
_TURN_S = 1.5  # for about this long a utensil keeps its angle to the camera


class Match:
    """Compares one accelerometer with every track, by three cues.

    - Norm: the sizes of proper acceleration agree, whichever way the sensor is turned.
    - Speed: a track moves when the sensor does, and only then.
    - Direction: one rotation carries the sensor's jerk into the track's. The best such rotation
      scores the sum of the singular values of their cross-covariance. Seen from above this is the
      main cue, since movement across gravity hardly changes the norm.
    """

    def __init__(self, lift_m_s2: Floats) -> None:
        overhead = abs(float(lift_m_s2[2])) / GRAVITY_M_S2
        self._direction_weight = _FROM_THE_SIDE + (1 - _FROM_THE_SIDE) * overhead
        self._products: Floats | None = None

    def weigh(
        self, parents: Ints | None, seen: Motion, felt: Motion, utensil: int, elapsed_s: float
    ) -> tuple[Floats, Floats]:
        """Each track's log-likelihood for this frame, and how well its direction agrees, from 0 to 1."""
        if parents is None or self._products is None:
            self._products = np.zeros((8, len(seen.norm)), np.float32)
        else:
            self._products = self._products.take(parents, axis=1)
        return _weigh(
            self._products,
            *seen,
            felt.norm[utensil],
            felt.jerk[utensil],
            felt.speed[utensil],
            elapsed_s,
            self._direction_weight,
        )


@compiled
def alignment(xx: float, xy: float, xz: float, yx: float, yy: float, yz: float) -> float:
    """The sum of the singular values of a 2×3 matrix."""
    first, second = xx * xx + xy * xy + xz * xz, yx * yx + yy * yy + yz * yz
    between = xx * yx + xy * yy + xz * yz
    return float(np.sqrt(first + second + 2 * np.sqrt(max(first * second - between * between, 0.0))))


@compiled
def _weigh(
    products: Floats,
    norms: Floats,
    jerks: Floats,
    speeds: Floats,
    norm: float,
    jerk: Floats,
    speed: float,
    elapsed_s: float,
    direction_weight: float,
) -> tuple[Floats, Floats]:
    """`products` are running means: six of seen times felt jerk, then the squares of each."""
    share = np.float32(1 - np.exp(-elapsed_s / _TURN_S))
    felt_square = jerk[0] ** 2 + jerk[1] ** 2 + jerk[2] ** 2
    floor = _JERK_FLOOR_M_S3**2
    scores, agreement = np.empty_like(norms), np.empty_like(norms)
    for row in range(6):
        for track in range(len(norms)):
            products[row, track] += share * (jerks[track, row // 3] * jerk[row % 3] - products[row, track])
    for track in range(len(norms)):
        products[6, track] += share * (jerks[track, 0] ** 2 + jerks[track, 1] ** 2 - products[6, track])
        products[7, track] += share * (felt_square - products[7, track])
        seen_power, felt_power = products[6, track], products[7, track]
        aligned = alignment(
            products[0, track],
            products[1, track],
            products[2, track],
            products[3, track],
            products[4, track],
            products[5, track],
        )
        agreement[track] = aligned / np.sqrt((seen_power + floor / 4) * (felt_power + floor / 4))
        scores[track] = (
            _FIT_WEIGHT * 2 * aligned / (seen_power + felt_power + floor) + _SHAPE_WEIGHT * agreement[track]
        )
    for track in range(len(norms)):
        gap = np.float32((norms[track] - norm) / _NORM_SCALE_M_S2)
        ratio = np.float32((speeds[track] + _SPEED_FLOOR_M_S) / (speed + _SPEED_FLOOR_M_S))
        penalty = _NORM_WEIGHT * np.log(np.float32(1) + gap * gap) + _SPEED_WEIGHT * abs(np.log(ratio))
        scores[track] = elapsed_s * (direction_weight * scores[track] - penalty)
    return scores, agreement
