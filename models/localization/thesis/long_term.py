"""Long-term tracking of every utensil: the thesis's Algorithm 1."""

from typing import NamedTuple

import numpy as np

from worktop.models.accelerometers import LONG_AGO_NS, Readings, SampleRing
from worktop.models.arrays import Bools, Floats
from worktop.models.inputs import nanoseconds
from worktop.models.localization.hypotheses import Hypotheses
from worktop.models.localization.localizer import Localizer, Located
from worktop.models.localization.thesis.acceleration import VisualAcceleration
from worktop.models.localization.thesis.scorers import SCORERS, Evidence, significant
from worktop.models.settings import Settings
from worktop.models.settings.sensing import LocalizationSettings
from worktop.models.tracking.tracker import nearest


class SimilarityMap(NamedTuple):
    points: Floats
    scores: Floats


class LongTermLocalizer(Localizer):
    """A moving utensil is on its best track. A still one stays where its best track was when it stopped,
    since that track leaves with the hand.
    """

    def __init__(self, settings: Settings, utensils: int, lift_m_s2: Floats) -> None:
        self._settings = settings.localization
        self._tracklets = settings.tracklets
        self._scorer = SCORERS[self._settings.scorer](self._settings, utensils)
        self._acceleration = VisualAcceleration(self._settings.smoothing_s, lift_m_s2)
        self._samples = SampleRing(utensils, span_s=1)
        self._jolted = np.zeros(utensils, bool)
        self._jolted_ns = np.full(utensils, LONG_AGO_NS, np.int64)
        self._maps: dict[int, SimilarityMap] = {}
        self._resting_points = np.full((utensils, 2), np.nan, np.float32)
        self._resting_confidence = np.zeros(utensils, np.float32)

    def hear(self, readings: Readings) -> None:
        self._samples.add(readings)

    def locate(self, hypotheses: Hypotheses) -> Located:
        heads = hypotheses.paths.heads
        time_ns, seen = self._acceleration.advance(hypotheses)
        felt = self._samples.norms_m_s2(time_ns)
        self._scorer.update(Evidence(time_ns, hypotheses.elapsed_s, hypotheses.parents, seen, felt))
        scores = self._scorer.scores
        jolted = significant(felt, self._settings)
        resting = time_ns - self._jolted_ns > nanoseconds(self._settings.still_s)
        for utensil in np.flatnonzero(jolted & resting).tolist():
            if utensil in self._maps:
                scores[utensil] = restarted(scores[utensil], heads, self._maps[utensil], self._settings)
        resting &= ~jolted

        references, confidence = self._best_tracks(hypotheses)
        for utensil in np.flatnonzero(self._jolted & ~jolted).tolist():
            self._maps[utensil] = SimilarityMap(heads, scores[utensil].copy())
            self._resting_points[utensil] = references[utensil, -1]
            self._resting_confidence[utensil] = confidence[utensil]
        self._jolted = jolted
        self._jolted_ns[jolted] = time_ns
        references[resting] = self._resting_points[resting, None]
        return Located(references, np.where(resting, self._resting_confidence, confidence))

    def similarity(self) -> Floats:
        scores = self._scorer.scores.clip(0)
        return np.asarray(scores / scores.max(axis=1, keepdims=True, initial=1e-9))

    def forget(self, utensils: Bools) -> None:
        self._resting_points[utensils] = np.nan
        self._resting_confidence[utensils] = 0
        self._maps = {utensil: kept for utensil, kept in self._maps.items() if not utensils[utensil]}

    def _best_tracks(self, hypotheses: Hypotheses) -> tuple[Floats, Floats]:
        """Thesis 3.5.4: the oldest of the best, and none if all are equal."""
        scores, points = self._scorer.scores, self._tracklets.points
        if not scores.size:
            return np.full((len(scores), points, 2), np.nan, np.float32), np.zeros(len(scores), np.float32)
        best = scores.max(axis=1)
        known = best > scores.min(axis=1)
        references = hypotheses.paths.resampled(scores.argmax(axis=1), self._tracklets.length_s, points)
        references[~known] = np.nan
        return references, self._scorer.confidence(best) * known


def restarted(scores: Floats, heads: Floats, kept: SimilarityMap, settings: LocalizationSettings) -> Floats:
    """Scores for the tracks now at `heads`, when a utensil that stopped with the map `kept` moves again."""
    if settings.restart == "none":
        return scores
    if settings.restart == "cold" or not len(kept.scores):
        return np.zeros_like(scores)
    if settings.restart == "nearest":
        return kept.scores[nearest(heads, kept.points)]
    variance = settings.kde_sigma_px**2  # eq. 3.12
    weights = np.exp(-((heads[:, None] - kept.points) ** 2).sum(axis=2) / (2 * variance))
    return np.asarray(weights @ kept.scores / (len(kept.scores) * 2 * np.pi * variance))
