"""Writing a recording, so that a cut at any byte loses little."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from mcap.writer import Writer
from pydantic import ValidationError

from worktop.models.errors import WorktopError, explain
from worktop.models.inputs import NS_PER_S
from worktop.models.labels import Interval
from worktop.models.rig import Rig
from worktop.service.bus import wire
from worktop.service.config import Compression
from worktop.service.files import new_file
from worktop.service.messages import Frame, Message
from worktop.service.recordings import container
from worktop.service.recordings.compression import FrameCompressor
from worktop.service.recordings.header import Header, Made
from worktop.service.recordings.reader import Recording

CHUNK_NS = NS_PER_S
"""Only whole chunks can be read, so none spans longer than this."""

_BLANK_ID = "0" * 32


class RecordingWriter:
    """Appends messages to an open file."""

    def __init__(self, file: BinaryIO, header: Header, compression: Compression) -> None:
        self.losses: Counter[str] = Counter()
        """Messages that are missing, by topic. The caller adds those that it dropped."""
        self._noted_losses: Counter[str] = Counter()
        self._compressor = FrameCompressor(compression)
        self._channels: dict[str, int] = {}
        self._chunk_start_ns: int | None = None
        self._mcap = Writer(file)
        self._mcap.start(library="worktop")
        self._note("header", header.model_dump_json())

    def write(self, arrival_ns: int, message: Message) -> bytes:
        """Returns the data that was stored."""
        stored = self._compressor.compress(message) if isinstance(message, Frame) else message
        if stored is None:
            self.losses[message.topic] += 1
            return b""
        parts = wire.encode(stored)
        if max(map(len, parts)) > wire.MAX_PART_BYTES:
            raise wire.Malformed(f"a frame may take at most {wire.MAX_PART_BYTES:,} bytes")
        if self._chunk_start_ns is not None and abs(arrival_ns - self._chunk_start_ns) >= CHUNK_NS:
            self.flush()
        if self._chunk_start_ns is None:
            self._chunk_start_ns = arrival_ns
        if message.topic not in self._channels:
            self._channels[message.topic] = self._mcap.register_channel(message.topic, "worktop", 0)
        data = container.join_parts(parts)
        log_time = arrival_ns + container.ARRIVAL_SHIFT_NS
        self._mcap.add_message(self._channels[message.topic], log_time, data, log_time)
        return data

    def flush(self) -> None:
        """Hand everything so far to the operating system."""
        if self.losses != self._noted_losses:
            self._noted_losses = self.losses.copy()
            self._note("losses", json.dumps(self.losses))
        self._mcap.flush()  # type: ignore[no-untyped-call]
        self._chunk_start_ns = None

    def finish(self) -> None:
        self.flush()
        self._mcap.finish()  # type: ignore[no-untyped-call]

    def _note(self, name: str, text: str) -> None:
        if len(text.encode()) > container.MAX_METADATA_BYTES - 100:
            raise wire.Malformed(f"labels may take at most {container.MAX_METADATA_BYTES:,} bytes")
        self._mcap.add_metadata(f"worktop.{name}", {"json": text})


def write_recording(
    path: Path,
    rig: Rig,
    messages: Iterable[tuple[int, Message]],
    *,
    labels: Iterable[Interval] = (),
    subject: str | None = None,
    made: Made = "imported",
    force: bool = False,
    compression: Compression | None = None,
) -> Recording:
    """Write `(arrival_ns, message)` pairs to an owner-only file, which appears only once it is whole."""
    try:
        header = Header(id=_BLANK_ID, rig=rig, subject=subject, made=made, labels=tuple(labels))
    except ValidationError as error:
        raise WorktopError(f"{path}: {explain(error)}") from error
    content = hashlib.sha256(header.model_dump_json().encode())
    with new_file(path, force=force) as partial, partial.open("r+b") as file:
        try:
            writer = RecordingWriter(file, header, compression or Compression())
            for arrival_ns, message in messages:
                content.update(b"%d" % arrival_ns)
                content.update(writer.write(arrival_ns, message))
        except wire.Malformed as error:
            raise WorktopError(f"{path}: {error}") from error
        writer.finish()
        file.seek(0)  # no checksum covers the header, so its id can be filled in last
        file.seek(file.read(1024).index(_BLANK_ID.encode()))
        file.write(content.hexdigest()[: len(_BLANK_ID)].encode())
    return Recording(path)
