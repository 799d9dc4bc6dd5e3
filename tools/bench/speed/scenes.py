"""Busy scenes, as the messages that the fusion node would receive."""

import gzip
import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

from worktop.drivers.simulator import BusyScene
from worktop.drivers.video_file import read_video
from worktop.models.arrays import Picture
from worktop.models.inputs import Frame
from worktop.service import messages
from worktop.service.bus.payloads import frame_message
from worktop.tools.simulation import scene_messages

FILMS = ("cup", "box")

Stream = list[messages.SensorMessage]


def busy_scenes(footage: Path, seed: int = 0) -> Iterator[tuple[str, Stream]]:
    """Ten seconds each, at 640×480 and 30 Hz. The films borrow the seven simulated accelerometers."""
    stream = [
        message
        for _, message in scene_messages(BusyScene(seed))
        if isinstance(message, messages.SensorMessage)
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


def copies(utensils: Sequence[str], count: int) -> dict[str, list[str]]:
    """Names for `count` utensils whose sensors repeat these."""
    return {
        name: [name, *(f"{name}-{number}" for number in range(index + len(utensils), count, len(utensils)))]
        for index, name in enumerate(utensils)
    }


def with_copies(stream: Stream, names: dict[str, list[str]]) -> Stream:
    larger: Stream = []
    for message in stream:
        if isinstance(message, messages.Accel):
            larger += [message.model_copy(update={"utensil": name}) for name in names[message.utensil]]
        else:
            larger.append(message)
    return larger


def _pictures(path: Path) -> list[Picture]:
    with tempfile.NamedTemporaryFile(suffix=".mp4") as film:
        film.write(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        film.flush()
        return [frame.picture for frame in read_video(Path(film.name))]
