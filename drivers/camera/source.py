"""What `camera.source` names."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from worktop.models.errors import WorktopError
from worktop.models.inputs import Frame
from worktop.service.config import Config

Frames = Generator[Frame | None, None, None]
"""Frames stamped on the host's clock, and None several times a second while there is none."""


@dataclass(frozen=True)
class Source:
    kind: Literal["kinect", "oni", "webcam", "stream", "video"]
    address: str

    @property
    def path(self) -> Path:
        return Path(self.address)

    @property
    def uses_openni(self) -> bool:
        return self.kind in ("kinect", "oni")

    def __str__(self) -> str:
        """Safe to log. A URL can hold a password anywhere after its scheme."""
        if self.kind == "stream":
            return f"the {self.address.partition('://')[0]} stream"
        return "the Kinect" if self.kind == "kinect" else self.address

    __repr__ = __str__


def source_of(config: Config) -> Source:
    if config.camera is None:
        raise WorktopError("the configuration has no [camera] table")
    address = config.camera.source
    if address == "kinect":
        return Source("kinect", "kinect")
    if "://" in address:
        return Source("stream", address)
    path = config.folder / Path(address).expanduser()
    if path.suffix.lower() == ".oni":
        return Source("oni", str(path))
    is_webcam = path.is_char_device() or address.startswith(("/dev/video", "/dev/v4l/"))
    return Source("webcam" if is_webcam else "video", str(path))
