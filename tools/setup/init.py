"""`worktop init`: a first configuration."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from worktop.drivers.absent import Absent
from worktop.drivers.wax3.port import open_port
from worktop.models.errors import WorktopError
from worktop.service.config import Config, ReceiverConfig
from worktop.service.files import check_output, new_file
from worktop.tools.setup.config_file import edited, filled_in, template
from worktop.tools.setup.naming import find_shaken
from worktop.tools.spelling import usual_spellings


def write_first_config(
    path: Path, *, camera: str | None, port: str, utensils: Sequence[str], timeout_s: float, force: bool
) -> None:
    """At a terminal, asks for what the options leave out. Each of `utensils` is NAME or NAME=ID."""
    check_output(path, force=force)
    asking = sys.stdin.isatty() and not utensils
    if camera is None and asking:
        camera = typer.prompt("Camera: kinect, /dev/video0, a stream's URL or none", default="kinect")
    ids, unknown = _parse(utensils)
    changes: dict[str, dict[str, Any]] = {"utensils": ids, "receiver": {}}
    if port != "auto":
        changes["receiver"]["port"] = port = str(Path(port).absolute())
    has_camera = camera is None or camera.lower() != "none"
    if camera and has_camera:
        changes["camera"] = {"source": _source(camera)}
    text = template(camera=has_camera)
    filled_in(text, changes)  # refuses bad options before anyone shakes anything
    try:
        if asking or unknown:
            rate_hz = _name_by_shaking(
                port, _asked_names(ids) if asking else iter(unknown), ids, timeout_s, asking
            )
            if rate_hz != ReceiverConfig().rate_hz:
                changes["receiver"]["rate_hz"] = rate_hz
    except Absent as absent:
        if not asking:
            raise
        typer.echo(f"No more utensils can be named: {absent}. Add them under [utensils] later.")
    with new_file(path, force=force) as partial:
        partial.write_text(filled_in(text, changes), encoding="utf-8")
    typer.echo(f"Wrote {path}, with {len(ids)} utensil{'s' * (len(ids) != 1)}. Next: worktop doctor")


def _source(camera: str) -> str:
    """A path is made absolute, since the file's own folder is where it would start from."""
    if camera.lower() == "kinect":
        return "kinect"
    return camera if "://" in camera else str(Path(camera).expanduser().absolute())


def _parse(utensils: Sequence[str]) -> tuple[dict[str, int], list[str]]:
    ids: dict[str, int] = {}
    unknown: list[str] = []
    for utensil in utensils:
        name, has_id, device_id = (part.strip() for part in utensil.partition("="))
        _check_name(name, [*ids, *unknown])
        if not has_id:
            unknown.append(name)
        elif device_id.isdecimal():
            ids[name] = int(device_id)
        else:
            raise WorktopError(f"--utensil {utensil!r}: write NAME, or NAME=ID with a whole number")
    return ids, unknown


def _check_name(name: str, taken: Sequence[str]) -> None:
    if usual_spellings([name], taken)[name] in taken:
        raise WorktopError(f"two utensils are called {name!r}")
    try:
        edited("[utensils]", {"utensils": {name: 1}})
    except WorktopError:
        raise WorktopError(f"{name!r} is no name for a utensil; use 1 to 100 printable characters") from None


def _asked_names(ids: dict[str, int]) -> Iterator[str]:
    while name := typer.prompt("Next utensil's name (empty to finish)", "", show_default=False).strip():
        try:
            _check_name(name, list(ids))
        except WorktopError as error:
            typer.echo(str(error))
        else:
            yield name


def _name_by_shaking(
    port: str, names: Iterator[str], ids: dict[str, int], timeout_s: float, asking: bool
) -> float:
    """Adds to `ids`, and gives the rate that the first transmitter is set to."""
    rates_hz = []
    with open_port(Config(receiver=ReceiverConfig(port=port))) as receiver:
        for name in names:
            typer.echo(f"Shake {name} hard, and keep the others still.")
            if packet := find_shaken(receiver, ids, timeout_s, typer.echo):
                ids[name] = packet.device_id
                rates_hz.append(packet.rate_hz)
                typer.echo(f"{name} is device {packet.device_id}, at {packet.rate_hz:g} Hz.")
                continue
            fault = (
                f"no new sensor was shaken for {name} in {timeout_s:g} s. It must be charged, unplugged "
                "from USB, on the receiver's channel, and have a device id of its own"
            )
            if not asking:
                raise WorktopError(fault)
            typer.echo(f"Not added: {fault}.")
    return rates_hz[0] if rates_hz else ReceiverConfig().rate_hz
