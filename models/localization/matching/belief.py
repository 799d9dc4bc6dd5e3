"""Which track carries a utensil that is moving."""

import math

import numpy as np

from worktop.models.arrays import Floats, compiled
from worktop.models.localization.hypotheses import Hypotheses
from worktop.models.localization.matching.evidence import Match
from worktop.models.localization.matching.neighbours import Neighbours
from worktop.models.localization.matching.signals import Feeling, Motion

_SLIPS_PER_S = 1.0  # to a neighbouring track
_JUMPS_PER_S = 0.003  # to any track
_PICK_UP_PX, _PICK_UP_ELSEWHERE = 18.0, 0.001
_HAND_WEIGHT = 0.5  # in nats a second
_POOL_PX = 80.0


class Belief:
    """A probability for each track, from when the utensil is picked up until it lies still again."""

    def __init__(self, hypotheses: Hypotheses, last_place: Floats, match: Match) -> None:
        """It is picked up where it was put down, if that is known (not NaN), or else where a hand is."""
        near = np.exp(-np.square(hypotheses.paths.heads - last_place).sum(axis=1) / (2 * _PICK_UP_PX**2))
        hands = hypotheses.hands
        self.shares: Floats = np.nan_to_num(near) + _PICK_UP_ELSEWHERE * hands / hands.mean()
        self._match = match
        self._is_new = True

    def update(
        self, hypotheses: Hypotheses, neighbours: Neighbours, seen: Motion, felt: Feeling, utensil: int
    ) -> float:
        """Returns how well the direction of the likely tracks agrees with the sensor's, from 0 to 1."""
        elapsed_s = hypotheses.elapsed_s
        shares = (
            self.shares
            if self._is_new or hypotheses.parents is None
            else self.shares.take(hypotheses.parents)
        )
        self._is_new = False
        scores, agreement = self._match.weigh(hypotheses.parents, seen, felt, utensil, elapsed_s)
        scores += _HAND_WEIGHT * elapsed_s * np.log(hypotheses.hands)
        slipped = 1 - math.exp(-_SLIPS_PER_S * elapsed_s)
        self.shares = _updated(shares, neighbours.means(shares), slipped, _JUMPS_PER_S * elapsed_s, scores)
        return float(self.shares @ agreement)

    def focus(self, heads: Floats) -> Floats:
        """Weights whose mean of the heads is the estimate. Their sum is the share of belief near it."""
        return _focus(self.shares, heads)


@compiled
def _updated(shares: Floats, around: Floats, slipped: float, jumped: float, scores: Floats) -> Floats:
    updated = np.empty_like(shares)
    total, best = shares.sum(), scores.max()
    for track in range(len(shares)):
        prior = (shares[track] + slipped * (around[track] - shares[track])) / total + jumped / len(shares)
        updated[track] = prior * np.exp(scores[track] - best) + 1e-20
    scale = 1 / updated.sum()
    for track in range(len(shares)):
        updated[track] *= scale
    return updated


@compiled
def _focus(shares: Floats, heads: Floats) -> Floats:
    """Moves from the mean towards the heaviest cluster, so that two candidates do not give their midpoint."""
    weights = shares.copy()
    one, scale = np.float32(1), np.float32(1 / _POOL_PX**2)
    for _ in range(5):
        total = x = y = np.float32(0)
        for track in range(len(shares)):
            total += weights[track]
            x += weights[track] * heads[track, 0]
            y += weights[track] * heads[track, 1]
        x, y = x / total, y / total
        for track in range(len(shares)):
            right, down = heads[track, 0] - x, heads[track, 1] - y
            weights[track] = shares[track] / (one + (right * right + down * down) * scale)
    return weights
