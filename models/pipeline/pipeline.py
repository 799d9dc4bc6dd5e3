"""The one pipeline that the daemon, replay, prediction, training and evaluation all run."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from worktop.models.arrays import Floats
from worktop.models.features import describers_for
from worktop.models.inputs import Beat, Frame, Input, Samples, nanoseconds
from worktop.models.model import Model
from worktop.models.moment import Moment
from worktop.models.pipeline.perception import Perception
from worktop.models.pipeline.recognizer import Recognizer
from worktop.models.pipeline.video import Sight
from worktop.models.results import Recognition, Result, Sensing
from worktop.models.rig import Rig
from worktop.models.settings import Settings

_NO_PATHS: Floats = np.empty((0, 0, 2), np.float32)
_AFTER_PERCEPTION = {"profile", "features", "classifier", "decision"}


class Pipeline:
    """Frames, samples and heartbeats go in, in order of arrival; results come out, in order of time.

    A model brings the settings that it was trained with. Raises `WorktopError` if it does not suit the rig.
    """

    def __init__(self, rig: Rig, settings: Settings, model: Model | None = None) -> None:
        self._rig = rig
        self._model = model
        self.settings = model.settings if model else settings
        self._recognizer = Recognizer(model, rig) if model else None
        features = self._recognizer.features if self._recognizer else ()
        describers = describers_for(features)
        self._perception = Perception(rig, self.settings, describers)
        self._perceives = rig, self.settings.model_dump(exclude=_AFTER_PERCEPTION), describers
        self._moments: list[Moment] = []
        """Those that the latest input completed."""

    @property
    def counts(self) -> Counter[str]:
        """Of inputs that were late or unusable."""
        return self._perception.counts

    def push(self, item: Input) -> list[Result]:
        return self._results(self._perception.push(item))

    def finish(self) -> list[Result]:
        """At the end of the input: the results that were waiting for radio packets or for look-ahead."""
        results = self._results(self._perception.finish())
        return [*results, *(self._recognizer.finish() if self._recognizer else ())]

    def succeed(self, running: "Pipeline") -> None:
        """Go on from what `running` knows. While that still runs, feed this one with `shadow`.

        Tracks and utensils' places carry over if the two perceive alike.
        """
        if self._perceives == running._perceives:
            self._perception = running._perception
        if self._recognizer and running._recognizer:
            self._recognizer.succeed(running._recognizer)

    def shadow(self, running: "Pipeline", item: Input) -> list[Recognition]:
        """This pipeline's decisions, given the input that `running` has just been pushed."""
        if self._perception is not running._perception:
            return [result for result in self.push(item) if isinstance(result, Recognition)]
        recognizer = self._recognizer
        return [result for moment in running._moments if recognizer for result in recognizer.push(moment)]

    def warm_up(self) -> None:
        """Compile or load every hot loop now, on a scratch copy, rather than at the cook's first move."""
        scratch = Pipeline(self._rig, self.settings, self._model)
        random = np.random.default_rng(0)
        picture = random.integers(0, 256, (30, 40), np.uint8).repeat(4, axis=0).repeat(4, axis=1)
        for step in range(25):  # long enough for tracklets to end, and for the clocks to be compared
            time_ns = nanoseconds(step / 10)
            scratch.push(Beat(time_ns, receiver=True))
            scratch.push(Frame(time_ns, np.roll(picture, step * step // 3, axis=1)))
            for utensil in self._rig.utensils:
                scratch.push(Samples(utensil, np.array([time_ns]), random.normal(size=(1, 3))))
        scratch.finish()

    def _results(self, joined: Iterable[tuple[Moment, Sight]]) -> list[Result]:
        results: list[Result] = []
        self._moments = []
        for moment, sight in joined:
            self._moments.append(moment)
            results.append(self._sensing(moment, sight))
            if self._recognizer:
                results += self._recognizer.push(moment)
        return results

    def _sensing(self, moment: Moment, sight: Sight) -> Sensing:
        localizer = self._perception.localizer
        paths, similarity = _NO_PATHS, _NO_PATHS.reshape(len(moment.in_use), 0)
        if sight.hypotheses:
            paths = sight.hypotheses.paths.points
            similarity = localizer.similarity() if localizer else np.empty((0, paths.shape[1]), np.float32)
        return Sensing(
            time_ns=moment.time_ns,
            camera=moment.camera,
            receiver=moment.receiver,
            moving=moment.moving,
            in_use=moment.in_use,
            locations_px=moment.references[:, -1] * sight.scale,
            confidence=moment.confidence,
            paths=paths,
            scale=sight.scale,
            similarity=similarity,
            camera_offset_s=localizer.camera_offset_s if localizer else None,
        )
