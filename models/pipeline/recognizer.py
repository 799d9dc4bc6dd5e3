"""The half of the pipeline that is the model: moments in, posteriors and a steady label out."""

import math
from collections.abc import Iterator

from worktop.models.arrays import Floats
from worktop.models.classifiers.classifier import normalized
from worktop.models.features.extractor import Extractor
from worktop.models.inputs import NS_PER_S
from worktop.models.model import Head, Model
from worktop.models.moment import Moment
from worktop.models.results import Recognition, Status
from worktop.models.rig import Rig, Sensors
from worktop.models.settings.learning import DecisionSettings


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


class Decider:
    """All that follows a classifier. `Recognizer` feeds it live, and evaluation from cached vectors."""

    def __init__(self, model: Model, rig: Rig) -> None:
        self.heads = model.heads_for(rig)
        self._needs = [head.needs for head in self.heads]
        self._prior = model.prior
        self._label = SteadyLabel(model.settings.decision)

    def head_for(self, working: Sensors) -> Head | None:
        return next((h for needs, h in zip(self._needs, self.heads, strict=True) if needs in working), None)

    def decide(self, time_ns: int, classified: Floats) -> tuple[int, Floats]:
        """The steady class and the posterior, given that of the classifier for the next moment."""
        posterior = normalized(classified * self._prior)
        return self._label.decide(time_ns, posterior), posterior

    def reset(self) -> None:
        """No head could judge the next moment."""
        self._label.reset()


class Recognizer:
    def __init__(self, model: Model, rig: Rig) -> None:
        self._classes = model.classes
        self._sensors = rig.sensors
        self._decider = Decider(model, rig)
        self.features = tuple(dict.fromkeys(name for head in self._decider.heads for name in head.features))
        self._extractor = Extractor(
            model.settings, self.features, model.utensils, model.codebooks, shown=rig.utensils
        )
        self._last: tuple[bytes, Head, Floats] | None = None

    def push(self, moment: Moment) -> Iterator[Recognition]:
        return map(self._recognize, self._extractor.push(moment))

    def finish(self) -> Iterator[Recognition]:
        return map(self._recognize, self._extractor.finish())

    def _recognize(self, moment: Moment) -> Recognition:
        working = moment.working
        head = self._decider.head_for(working)
        if head is None:
            self._decider.reset()
            return Recognition(moment.time_ns, "unavailable", moment.moving, None, None)
        classified = self._classify(head, self._extractor.vector(moment, head.features))
        label, posterior = self._decider.decide(moment.time_ns, classified)
        status: Status = "ok" if working == self._sensors else "degraded"
        return Recognition(moment.time_ns, status, moment.moving, self._classes[label], posterior)

    def _classify(self, head: Head, vector: Floats) -> Floats:
        key = vector.tobytes()
        if self._last is None or self._last[0] != key or self._last[1] is not head:  # a still kitchen repeats
            self._last = key, head, head.classifier.posterior(vector[None])[0]
        return self._last[2]
