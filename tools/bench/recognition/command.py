"""The command, which runs the parts in a scratch folder with an empty cache."""

import importlib
import tempfile
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from worktop.models.errors import WorktopError


class Part(StrEnum):
    """Each is a module here, whose `report(study)` gives Markdown."""

    ablation = "ablation"
    robustness = "robustness"
    adaptation = "adaptation"
    delay = "delay"
    mounting = "mounting"


def recognition(
    data: Annotated[Path, typer.Option(help="The folder that holds 50salads/ and utd-mhad/.")] = Path("data"),
    parts: Annotated[
        list[Part] | None, typer.Option("--part", help="Run only these; by default all.")
    ] = None,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="A folder for the tables and plot; older ones are replaced."),
    ] = Path("bench-recognition"),
    jobs: Annotated[int, typer.Option(min=0, help="Processes to use; 0 is one for each core.")] = 0,
) -> None:
    """Score the default recognizer on real salads and gestures: as they were, and with things amiss."""
    from worktop.tools.bench.recognition.study import Study
    from worktop.tools.learning.workshop import users_workshop

    parts = parts or list(Part)
    for part in parts:
        if not (folder := data / ("utd-mhad/accel" if part == Part.mounting else "50salads/5hz")).is_dir():
            raise WorktopError(f"{folder}: no such folder; give --data, or another --part")
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="worktop-bench-") as scratch, users_workshop(jobs) as workshop:
        study = Study(data.absolute(), Path(scratch), output, replace(workshop, cache=Path(scratch, "cache")))
        for part in parts:
            report = importlib.import_module(f"{__package__}.{part}").report(study)
            (output / f"{part}.md").write_text(report, encoding="utf-8")
            print(report, flush=True)
