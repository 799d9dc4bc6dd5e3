"""`run`, `record` and `status`."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worktop.models.errors import WorktopError
from worktop.tools.cli.options import ConfigOption, ForceOption, JsonOption, ModelOption

if TYPE_CHECKING:
    from worktop.service.config import Config
    from worktop.service.supervisor.status import DaemonStatus


def register(app: typer.Typer) -> None:
    for command in (run, record, status):
        app.command()(command)


def run(config: ConfigOption = None, model: ModelOption = None) -> None:
    """Run the daemon for the kitchen in ./worktop.toml, until it is stopped."""
    from worktop.service.supervisor.foreground import serve
    from worktop.service.supervisor.logs import log_to_stderr

    kitchen = _kitchen_with_sensors(config)
    log_to_stderr()
    serve(kitchen.model_copy(update={"model": model.absolute()}) if model else kitchen)


def record(
    output: Annotated[Path, typer.Option("--output", "-o", help="The recording to write (.mcap).")],
    config: ConfigOption = None,
    seconds: Annotated[float | None, typer.Option(min=0.1, help="Stop after this long.")] = None,
    subject: Annotated[str | None, typer.Option(help="Who is cooking.")] = None,
    force: ForceOption = False,
) -> None:
    """Record the sensors into one file until Ctrl-C, beside a running daemon or without one."""
    from worktop.service.files import check_output
    from worktop.service.supervisor.daemon import Daemon, attached_recorder
    from worktop.service.supervisor.foreground import TURN_S, caught
    from worktop.service.supervisor.logs import log_to_stderr
    from worktop.service.supervisor.status import ask

    check_output(output, force=force)
    arguments = {"output": str(output.absolute()), "seconds": seconds, "subject": subject, "force": force}
    directory, running = _find_daemon(config) or (None, None)
    if directory:
        session = attached_recorder(directory, arguments)
    else:  # recording comes before training, so the model that the file names may not exist yet
        session = Daemon(
            _kitchen_with_sensors(config).model_copy(update={"model": None}), arguments=arguments
        )
    log_to_stderr()
    with caught(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals, session as recording:
        while not recording.wait(TURN_S) and not signals:
            if directory and running and ((now := ask(directory)) is None or now.pid != running.pid):
                raise WorktopError(f"the daemon stopped, so {output} ends here")
    if not output.exists():
        raise WorktopError("stopped before anything was recorded")
    typer.echo(f"Recorded {output} ({output.stat().st_size / 1e6:.1f} MB)")


def status(config: ConfigOption = None, json: JsonOption = False) -> None:
    """Show a running daemon's processes, sensors, rates, drops and last errors."""
    from worktop.service.supervisor.summary import summarize

    found = _find_daemon(config)
    if found is None:
        raise WorktopError("no daemon is running for this kitchen; `worktop run` starts one")
    typer.echo(found[1].model_dump_json() if json else summarize(found[1]))


def _kitchen_with_sensors(path: Path | None) -> "Config":
    from worktop.service.config import DEFAULT_PATH, load_config

    config = load_config(path or DEFAULT_PATH)
    if not config.camera and not config.utensils:
        raise WorktopError(f"{path or DEFAULT_PATH}: no sensor is configured; add [camera] or [utensils]")
    return config


def _find_daemon(path: Path | None) -> "tuple[Path, DaemonStatus] | None":
    """The configured kitchen's daemon; with no configuration at hand, the only one that is running."""
    from worktop.service.config import DEFAULT_PATH, load_config
    from worktop.service.supervisor.status import running_daemons

    name = load_config(path or DEFAULT_PATH).name if path or DEFAULT_PATH.exists() else None
    daemons = running_daemons(name)
    if name is None and len(daemons) > 1:
        names = ", ".join(daemon.name for daemon in daemons.values())
        raise WorktopError(f"several daemons are running ({names}); choose one with --config")
    return next(iter(daemons.items()), None)
