"""From frames to flow, trajectories and tracklets. Positions are in pixels of a frame 640 wide."""

from collections.abc import Callable

from worktop.models.settings.sensing import TrackingSettings
from worktop.models.tracking.grid import GridTracker
from worktop.models.tracking.klt import KltTracker
from worktop.models.tracking.tracker import Bounds, Tracker

TRACKERS: dict[str, Callable[[TrackingSettings, Bounds], Tracker]] = {"grid": GridTracker, "klt": KltTracker}
