"""The half of the pipeline that is the model: observations in, posteriors and a steady label out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import groupby

import numpy as np

from worktop.models.arrays import Floats
from worktop.models.classifiers.base import normalized
from worktop.models.decoder import OnlineDecoder
from worktop.models.features.extractor import Extractor
from worktop.models.features.history import HISTORY, History
from worktop.models.inputs import NS_PER_S
from worktop.models.labels import null_among
from worktop.models.model import Head, Model
from worktop.models.observation import Observation
from worktop.models.results import Recognition
from worktop.models.rig import MOTION, Rig

_BATCH_NS = 5 * NS_PER_S


class Recognizer:
    """Runs a model on a rig's observations."""

    def __init__(self, model: Model, rig: Rig) -> None:
        self._classes, self._utensils, self._prior = model.classes, model.utensils, model.prior
        self._temperature = model.temperature
        self._heads = [(head.needs, head) for head in model.heads_for(rig)]
        self._novelty, null = model.novelty, null_among(model.classes)
        self._decoder = OnlineDecoder(
            model.settings.decision, model.sequence_priors, null, detects_novelty=model.novelty is not None
        )
        self.features = tuple(dict.fromkeys(name for _, head in self._heads for name in head.features))
        self._extractor = Extractor(
            model.settings, self.features, model.streams, model.codebooks, shown=rig.utensils
        )
        self._last: tuple[bytes, Head, Floats] | None = None
        self._latest: Recognition | None = None

    def take_over(self, running: Recognizer) -> None:
        """Take over the meal's history and the held label, where they mean the same to both models.

        Other features forget within a window anyway.
        """
        ours, theirs = (each._extractor.features.get(HISTORY) for each in (self, running))
        if isinstance(ours, History) and isinstance(theirs, History) and self._utensils == running._utensils:
            ours.memory = deepcopy(theirs.memory)
        if self._classes == running._classes:
            self._decoder.take_over(running._decoder)

    def push(self, observation: Observation) -> Iterator[Recognition]:
        """Take in an observation, and recognize those whose look-ahead it completes."""
        return self._recognize_live(self._extractor.push(observation))

    def finish(self) -> Iterator[Recognition]:
        """Recognize the observations that still wait for their look-ahead."""
        return self._recognize_live(self._extractor.finish())

    def run(self, observations: Iterable[Observation]) -> Iterator[Recognition]:
        """Recognize a whole recording as `push` would, but in batches, and leaving out repeats."""
        extractor = self._extractor
        due = (
            (each, {name: extractor.vector(each, [name]) for name in self.features})
            for each in extractor.run(observations)
            if not each.repeated
        )
        for _, batch in groupby(due, lambda pair: (pair[0].time_ns // _BATCH_NS, pair[0].working)):
            together, rows = zip(*batch, strict=True)
            yield from self.recognize(together, partial(_stacked, rows))

    def recognize(
        self, observations: Sequence[Observation], vectors: Callable[[Sequence[str]], Floats]
    ) -> list[Recognition]:
        """Recognize the next observations, at all of which the same kinds of stream work.

        `vectors` gives the named features, with a row for each observation. The daemon passes one at a
        time, and evaluation many, with cached vectors.
        """
        needs, head = next((pair for pair in self._heads if pair[0] <= observations[0].working), (None, None))
        if head is None:
            self._decoder.reset()
            return [
                Recognition(each.time_ns, "unavailable", each.moving, None, None) for each in observations
            ]
        results, X = [], vectors(head.features)
        for each, vector, classified in zip(observations, X, self._classify(head, X), strict=True):
            # What only the camera sees is no reason for a classifier of the utensils to start anything.
            moving = each.moving and (needs != MOTION or bool(each.in_use.any()))
            evidence, trust = None, 1.0
            if self._novelty:
                parts = {b.feature: vector[b.columns] for b in head.classifier.blocks}
                trust = self._novelty.trust(parts)
                if moving and self._decoder.wants_evidence(each.time_ns):
                    evidence = self._novelty.evidence(parts)
            label, posterior = self._decoder.update(each.time_ns, classified, moving, evidence, trust)
            if head.features == (HISTORY,) and self._temperature != 1:  # the label loses if decoded from this
                posterior = normalized(posterior ** (1 / self._temperature))
            results.append(
                Recognition(each.time_ns, each.status, each.moving, self._classes[label], posterior)
            )
        return results

    def _recognize_live(self, due: Iterable[Observation]) -> Iterator[Recognition]:
        for observation in due:
            if not observation.repeated:
                [self._latest] = self.recognize([observation], partial(self._vectors, observation))
                yield self._latest
            elif last := self._latest:
                yield Recognition(observation.time_ns, last.status, last.moving, last.label, last.posterior)

    def _vectors(self, observation: Observation, names: Sequence[str]) -> Floats:
        return self._extractor.vector(observation, names)[None]

    def _classify(self, head: Head, X: Floats) -> Floats:
        key = X.tobytes()
        if self._last is None or self._last[0] != key or self._last[1] is not head:  # a still kitchen repeats
            self._last = key, head, normalized(head.classifier.predict_proba(X) * self._prior)
        return self._last[2]


def _stacked(rows: Sequence[dict[str, Floats]], names: Sequence[str]) -> Floats:
    return np.array([np.concatenate([row[name] for name in names]) for row in rows])
