"""Busy scenes, as the messages that the fusion node would receive."""

import gzip
import tempfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from worktop.drivers.simulator import BusyScene
from worktop.drivers.video_file import read_video
from worktop.models.arrays import Picture
from worktop.models.inputs import Frame
from worktop.service import messages
from worktop.service.bus.payloads import frame_message
from worktop.tools.simulation import scene_messages

FOOTAGE = Path("/usr/share/doc/opencv-doc/opencv4/html")
"""Where Debian's opencv-doc keeps two films of hands moving objects."""
FILMS = ("cup", "box")

Stream = list[messages.Message]


def busy_scenes(footage: Path, seed: int = 0) -> Iterator[tuple[str, Stream]]:
    """Ten seconds each, at 640×480 and 30 Hz. The films borrow the seven simulated accelerometers."""
    stream = [
        message for _, message in scene_messages(BusyScene(seed)) if not isinstance(message, messages.Truth)
    ]
    yield "simulated", stream
    for name in FILMS:
        for path in sorted(footage.glob(f"{name}.mp4*"))[:1]:
            pictures = cycle(_pictures(path))
            yield (
                name,
                [
                    frame_message(Frame(m.time_ns, next(pictures))) if isinstance(m, messages.Frame) else m
                    for m in stream
                ],
            )


def with_utensils(stream: Stream, count: int) -> tuple[tuple[str, ...], Stream]:
    """The same scene with `count` awake utensils, whose sensors repeat the seven."""
    seven = sorted({message.utensil for message in stream if isinstance(message, messages.Accel)})
    copies = {
        name: [name] + [f"{name}-{n}" for n in range(index + 7, count, 7)] for index, name in enumerate(seven)
    }
    larger: Stream = []
    for message in stream:
        if isinstance(message, messages.Accel):
            larger += [message.model_copy(update={"utensil": name}) for name in copies[message.utensil]]
        else:
            larger.append(message)
    return tuple(sorted(name for names in copies.values() for name in names)), larger


def _pictures(path: Path) -> list[Picture]:
    with tempfile.NamedTemporaryFile(suffix=".mp4") as film:
        film.write(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        film.flush()
        return [frame.picture for frame in read_video(Path(film.name))]
