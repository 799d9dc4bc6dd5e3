"""The MCAP layout of a recording, and a reader for it that trusts no length in the file.

The `mcap` package writes recordings. Its reader allocates whatever size a chunk claims, so it is
not used on files that may come from strangers.
"""

import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import zstandard
from mcap.opcode import Opcode

MAGIC = b"\x89MCAP0\r\n"
ARRIVAL_SHIFT_NS = 2**62
"""MCAP's times are unsigned, and ours are not."""
MAX_CHUNK_BYTES = 80 * 2**20
"""Holds the largest message: a picture and its depth, each at the bus's limit."""
MAX_METADATA_BYTES = 8 * 2**20

_RECORD = struct.Struct("<BQ")
_CHUNK = struct.Struct("<16xQI")
_CHUNK_TIMES = struct.Struct("<QQ")
_MESSAGE = struct.Struct("<6xQ8x")
_LENGTH = struct.Struct("<I")
_FOOTER = _RECORD.pack(Opcode.FOOTER, 20)
_MAX_PARTS = 8

DAMAGE = (ValueError, struct.error, zstandard.ZstdError)
"""What the functions below raise for bytes that are not a recording's."""


def join_parts(parts: Sequence[bytes]) -> bytes:
    """A message's data: each of its parts on the bus, after its length."""
    return b"".join(piece for part in parts for piece in (_LENGTH.pack(len(part)), part))


def _split_parts(data: bytes, position: int, end: int) -> list[bytes]:
    parts: list[bytes] = []
    while position < end and len(parts) < _MAX_PARTS:
        start = position + _LENGTH.size
        position = start + _LENGTH.unpack_from(data, position)[0]
        parts.append(data[start:position])
    if position != end:
        raise ValueError("a record's parts do not add up to its length")
    return parts


def has_footer(file: BinaryIO) -> bool:
    tail_bytes = len(_FOOTER) + 20 + len(MAGIC)
    file.seek(max(0, file.seek(0, os.SEEK_END) - tail_bytes))
    tail = file.read(tail_bytes)
    return tail.startswith(_FOOTER) and tail.endswith(MAGIC)


def records(file: BinaryIO, wanted: Opcode, max_bytes: int) -> Iterator[bytes]:
    """The content of each record of one kind, up to the end of the data or to where it was cut off."""
    complete = has_footer(file)
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if file.read(len(MAGIC)) != MAGIC:
        raise ValueError("it is not an MCAP file")
    while len(prefix := file.read(_RECORD.size)) == _RECORD.size:
        opcode, length = _RECORD.unpack(prefix)
        if opcode == Opcode.DATA_END:
            return
        if opcode == 0 or length > size - file.tell():  # a power cut can leave zeros
            break
        if opcode != wanted:
            file.seek(length, os.SEEK_CUR)
        elif length > max_bytes:
            raise ValueError(f"a record has {length:,} bytes; the limit is {max_bytes:,}")
        else:
            yield file.read(length)
    if complete:
        raise ValueError("a record runs past the end of the file")


def notes(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """The name and JSON text of each of our metadata records."""
    for record in records(file, Opcode.METADATA, MAX_METADATA_BYTES):
        name, entries = _split_parts(record, 0, len(record))
        if name.startswith(b"worktop."):
            _, text = _split_parts(entries, 0, len(entries))
            yield name.removeprefix(b"worktop."), text


def messages(file: BinaryIO) -> Iterator[tuple[int, list[bytes]]]:
    """The arrival time and bus parts of each message."""
    complete = has_footer(file)
    chunks = records(file, Opcode.CHUNK, MAX_CHUNK_BYTES)
    decompressor = zstandard.ZstdDecompressor()
    for chunk in chunks:
        try:
            data = _unpack_chunk(chunk, decompressor)
        except DAMAGE:
            if complete or next(chunks, None) is not None:
                raise
            return  # the last chunk never reached the disk whole
        yield from _messages(data)


def chunk_places(file: BinaryIO) -> Iterator[tuple[int, int, int, int]]:
    """The first and last arrival time, offset and size of each chunk that is there in full."""
    file_size, offset = file.seek(0, os.SEEK_END), len(MAGIC)
    wanted = _RECORD.size + _CHUNK_TIMES.size
    while file.seek(offset) and len(head := file.read(wanted)) == wanted:
        opcode, length = _RECORD.unpack_from(head)
        offset += _RECORD.size
        if opcode in (0, Opcode.DATA_END) or offset + length > file_size:
            return
        start, end = _CHUNK_TIMES.unpack_from(head, _RECORD.size)
        if opcode == Opcode.CHUNK and length <= MAX_CHUNK_BYTES and 0 < start <= end < 2**63:
            yield start - ARRIVAL_SHIFT_NS, end - ARRIVAL_SHIFT_NS, offset, length
        offset += length


def messages_in(chunk: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """Like `messages`, for the bytes at one of `chunk_places`."""
    return _messages(_unpack_chunk(chunk, zstandard.ZstdDecompressor()))


def _messages(data: bytes) -> Iterator[tuple[int, list[bytes]]]:
    position = 0
    while position < len(data):
        opcode, length = _RECORD.unpack_from(data, position)
        start = position + _RECORD.size
        position = start + length
        if opcode == Opcode.MESSAGE:
            (log_time,) = _MESSAGE.unpack_from(data, start)
            yield log_time - ARRIVAL_SHIFT_NS, _split_parts(data, start + _MESSAGE.size, position)


def _unpack_chunk(chunk: bytes, decompressor: zstandard.ZstdDecompressor) -> bytes:
    size, checksum = _CHUNK.unpack_from(chunk)
    if size > MAX_CHUNK_BYTES:
        raise ValueError(f"a chunk unpacks to {size:,} bytes; the limit is {MAX_CHUNK_BYTES:,}")
    if not chunk.startswith(join_parts([b"zstd"]), _CHUNK.size):
        raise ValueError("a chunk is not compressed with zstd")
    packed = memoryview(chunk)[_CHUNK.size + 16 :]
    # `decompress` would believe the size that the zstd frame claims.
    data = decompressor.stream_reader(packed).read(size)
    if zlib.crc32(data) != checksum:
        raise ValueError("a chunk fails its checksum")
    return data
