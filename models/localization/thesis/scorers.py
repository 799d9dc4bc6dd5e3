"""How alike each trajectory's acceleration is to each accelerometer's (thesis 3.5)."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from worktop.models.accelerometers import GRAVITY_M_S2
from worktop.models.arrays import Bools, Floats, Ints
from worktop.models.settings.sensing import LocalizationSettings


class Evidence(NamedTuple):
    """One frame's norms of acceleration, in m/s²."""

    time_ns: int
    elapsed_s: float
    parents: Ints | None
    seen: Floats
    """(tracks,)"""
    felt: Floats
    """(utensils,)"""


def significant(norms_m_s2: Floats, settings: LocalizationSettings) -> Bools:
    """Eq. 3.6: as its formula has it, or two-sided as its text does."""
    excess = norms_m_s2 - GRAVITY_M_S2
    return (np.abs(excess) if settings.two_sided else excess) >= settings.threshold_m_s2


class Scorer(ABC):
    """Keeps `scores`, (utensils, tracks), higher for a better match. A new track inherits its parent's."""

    def __init__(self, settings: LocalizationSettings, utensils: int) -> None:
        self.settings = settings
        self.scores: Floats = np.zeros((utensils, 0), np.float32)

    def update(self, evidence: Evidence) -> None:
        if evidence.parents is None:
            self.scores = np.zeros((len(self.scores), len(evidence.seen)), np.float32)
        else:
            self.scores = self.scores.take(evidence.parents, axis=1)
        self.score(evidence)

    @abstractmethod
    def score(self, evidence: Evidence) -> None:
        """Bring `scores`, whose columns are already this frame's tracks, up to date."""

    @abstractmethod
    def confidence(self, best_scores: Floats) -> Floats:
        """Each utensil's best score on a scale from 0 to 1."""


class Tdt(Scorer):
    """Temporally decaying thresholding, eq. 3.7 and 3.8: counts the frames in which both accelerate.

    Confidence is the share of the accelerometer's jolts that the track felt too.
    """

    def __init__(self, settings: LocalizationSettings, utensils: int) -> None:
        super().__init__(settings, utensils)
        self._jolts = np.zeros(utensils, np.float32)

    def score(self, evidence: Evidence) -> None:
        decay = math.exp(-evidence.elapsed_s / self.settings.memory_s)
        felt = significant(evidence.felt, self.settings)
        self.scores *= decay
        self._jolts = self._jolts * decay + felt
        if felt.any():
            self.scores[felt] += significant(evidence.seen, self.settings)
        # After an idle hour scores would be denormal, and many times slower to multiply.
        self.scores[self._jolts < 1e-12] = 0

    def confidence(self, best_scores: Floats) -> Floats:
        return np.asarray(best_scores / (self._jolts + 1)).clip(0, 1)


class Ncc(Scorer):
    """Correlation of the norms over a window, eq. 3.9. A constant signal scores 0."""

    def __init__(self, settings: LocalizationSettings, utensils: int) -> None:
        super().__init__(settings, utensils)
        self._times_ns = np.empty(0, np.int64)
        self._seen = np.empty((0, 0), np.float32)
        self._felt = np.empty((utensils, 0), np.float32)

    def score(self, evidence: Evidence) -> None:
        if evidence.parents is None:
            recent = np.empty(0, np.intp)
            seen = np.empty((len(evidence.seen), 0), np.float32)
        else:
            recent = np.flatnonzero(evidence.time_ns - self._times_ns < self.settings.ncc_window_s * 1e9)
            seen = self._seen[evidence.parents][:, recent]
        self._times_ns = np.append(self._times_ns[recent], evidence.time_ns)
        self._seen = np.column_stack((seen, evidence.seen))
        self._felt = np.column_stack((self._felt[:, recent], evidence.felt))
        self.scores = _standardized(self._felt) @ _standardized(self._seen).T

    def confidence(self, best_scores: Floats) -> Floats:
        return np.clip(best_scores, 0, 1)


def _standardized(signals: Floats) -> Floats:
    """Rows with mean 0 and length 1, or all 0 if they vary only by rounding."""
    centred = signals - signals.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.asarray(centred / np.where(lengths > 1e-3, lengths, np.inf), np.float32)


SCORERS: dict[str, type[Scorer]] = {"tdt": Tdt, "ncc": Ncc}
