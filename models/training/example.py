"""A labelled recording, as training sees it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from worktop.models.inputs import Input
from worktop.models.labels import Interval
from worktop.models.rig import Rig

Locations = Mapping[str, tuple[float, float] | None]


@dataclass(frozen=True)
class Example:
    name: str
    subject: str
    """Who cooked; the recording's own name if that is not known."""
    rig: Rig
    labels: list[Interval]
    fingerprint: Callable[[], str]
    """A digest of the sensor data, under which work on it is cached."""
    inputs: Callable[[], Iterator[Input]]
    locations: Callable[[], Iterator[tuple[int, Locations]]]
    """Where the utensils truly were, if that is known, in pixels of a frame 640 wide."""
