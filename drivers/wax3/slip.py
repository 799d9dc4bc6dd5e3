"""SLIP framing (RFC 1055)."""

import re

END = b"\xc0"
MAX_FRAME_BYTES = 512
"""Twice what the radio's largest payload takes with every byte escaped."""

_ESCAPE = re.compile(rb"\xdb(.?)", re.DOTALL)
_ESCAPED = {b"\xdc": END, b"\xdd": b"\xdb"}


def frame(payload: bytes) -> bytes:
    return END + payload.replace(b"\xdb", b"\xdb\xdd").replace(END, b"\xdb\xdc") + END


class Deframer:
    """Finds frames in bytes, however they are split. One that is too long is cut to the limit."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[bytes]:
        *frames, self._unfinished = (run[:MAX_FRAME_BYTES] for run in (self._unfinished + data).split(END))
        return [_ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), run) for run in frames if run]
