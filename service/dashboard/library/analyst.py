"""Runs one analysis at a time, only while a browser waits for it, and remembers the last few."""

import asyncio
import sys
import threading
from asyncio.subprocess import PIPE
from collections.abc import AsyncGenerator
from contextlib import suppress

from worktop.service.dashboard.library import analysis

_REMEMBERED = 4
_MAX_LINE_BYTES = 16 * 2**20
_TURN_S = 0.3
_DONE = b'{"done":true}\n'


class Analyst:
    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._busy = asyncio.Lock()
        self._finished: dict[tuple[object, ...], bytes] = {}

    async def findings(self, task: analysis.Task) -> AsyncGenerator[bytes]:
        files = (path for path in (task.recording, task.config.model) if path and path.exists())
        key = (task.recording, task.duration_s, *(path.stat().st_ctime_ns for path in files))
        if key in self._finished:
            yield self._finished[key]
            return
        async with self._busy:
            command = (sys.executable, "-P", "-m", analysis.__name__)
            worker = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, limit=_MAX_LINE_BYTES
            )
            assert worker.stdin and worker.stdout
            lines: list[bytes] = []
            try:
                # Only what the file states, since the rest must not override a recording's own geometry.
                worker.stdin.write(task.model_dump_json(exclude_unset=True).encode())
                worker.stdin.close()
                while not worker.stdout.at_eof() and not self._stopping.is_set():
                    with suppress(TimeoutError):
                        if line := await asyncio.wait_for(worker.stdout.readline(), _TURN_S):
                            lines.append(line)
                            yield line
            finally:
                with suppress(ProcessLookupError):
                    worker.kill()
        if lines[-1:] == [_DONE]:
            self._finished[key] = b"".join(lines)
            if len(self._finished) > _REMEMBERED:
                del self._finished[next(iter(self._finished))]
