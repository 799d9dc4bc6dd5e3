"""Commands that make recordings from other files, and other files from recordings."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worktop.models.errors import WorktopError
from worktop.tools.cli.options import ConfigOption, ForceOption

if TYPE_CHECKING:
    from worktop.service.recordings import Recording

FolderOption = Annotated[Path, typer.Option("--output", "-o", help="The folder to write in.")]


class Labelling(StrEnum):
    TEN = "10"
    SEVENTEEN = "17"
    STAGES = "stages"


def register(app: typer.Typer) -> None:
    importers = typer.Typer(
        help="Make recordings from other files.", no_args_is_help=True, rich_markup_mode=None
    )
    importers.command("files")(files)
    importers.command("50salads")(salads)
    app.add_typer(importers, name="import")
    app.command()(export)


def files(
    output: Annotated[Path, typer.Option("--output", "-o", help="The recording to write.")],
    accel: Annotated[Path | None, typer.Option(help="time_s,device,x,y,z in g, or a waxrec log.")] = None,
    video: Annotated[Path | None, typer.Option(help="A video file.")] = None,
    labels: Annotated[Path | None, typer.Option(help="start_s,end_s,label, or ELAN's export.")] = None,
    subject: Annotated[str | None, typer.Option(help="Who cooked.")] = None,
    video_offset: Annotated[float, typer.Option(help="Seconds to add to the video's times.")] = 0,
    sync: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VIDEO=ACCEL",
            help="One moment on both clocks; two correct drift. `auto` finds them from movement.",
        ),
    ] = None,
    tier: Annotated[str | None, typer.Option(help="Which ELAN tier holds the activities.")] = None,
    config: ConfigOption = None,
    force: ForceOption = False,
) -> None:
    """Join accelerometer samples, a video and labels into one recording."""
    from worktop.service.config import load_config
    from worktop.tools.importers.files import import_files

    recording = import_files(
        output,
        accel=accel,
        video=video,
        labels=labels,
        subject=subject,
        video_offset_s=video_offset,
        sync=sync or (),
        tier=tier,
        config=load_config(config),
        force=force,
    )
    _describe(recording)


def salads(
    folder: Annotated[Path, typer.Argument(help="The unpacked release; subfolders are searched.")],
    output: FolderOption,
    labels: Annotated[Labelling, typer.Option(help="Which classes.")] = Labelling.TEN,
    depth: Annotated[bool, typer.Option("--depth", help="Keep depth too.")] = False,
    config: ConfigOption = None,
    force: ForceOption = False,
) -> None:
    """Make a recording of each salad in the 50 Salads data set."""
    from worktop.service.config import load_config
    from worktop.tools.importers.salads.release import find_salads, has_sensors, import_salad

    kitchen = load_config(config)
    compression = kitchen.recording.model_copy(update={"depth": depth or kitchen.recording.depth})
    failed = []
    for name, found in find_salads(folder).items():
        if not has_sensors(found):
            typer.echo(f"{name}: skipped, as it has neither video nor samples", err=True)
            continue
        try:
            path = output / f"{name}.mcap"
            _describe(import_salad(name, found, path, labels, kitchen, compression, force=force))
        except WorktopError as error:
            typer.echo(f"{name}: {error}", err=True)
            failed.append(name)
    if failed:
        raise WorktopError(f"not imported: {', '.join(failed)}")


def export(
    recording: Path,
    output: FolderOption,
    overlay: Annotated[
        bool, typer.Option("--overlay", help="Write only a video, with tracks, locations and labels drawn.")
    ] = False,
    config: ConfigOption = None,
    force: ForceOption = False,
) -> None:
    """Write a recording's video, samples and labels as MP4 and CSV files."""
    from worktop.service.config import load_config
    from worktop.service.recordings import Recording
    from worktop.tools.export import files

    source = Recording(recording)
    done = files.export(source, output, overlay=load_config(config) if overlay else None, force=force)
    _warn_of_losses(source)
    for path in done.paths.values():
        typer.echo(path)
    if not overlay:
        options = {kind: str(path) for kind, path in done.paths.items()}
        options["video-offset"] = files.seconds(done.video_offset_ns) if done.video_offset_ns else ""
        options["subject"] = source.subject or ""
        words = (f"--{option} {shlex.quote(value)}" for option, value in options.items() if value)
        typer.echo(f"To import them again: worktop import files {' '.join(words)} -o NEW.mcap", err=True)


def _describe(recording: "Recording") -> None:
    rig = recording.rig
    parts = ["video" if rig.camera else "no video", f"{len(recording.header.labels)} labels"]
    if rig.utensils:
        rate = f" at {rig.sample_rate_hz:g} Hz" if rig.sample_rate_hz else ""
        parts.append(", ".join(rig.utensils) + rate)
    typer.echo(f"{recording.path}: {'; '.join(parts)}")
    _warn_of_losses(recording)


def _warn_of_losses(recording: "Recording") -> None:
    if not recording.complete:
        typer.echo(f"{recording.path} was cut off, and is read up to the cut", err=True)
    for topic, count in recording.losses.items():
        typer.echo(f"{recording.path} lacks {count} {topic!r} messages that could not be kept", err=True)
