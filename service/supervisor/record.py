"""One recording, made on request in the foreground."""

import math
import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from uuid import uuid4

from pydantic import JsonValue

from worktop.models.errors import WorktopError
from worktop.service.supervisor.daemon import Daemon
from worktop.service.supervisor.foreground import caught
from worktop.service.supervisor.logs import log
from worktop.service.supervisor.supervisor import RECORDER, TICK_S, Supervisor

Start = Callable[[dict[str, JsonValue]], AbstractContextManager[Daemon | Supervisor]]
"""Starts a recorder with these arguments."""


def record_file(
    start: Start,
    output: Path,
    seconds: float | None,
    subject: str | None,
    has_source: Callable[[], bool] = lambda: True,
) -> int:
    """Until a signal, or for `seconds` from the first message. Returns how many messages were lost.

    An existing `output` is replaced only at the end, so that a failed try costs nothing.
    """
    path = output.with_stem(f"{output.stem}-{uuid4().hex[:6]}") if output.exists() else output
    arguments: dict[str, JsonValue] = {"output": str(path.absolute()), "subject": subject}
    end_s = None
    with caught(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals, start(arguments) as session:
        while not (session.wait(TICK_S) or signals or (end_s and time.monotonic() > end_s)):
            if not has_source():
                raise WorktopError(f"the daemon stopped; what was recorded until then is in {path}")
            if end_s is None and path.exists():
                end_s = time.monotonic() + (seconds or math.inf)
                log.info("recording; Ctrl-C ends it")
            elif end_s is None and (trouble := session.status().processes[RECORDER].detail):
                raise WorktopError(trouble)
    if not path.exists():
        raise WorktopError("stopped before anything was recorded")
    path.replace(output)
    return session.status().processes[RECORDER].dropped
