"""A daemon's state, and the socket on which `worktop status` asks for it."""

import contextlib
import socket
from pathlib import Path
from typing import Literal

from worktop.models.errors import WorktopError
from worktop.service.messages import Health, Origin, Record
from worktop.service.supervisor.runtime import searched_roots

ProcessState = Literal["starting", "waiting", "running", "restarting", "paused", "stopped"]

_SOCKET_NAME = "status"
_ANSWER_TIMEOUT_S = 5


class ProcessStatus(Record):
    state: ProcessState
    pid: int | None
    detail: str
    restarts: int
    last_error: str | None
    last_lines: list[str]
    """What the process had last printed at the time of `last_error`."""
    counts: dict[str, int]
    """Totals since the daemon started."""
    rates_hz: dict[str, float]
    dropped: int
    memory_bytes: int


class DaemonStatus(Record):
    version: Literal[1] = 1
    name: str
    origin: Origin
    pid: int
    time_ns: int
    uptime_s: float
    ready: bool
    """Whether start-up is over."""
    processes: dict[str, ProcessStatus]
    health: Health | None
    """None while fusion is not running."""


def listen(directory: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(directory / _SOCKET_NAME))
    listener.listen()
    listener.setblocking(False)
    return listener


def answer(listener: socket.socket, status: DaemonStatus) -> None:
    """Never waits for the caller: a status fits the socket's buffer."""
    with contextlib.suppress(OSError), listener.accept()[0] as caller:
        caller.send(status.model_dump_json().encode(), socket.MSG_DONTWAIT)


def ask(directory: Path) -> DaemonStatus | None:
    """None if no daemon is running there."""
    with socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(_ANSWER_TIMEOUT_S)
        try:
            caller.connect(str(directory / _SOCKET_NAME))
            with caller.makefile("rb") as stream:
                reply = stream.read()
        except (FileNotFoundError, NotADirectoryError, ConnectionError):
            return None
        except (TimeoutError, BlockingIOError):
            raise WorktopError(f"the daemon in {directory} does not answer; it may be frozen") from None
    return DaemonStatus.model_validate_json(reply) if reply else None


def running_daemons(name: str | None = None) -> dict[Path, DaemonStatus]:
    """By runtime directory; only the named kitchen's, if a name is given."""
    found: dict[Path, DaemonStatus] = {}
    for root in filter(Path.is_dir, searched_roots()):
        try:
            for directory in [root / name] if name else sorted(root.iterdir()):
                if status := ask(directory):
                    found[directory] = status
        except PermissionError:
            if not found:
                raise WorktopError(f"the Worktop service in {root} is another user's; use sudo") from None
    return found
