"""Commands that make recordings from other files, and other files from recordings."""

from pathlib import Path
from typing import Annotated

import typer

from worktop.tools.cli.options import ConfigOption, ForceOption


def register(app: typer.Typer) -> None:
    importers = typer.Typer(help="Make recordings from other files.", no_args_is_help=True)
    importers.command("files")(files)
    app.add_typer(importers, name="import")


def files(
    output: Annotated[Path, typer.Option("--output", "-o", help="The recording to write.")],
    accel: Annotated[Path | None, typer.Option(help="time_s,device,x,y,z in g.")] = None,
    video: Annotated[Path | None, typer.Option(help="A video file.")] = None,
    labels: Annotated[Path | None, typer.Option(help="start_s,end_s,label.")] = None,
    subject: Annotated[str | None, typer.Option(help="Who cooked.")] = None,
    video_offset: Annotated[float, typer.Option(help="Seconds to add to the video's times.")] = 0,
    config: ConfigOption = None,
    force: ForceOption = False,
) -> None:
    """Join accelerometer samples, a video and labels into one recording."""
    from worktop.service.config import load_config
    from worktop.tools.importers.files import import_files

    import_files(
        output,
        accel=accel,
        video=video,
        labels=labels,
        subject=subject,
        video_offset_s=video_offset,
        config=load_config(config),
        force=force,
    )
