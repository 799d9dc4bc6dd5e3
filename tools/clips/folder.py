"""Finds clips, and reads their classes from their folders or names."""

import re
from pathlib import Path
from typing import NamedTuple

from worktop.models.errors import WorktopError
from worktop.tools.spelling import usual_spellings

MAX_CLIPS = 20_000

_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}
_NAMES = (
    re.compile(r"a(?P<label>\d+)_s(?P<subject>\d+)_t\d+(_color)?", re.IGNORECASE),  # UTD-MHAD
    re.compile(r"(?P<subject>\d+)_(?P<label>[^_]+)(_\d+)?"),  # JPL-Interaction
)


class Clip(NamedTuple):
    path: Path
    label: str
    subject: str | None
    """Who is in it, or the set that it belongs to, if its name tells."""


def videos_in(folder: Path) -> list[Path]:
    """At any depth. Hidden files, such as the ones that macOS adds, are left out."""
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise WorktopError(f"{folder}: no videos ({', '.join(sorted(_SUFFIXES))}) in this folder")
    if len(found) > MAX_CLIPS:
        raise WorktopError(f"{folder}: {len(found)} videos; the limit is {MAX_CLIPS}")
    return found


def find_clips(folder: Path) -> list[Clip]:
    """From `<class>/*.avi`, `<set>_<class>.avi` or `a<class>_s<subject>_t<trial>.avi`."""
    if not folder.is_dir():
        raise WorktopError(f"{folder}: no such folder")
    paths = videos_in(folder)
    loose = [path for path in paths if path.parent == folder]
    if loose and len(loose) < len(paths):
        raise WorktopError(f"{loose[0]} is in no class's folder, but other clips are; move it into one")
    clips = [_named(path) if loose else Clip(path, path.relative_to(folder).parts[0], None) for path in paths]
    for clip in clips:
        if len(clip.label) > 100 or not clip.label.isprintable():
            raise WorktopError(f"{str(clip.path)!r}: a class's name must be up to 100 printable characters")
    usual = usual_spellings(clip.label for clip in clips)
    return [clip._replace(label=usual[clip.label]) for clip in clips]


def _named(path: Path) -> Clip:
    for pattern in _NAMES:
        if match := pattern.fullmatch(path.stem):
            label = match["label"]
            return Clip(path, str(int(label)) if label.isdecimal() else label, str(int(match["subject"])))
    raise WorktopError(f"{path}: cannot tell its class; name it <set>_<class>, or put it in a class's folder")
