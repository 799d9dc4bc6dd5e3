"""Writes OpenNI2's recording format, so that the real library can be tried without a Kinect."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from worktop.models.inputs import Frame

_INTEGER, _GENERAL, _DATA_BEGINS, _STATE_READY, _DATA, _END, _NODE_ADDED = 3, 6, 8, 9, 10, 11, 13
_DEPTH, _COLOUR = 1, 2
_NODES = {_DEPTH: ("Depth", 2, 100, 2), _COLOUR: ("Image", 3, 200, 3)}
"""Name, kind, pixel format and bytes to a pixel."""


def write_oni(path: Path, frames: Sequence[Frame], *, rate_hz: int = 30) -> None:
    """Frames are blue, green, red and of one size, with times from 0 up. Depth may be missing from any."""
    height, width, _ = frames[0].picture.shape
    last_us = frames[-1].time_ns // 1000
    totals = {_DEPTH: sum(frame.depth_mm is not None for frame in frames), _COLOUR: len(frames)}
    totals = {node: total for node, total in totals.items() if total}
    with path.open("wb") as file:
        file.write(struct.pack("<4sBBHIQI", b"NI10", 1, 0, 1, 0, last_us, _COLOUR))
        for node, total in totals.items():
            file.writelines(_declare(node, total, last_us, (width, height, rate_hz)))
        for node, total in totals.items():
            file.write(_record(_DATA_BEGINS, node, struct.pack("<IQ", total, last_us)))
        written = dict.fromkeys(totals, 0)
        for frame in frames:
            for node, pixels in ((_DEPTH, frame.depth_mm), (_COLOUR, frame.picture[..., ::-1])):
                if pixels is not None:
                    written[node] += 1
                    fields = struct.pack("<QI", frame.time_ns // 1000, written[node])
                    file.write(_record(_DATA, node, fields, np.ascontiguousarray(pixels).tobytes()))
        file.write(_record(_END, 0))


def _declare(node: int, total: int, last_us: int, mode: tuple[int, int, int]) -> Iterator[bytes]:
    name, kind, pixel_format, pixel_bytes = _NODES[node]
    yield _record(
        _NODE_ADDED, node, _text(name) + struct.pack("<I4sIQQQ", kind, b"NONE", total, 0, last_us, 0)
    )
    for record, key, value in (
        (_INTEGER, "xnIsGenerating", struct.pack("<Q", 1)),
        (_INTEGER, "oniRequiredFrameSize", struct.pack("<Q", mode[0] * mode[1] * pixel_bytes)),
        (_GENERAL, "xnMapOutputMode", struct.pack("<III", *mode)),
        (_INTEGER, "oniPixelFormat", struct.pack("<Q", pixel_format)),
        (_GENERAL, "xnCropping", bytes(12)),  # without it, the file opens but plays nothing
    ):
        yield _record(record, node, _text(key) + _sized(value))
    yield _record(_STATE_READY, node)


def _record(kind: int, node: int, fields: bytes = b"", payload: bytes = b"") -> bytes:
    return struct.pack("<4sIIIIQ", b"NIR\0", kind, node, 28 + len(fields), len(payload), 0) + fields + payload


def _sized(value: bytes) -> bytes:
    return struct.pack("<I", len(value)) + value


def _text(text: str) -> bytes:
    return _sized(text.encode() + b"\0")
