"""What an accelerometer riding on each trajectory would feel (thesis 3.4)."""

import math

import numpy as np

from worktop.models.accelerometers import GRAVITY_M_S2
from worktop.models.arrays import Floats
from worktop.models.inputs import NS_PER_S
from worktop.models.localization.hypotheses import Hypotheses
from worktop.models.tracking.paths import Paths


class VisualAcceleration:
    def __init__(self, sigma_s: float, lift_m_s2: Floats) -> None:
        self._sigma_s = sigma_s
        self._lift_m_s2 = lift_m_s2
        self._paths = Paths.empty(axes=3)

    def advance(self, hypotheses: Hypotheses) -> tuple[int, Floats]:
        """The slightly earlier time that smoothing allows, and each track's |a| then, in m/s².

        A track too young to tell has gravity's norm.
        """
        time_ns, span_s = hypotheses.time_ns, 4 * (self._sigma_s + hypotheses.elapsed_s)
        past = Paths.empty(axes=3) if hypotheses.parents is None else self._paths
        paths = self._paths = past.extended(time_ns, hypotheses.kept, hypotheses.world_m, span_s)
        norms = np.full(len(hypotheses.world_m), GRAVITY_M_S2, np.float32)
        if len(paths.times_ns) < 3:
            return time_ns, norms
        weights = second_derivative_weights((paths.times_ns - time_ns) / NS_PER_S, self._sigma_s)
        frames = len(weights)
        grown = int(np.searchsorted(paths.born_ns, paths.times_ns[-frames], "right"))
        recent = paths.points[-frames:, :grown].reshape(frames, -1)
        proper = (weights @ recent).reshape(-1, 3) + self._lift_m_s2
        norms[:grown] = np.sqrt(np.einsum("ij,ij->i", proper, proper))
        return int(paths.times_ns[-1 - frames // 2]), norms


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
