"""A video file, played as if it were a camera."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from worktop.drivers.absent import Absent
from worktop.drivers.camera.source import Frames
from worktop.drivers.video_file import read_video
from worktop.models.errors import WorktopError
from worktop.models.inputs import NS_PER_S, Frame

_POLL_S = 0.05
_MAX_LAG_NS = NS_PER_S // 10


def looped_frames(path: Path, now_ns: Callable[[], int]) -> Frames:
    """Paced by the file's own times. On a machine too slow for that, it plays slower instead of lagging."""
    due_ns = -(2**62)
    for interval_ns, frame in _with_intervals(path):
        due_ns += interval_ns
        if now_ns() - due_ns > _MAX_LAG_NS:
            due_ns = now_ns()
        while (wait_ns := due_ns - now_ns()) > 0:
            yield None
            time.sleep(min(wait_ns / NS_PER_S, _POLL_S))
        if not path.exists():
            raise Absent(f"{path} does not exist")
        yield replace(frame, time_ns=due_ns)


def _with_intervals(path: Path) -> Iterator[tuple[int, Frame]]:
    """Each frame for ever, with the time since the one before."""
    interval_ns = NS_PER_S // 30
    while True:
        previous = None
        try:
            for frame in read_video(path, threads=1):
                if previous and frame.time_ns > previous.time_ns:
                    interval_ns = frame.time_ns - previous.time_ns
                previous = frame
                yield interval_ns, frame
        except (WorktopError, OSError) as error:
            raise Absent(str(error)) from error
        if previous is None:
            raise Absent(f"{path} has no pictures")
