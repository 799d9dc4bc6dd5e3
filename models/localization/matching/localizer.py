"""Keeps frames and samples in step, for the follower."""

from collections import deque

import numpy as np

from worktop.models.accelerometers import LONG_AGO_NS, NO_READINGS, Movement, Readings
from worktop.models.arrays import Bools, Floats
from worktop.models.inputs import nanoseconds
from worktop.models.localization.hypotheses import Hypotheses
from worktop.models.localization.localizer import Localizer, Located
from worktop.models.localization.matching.follower import RESTING_NS, Follower
from worktop.models.localization.matching.synchronization import Comparer, OffsetFollower
from worktop.models.settings import Settings

_NEGLIGIBLE_OFFSET_S = 0.02
_IDLE_NS = nanoseconds(3)  # by then the last sample has been compared at every offset


class MatchingLocalizer(Localizer):
    """Holds back whichever of frames and samples is stamped early, by the offset that movement has shown."""

    def __init__(self, settings: Settings, utensils: int, lift_m_s2: Floats) -> None:
        self._follower = Follower(settings, utensils, lift_m_s2)
        self._comparer, self._offset = Comparer(utensils, lift_m_s2), OffsetFollower()
        self._movement = Movement(utensils)
        self._new = self._held = NO_READINGS
        self._frames: deque[Hypotheses] = deque()
        self._tracks = 0
        self._heard_ns = LONG_AGO_NS

    def hear(self, readings: Readings) -> None:
        self._movement.add(readings)
        self._new = self._new.then(readings)

    def locate(self, hypotheses: Hypotheses) -> Located:
        time_ns, self._tracks = hypotheses.time_ns, len(hypotheses.world_m)
        if len(self._new.times_ns):
            self._heard_ns = time_ns
        if hypotheses.settled and time_ns - self._heard_ns > _IDLE_NS and not self._frames:
            self._comparer.restart(time_ns)
            return self._follower.located()

        for curve in self._comparer.advance(
            hypotheses, self._new, self._movement.last_ns >= time_ns - RESTING_NS
        ):
            self._offset.add(curve)
        self.camera_offset_s = offset_s = self._offset.offset_s
        offset_ns = nanoseconds(offset_s) if offset_s and abs(offset_s) > _NEGLIGIBLE_OFFSET_S else 0

        self._new, self._held = NO_READINGS, self._held.then(self._new)
        self._frames.append(hypotheses)
        while self._frames and (felt_ns := self._frames[0].time_ns - offset_ns) <= time_ns:
            readings, self._held = self._held.split(felt_ns)
            self._follower.advance(self._frames.popleft(), readings, felt_ns)
        return self._follower.located()

    def similarity(self) -> Floats:
        similarity = np.zeros((len(self._movement.last_ns), self._tracks), np.float32)
        for utensil, belief in self._follower.beliefs.items() if not self._frames else ():
            similarity[utensil] = belief.shares / belief.shares.max()
        return similarity

    def forget(self, utensils: Bools) -> None:
        self._follower.forget(utensils)
        self._new = self._held = NO_READINGS
