"""Runs one analysis at a time, only while a browser waits for it, and remembers the last few."""

import asyncio
import os
import select
import sys
import threading
from collections.abc import AsyncGenerator
from subprocess import PIPE, Popen

from worktop.service.dashboard.library import analysis

_REMEMBERED = 4
_PIECE_BYTES = 2**16
_TURN_S = 0.05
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
        found = b""
        async with self._busy:
            with Popen([sys.executable, "-P", "-m", analysis.__name__], stdin=PIPE, stdout=PIPE) as worker:
                assert worker.stdin and worker.stdout
                try:
                    # Only what the file states, since the rest must not override a recording's own geometry.
                    worker.stdin.write(task.model_dump_json(exclude_unset=True).encode())
                    worker.stdin.close()
                    while not self._stopping.is_set():
                        if not select.select([worker.stdout], [], [], 0)[0]:
                            await asyncio.sleep(_TURN_S)
                        elif piece := os.read(worker.stdout.fileno(), _PIECE_BYTES):
                            found += piece
                            yield piece
                        else:
                            break
                finally:
                    worker.kill()
        if found.endswith(_DONE):
            self._finished[key] = found
            if len(self._finished) > _REMEMBERED:
                del self._finished[next(iter(self._finished))]
