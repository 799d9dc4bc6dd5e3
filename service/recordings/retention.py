"""Decides which files the recorder may delete, and deletes the oldest of them."""

import hashlib
import shutil
from collections import Counter
from pathlib import Path

from worktop.models.errors import WorktopError
from worktop.service.config import RecordingConfig
from worktop.service.recordings.reader import Recording

GB = 10**9


def segment_mark(path: Path) -> str:
    """Goes in a segment's header. Once the file is renamed, moved or copied, it no longer matches."""
    return hashlib.sha256(bytes(path.parent.resolve() / path.name)).hexdigest()[:32]


def missing_bytes(folder: Path, config: RecordingConfig) -> float:
    """How far the disk is below the free-space floor."""
    return config.min_free_gb * GB - shutil.disk_usage(folder).free


class Retention:
    def __init__(self, config: RecordingConfig) -> None:
        self.deleted = 0
        self._config = config
        self._listed_for: Path | None = None
        self._closed_bytes = 0

    def make_room(self, open_segment: Path | None, open_bytes: int) -> None:
        """Cheap unless a segment has just been opened or a limit is passed."""
        if open_segment and open_segment == self._listed_for and not self._is_over(open_bytes):
            return
        segments = self._deletable(open_segment)
        self._listed_for = open_segment
        self._closed_bytes = sum(size for _, _, size in segments)
        for _, path, size in segments:
            if not self._is_over(open_bytes):
                break
            path.unlink(missing_ok=True)
            self._closed_bytes -= size
            self.deleted += 1

    def _is_over(self, open_bytes: int) -> bool:
        too_many = self._closed_bytes + open_bytes > self._config.keep_gb * GB
        return too_many or missing_bytes(self._config.directory, self._config) > 0

    def _deletable(self, open_segment: Path | None) -> list[tuple[int, Path, int]]:
        """Time, path and size, oldest first. Any other file named after a segment counts as its labels."""
        paths = list(self._config.directory.iterdir())
        namesakes = Counter(_base_name(path) for path in paths)
        segments = []
        for path in paths:
            if path != open_segment and namesakes[_base_name(path)] == 1 and _is_own_segment(path):
                status = path.stat()
                segments.append((status.st_mtime_ns, path, status.st_size))
        return sorted(segments)


def _base_name(path: Path) -> str:
    return path.name.partition(".")[0].casefold()


def _is_own_segment(path: Path) -> bool:
    if path.suffix != ".mcap" or path.is_symlink() or not path.is_file():
        return False
    try:
        header = Recording(path).header
    except WorktopError:
        return False
    return header.segment == segment_mark(path) and not header.labels
