"""Histograms over a learned codebook, summed over the sliding window (thesis 4.2, 4.6.1)."""

from abc import abstractmethod
from collections import deque

import numpy as np

from worktop.models.arrays import Floats, Ints
from worktop.models.features.feature import Feature
from worktop.models.inputs import nanoseconds
from worktop.models.moment import Moment
from worktop.models.settings import Settings

_REST_PER_S = 20.0


class BagOfWords(Feature):
    """One or more histograms, each L1-normalized.

    Each has one more bin than there are words, with a constant count. An empty window is all in that
    bin, and a few stray descriptors do not weigh as much as a busy scene.
    """

    is_histogram = True

    def __init__(self, settings: Settings, utensils: int, codebook: Floats | None = None) -> None:
        super().__init__(settings, utensils, codebook)
        self._window_ns = nanoseconds(settings.features.window_s)
        self._window: deque[tuple[int, Floats]] = deque()
        self._total = np.zeros((self.histograms, self.words))
        self._empty = self._normalized()
        if codebook is not None:
            self._columns = np.ascontiguousarray(codebook.T, np.float32)
            self._half_squares = np.square(self._columns).sum(axis=0) / 2

    @property
    @abstractmethod
    def words(self) -> int: ...

    @property
    @abstractmethod
    def descriptor_size(self) -> int: ...

    @abstractmethod
    def descriptors(self, moment: Moment) -> Floats:
        """(descriptors, descriptor_size): what the codebook is learned from."""

    @property
    def histograms(self) -> int:
        return 1

    @property
    def size(self) -> int:
        return self.histograms * (self.words + 1)

    def counts(self, moment: Moment) -> Floats:
        """(histograms, words): what this moment adds."""
        return np.bincount(self.quantize(self.descriptors(moment)), minlength=self.words)[None].astype(float)

    def quantize(self, descriptors: Floats) -> Ints:
        """The nearest word to each."""
        return np.asarray((descriptors @ self._columns - self._half_squares).argmax(axis=-1))

    def update(self, moment: Moment) -> None:
        if any(len(moment.seen.get(name, ())) for name in self.describers):
            counts = self.counts(moment)
            self._window.append((moment.time_ns, counts))
            self._total += counts
        self._slide(moment.time_ns)

    def vector(self, end_ns: int) -> Floats:
        self._slide(end_ns)
        return self._normalized() if self._window else self._empty

    def _normalized(self) -> Floats:
        bins = np.full((self.histograms, self.words + 1), _REST_PER_S * self.settings.features.window_s)
        np.maximum(self._total, 0, out=bins[:, :-1])
        return np.asarray(bins / bins.sum(axis=1, keepdims=True)).ravel()

    def _slide(self, end_ns: int) -> None:
        while self._window and self._window[0][0] <= end_ns - self._window_ns:
            self._total -= self._window.popleft()[1]
            if not self._window:
                self._total[:] = 0  # rounding does not build up over months
