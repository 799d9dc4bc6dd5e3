"""A pipeline with the model that it runs, and the changeover from one to the next."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

import cv2
from threadpoolctl import threadpool_limits

from worktop.models.errors import WorktopError
from worktop.models.inputs import Input, nanoseconds
from worktop.models.model_file import load_model
from worktop.models.pipeline import Pipeline
from worktop.models.results import Recognition
from worktop.models.rig import MAX_FRAME_RATE_HZ, Rig
from worktop.service.config import Config

_MAX_LOOK_AHEAD_RESULTS = 16 * MAX_FRAME_RATE_HZ


@dataclass(frozen=True)
class Recognizer:
    pipeline: Pipeline
    classes: tuple[str, ...]
    window_ns: int


def load_recognizer(rig: Rig, config: Config, model_path: Path | None, profile: str | None) -> Recognizer:
    """A model brings its own settings. `profile` is what the user asked for, if anything."""
    settings = config.settings(profile)
    model = load_model(model_path) if model_path else None
    if model:
        settings = model.settings
        if profile and profile != settings.profile:
            raise WorktopError(
                f"{model_path} was trained with the {settings.profile} profile, not {profile}; "
                "leave out --profile, or train with it"
            )
    try:
        pipeline = Pipeline(rig, settings, model)
    except WorktopError as error:
        raise WorktopError(f"{model_path}: {error}" if model else str(error)) from error
    # More threads gain nothing on so little data, and could change the order of a sum between runs.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    return Recognizer(
        pipeline, tuple(model.classes) if model else (), nanoseconds(settings.features.window_s)
    )


class Understudy:
    """A new recognizer that runs unheard beside the old one until its window is full."""

    def __init__(self, recognizer: Recognizer, running: Recognizer) -> None:
        recognizer.pipeline.succeed(running.pipeline)
        self.recognizer = recognizer
        self._running = running
        self.ready = False
        self.recent: deque[Recognition] = deque(maxlen=_MAX_LOOK_AHEAD_RESULTS)
        """With a shorter look-ahead it is ahead of the old one, and these bridge the difference."""
        self._start_ns: int | None = None

    def push(self, item: Input, published_ns: int) -> None:
        """Call once the old recognizer has had the item. `published_ns` is its latest decision's time."""
        for result in self.recognizer.pipeline.shadow(self._running.pipeline, item):
            if self._start_ns is None:
                self._start_ns = result.time_ns
            self.recent.append(result)
            self.ready = min(result.time_ns, published_ns) - self._start_ns >= self.recognizer.window_ns
