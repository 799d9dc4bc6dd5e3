"""The one pipeline that the daemon, replay, prediction, training and evaluation all run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from worktop.models.arrays import Floats
from worktop.models.features import describers_for, feature_type
from worktop.models.inputs import Beat, Frame, Input, PictureForm, Samples, nanoseconds
from worktop.models.model import Model
from worktop.models.observation import Observation
from worktop.models.pipeline.perception import FrameResult, Perceived, Perception
from worktop.models.pipeline.recognizer import Recognizer
from worktop.models.results import PipelineResult, Recognition, Sensing
from worktop.models.rig import Rig
from worktop.models.settings import Settings
from worktop.models.tracking.scene import SCENE, SceneDescriber, SceneMonitor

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
        self.classes = model.classes if model else ()
        self._recognizer = Recognizer(model, rig) if model else None
        features = self._recognizer.features if self._recognizer else ()
        describers = {**describers_for(features), SCENE: SceneDescriber}
        self._scene = SceneMonitor(model.codebooks.get(SCENE, ()) if model else ())
        self.picture = PictureForm(
            colour=any(feature_type(name).picture.colour for name in features),
            depth=self.settings.localization.depth == "measured"
            or any(feature_type(name).picture.depth for name in features),
        )
        """What frames must hold for this pipeline."""
        self._perception = Perception(rig, self.settings, describers)
        self._perceives = rig, self.settings.model_dump(exclude=_AFTER_PERCEPTION), describers
        self._observations: list[Observation] = []
        """Those that the latest input completed."""
        self._sensed: Sensing | None = None

    @property
    def counts(self) -> Counter[str]:
        """Totals of inputs that were late or unusable, by cause."""
        return self._perception.synchronizer.counts

    def push(self, item: Input) -> list[PipelineResult]:
        """The results that this input completes."""
        return self._results(self._perception.push(item))

    def finish(self) -> list[PipelineResult]:
        """The results that were waiting for radio packets or for look-ahead, at the end of the input."""
        results = self._results(self._perception.finish())
        return [*results, *(self._recognizer.finish() if self._recognizer else ())]

    def recognize_all(self, inputs: Iterable[Input]) -> Iterator[Recognition]:
        """The decisions alone, for a whole recording. It is quicker than `push`, but lags by seconds."""
        if self._recognizer:
            yield from self._recognizer.run(observation for observation, _ in self._perception.run(inputs))

    def take_over(self, running: Pipeline) -> None:
        """Go on from what `running` knows. While that still runs, feed this one with `shadow`.

        Tracks and utensils' places carry over if the two perceive alike.
        """
        if self._perceives == running._perceives:
            self._perception = running._perception
        if self._recognizer and running._recognizer:
            self._recognizer.take_over(running._recognizer)

    def shadow(self, running: Pipeline, item: Input) -> list[Recognition]:
        """This pipeline's decisions, given the input that `running` has just been pushed."""
        if self._perception is not running._perception:
            return [result for result in self.push(item) if isinstance(result, Recognition)]
        recognizer = self._recognizer
        return [
            result
            for observation in running._observations
            if recognizer
            for result in recognizer.push(observation)
        ]

    def warm_up(self) -> None:
        """Compile or load every hot loop now, on a scratch copy, rather than at the cook's first move."""
        scratch = Pipeline(self._rig, self.settings, self._model)
        random = np.random.default_rng(0)
        picture = random.integers(0, 256, (30, 40), np.uint8).repeat(4, axis=0).repeat(4, axis=1)
        for step in range(25):  # long enough for tracklets to end, and for the clocks to be compared
            time_ns = nanoseconds(step / 10)
            scratch.push(Beat(time_ns))
            scratch.push(Frame(time_ns, np.roll(picture, step * step // 3, axis=1)))
            for utensil in self._rig.utensils:
                scratch.push(Samples(utensil, np.array([time_ns]), random.normal(size=(1, 3))))
        scratch.finish()

    def _results(self, joined: Iterable[Perceived]) -> list[PipelineResult]:
        results: list[PipelineResult] = []
        self._observations = []
        for observation, frame in joined:
            self._observations.append(observation)
            for scene in observation.descriptors.get(SCENE, ()):
                self._scene.update(observation.time_ns, scene)
            if self._sensed and observation.repeated:
                self._sensed = replace(self._sensed, time_ns=observation.time_ns, changes=())
            else:
                self._sensed = self._sensing(observation, frame)
            results.append(self._sensed)
            if self._recognizer:
                results += self._recognizer.push(observation)
        return results

    def _sensing(self, observation: Observation, frame: FrameResult) -> Sensing:
        localizer, synchronizer = self._perception.localizer, self._perception.synchronizer
        paths, similarity = _NO_PATHS, _NO_PATHS.reshape(len(observation.in_use), 0)
        if frame.hypotheses:
            paths = frame.hypotheses.paths.points
            similarity = localizer.similarity() if localizer else np.empty((0, paths.shape[1]), np.float32)
        return Sensing(
            time_ns=observation.time_ns,
            status=observation.status,
            states=observation.states,
            last_heard_ns=synchronizer.monitor.last_heard_ns,
            batteries=synchronizer.monitor.batteries,
            rates_hz=synchronizer.monitor.rates_hz,
            values=self._perception.values,
            changes=observation.changes,
            moving=observation.moving,
            in_use=observation.in_use,
            locations_px=observation.references[:, -1] * frame.scale,
            confidence=observation.confidence,
            paths=paths,
            scale=frame.scale,
            similarity=similarity,
            camera_offset_s=synchronizer.camera_offset_s,
            camera_turned=self._scene.turned,
            sees_work=frame.sees_work,
        )
