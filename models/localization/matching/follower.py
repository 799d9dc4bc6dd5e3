"""Follows each utensil while it moves, and holds its place while it lies still."""

import numpy as np

from worktop.models.accelerometers import Movement, Readings
from worktop.models.arrays import Bools, Floats
from worktop.models.inputs import nanoseconds
from worktop.models.localization.hypotheses import Hypotheses
from worktop.models.localization.localizer import Located
from worktop.models.localization.matching.belief import Belief
from worktop.models.localization.matching.evidence import Match, overhead
from worktop.models.localization.matching.neighbours import Neighbours
from worktop.models.localization.matching.presence import Presence
from worktop.models.localization.matching.signals import Felt, Seen
from worktop.models.settings import Settings

RESTING_NS = nanoseconds(0.25)


class Follower:
    def __init__(self, settings: Settings, utensils: int, lift_m_s2: Floats) -> None:
        self.beliefs: dict[int, Belief] = {}
        """Of the utensils that are moving."""
        self._lift = lift_m_s2
        self._tracklets = settings.tracklets
        self._seen, self._felt, self._movement = Seen(lift_m_s2), Felt(utensils), Movement(utensils)
        self._presences = [Presence(overhead(lift_m_s2)) for _ in range(utensils)]
        self._references = np.full((utensils, self._tracklets.points, 2), np.nan, np.float32)
        self._confidence = np.zeros(utensils, np.float32)

    def advance(self, hypotheses: Hypotheses, readings: Readings, felt_ns: int) -> None:
        """`felt_ns` is the frame's time on the accelerometers' clock, and `readings` go up to it."""
        heads, elapsed_s = hypotheses.paths.heads, hypotheses.elapsed_s
        felt = self._felt.advance(readings)
        self._movement.add(readings)
        places = self._references[:, -1]
        self._references = np.repeat(places[:, None], self._tracklets.points, axis=1)
        moving = np.flatnonzero(self._movement.last_ns >= felt_ns - RESTING_NS).tolist()
        if moving or not hypotheses.settled:
            seen = self._seen.advance(
                hypotheses.parents, hypotheses.velocities_m_s, hypotheses.pooled_m_s, elapsed_s
            )
        if hypotheses.parents is None or not moving:
            self.beliefs = {}
            return

        self.beliefs = {
            utensil: self.beliefs.get(utensil) or Belief(hypotheses, places[utensil], Match(self._lift))
            for utensil in moving
        }
        neighbours = Neighbours(heads)
        for utensil, belief in self.beliefs.items():
            agreement = belief.update(hypotheses, neighbours, seen, felt, utensil)
            presence, seen_norm = self._presences[utensil], float(belief.shares @ seen.norm)
            presence.update(
                agreement, seen_norm, float(felt.norm[utensil]), float(felt.speed[utensil]), elapsed_s
            )
            self._confidence[utensil] = presence.probability * min(agreement + 0.3, 1)
        weights = np.array([belief.focus(heads) for belief in self.beliefs.values()])
        near = weights.sum(axis=1)
        blend = hypotheses.paths.blended(weights / near[:, None])
        self._references[moving] = blend.resampled(
            np.arange(len(moving)), self._tracklets.length_s, self._tracklets.points
        )
        self._confidence[moving] *= near
        self._lose([utensil for utensil in moving if self._presences[utensil].probability <= 0.5])

    def located(self) -> Located:
        return Located(self._references.copy(), self._confidence.copy())

    def forget(self, utensils: Bools) -> None:
        self._lose(np.flatnonzero(utensils).tolist())
        self.beliefs = {}

    def _lose(self, utensils: list[int]) -> None:
        for utensil in utensils:
            self._references[utensil], self._confidence[utensil] = np.nan, 0
