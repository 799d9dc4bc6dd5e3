"""The half of the pipeline that is the model: moments in, posteriors and a steady label out."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from worktop.models.arrays import Floats
from worktop.models.features.extractor import Extractor
from worktop.models.inputs import NS_PER_S
from worktop.models.model import Head, Model
from worktop.models.moment import Moment
from worktop.models.results import Recognition, Status
from worktop.models.rig import Rig
from worktop.models.settings import DecisionSettings


class SteadyLabel:
    """The class that leads the smoothed posterior, held until another leads it by the margin."""

    def __init__(self, settings: DecisionSettings) -> None:
        self._settings = settings
        self._last: tuple[int, Floats, int] | None = None

    def decide(self, time_ns: int, posterior: Floats) -> int:
        last_ns, belief, held = self._last or (time_ns, posterior, int(posterior.argmax()))
        smoothing_ns = self._settings.smoothing_s * NS_PER_S
        belief = posterior + (belief - posterior) * (
            math.exp((last_ns - time_ns) / smoothing_ns) if smoothing_ns else 0
        )
        leader = int(belief.argmax())
        if belief[leader] - belief[held] > self._settings.margin:
            held = leader
        self._last = time_ns, belief, held
        return held

    def reset(self) -> None:
        self._last = None


class Recognizer:
    def __init__(self, model: Model, rig: Rig) -> None:
        self._model = model
        self._sensors = rig.sensors
        self._heads = [(head.needs, head) for head in model.heads_for(rig)]
        self.features = tuple(dict.fromkeys(name for _, head in self._heads for name in head.features))
        self._extractor = Extractor(
            model.settings, self.features, model.utensils, model.codebooks, shown=rig.utensils
        )
        self._label = SteadyLabel(model.settings.decision)
        self._last: tuple[bytes, Head, Floats] | None = None

    def push(self, moment: Moment) -> Iterator[Recognition]:
        return map(self._recognize, self._extractor.push(moment))

    def finish(self) -> Iterator[Recognition]:
        return map(self._recognize, self._extractor.finish())

    def run(self, moments: Iterable[Moment]) -> Iterator[Recognition]:
        return map(self._recognize, self._extractor.run(moments))

    def _recognize(self, moment: Moment) -> Recognition:
        working = moment.working
        head = next((head for needs, head in self._heads if needs in working), None)
        if head is None:
            self._label.reset()
            return Recognition(moment.time_ns, "unavailable", moment.moving, None, None)
        posterior = self._posterior(head, self._extractor.vector(moment, head.features))
        label = self._model.classes[self._label.decide(moment.time_ns, posterior)]
        status: Status = "ok" if working == self._sensors else "degraded"
        return Recognition(moment.time_ns, status, moment.moving, label, posterior)

    def _posterior(self, head: Head, vector: Floats) -> Floats:
        key = vector.tobytes()
        if self._last is None or self._last[0] != key or self._last[1] is not head:  # a still kitchen repeats
            odds = head.classifier.posterior(vector[None])[0] * self._model.prior
            self._last = key, head, np.asarray(odds / odds.sum())
        return self._last[2]
