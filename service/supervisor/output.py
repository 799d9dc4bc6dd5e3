"""What a process prints: relayed to the log, with its last lines kept for `status`."""

import logging
import os
from collections import deque

from worktop.service.supervisor.logs import Ration, printable

KEPT_LINES = 24
MAX_LINE_BYTES = 1200


class Output:
    """One pipe serves every start of the process, so restarts cost no descriptors."""

    def __init__(self, name: str) -> None:
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)
        self.lines: deque[str] = deque(maxlen=KEPT_LINES)
        self._unfinished = b""
        self._log = Ration(name, repeats=False)

    def read(self, *, to_end: bool = False) -> None:
        try:
            arrived = os.read(self.reading, 1 << 16)  # all that a pipe holds
        except BlockingIOError:
            arrived = b""
        *lines, rest = (self._unfinished + arrived + b"\n" * to_end).split(b"\n")
        self._unfinished = rest[:MAX_LINE_BYTES]
        for line in filter(bytes.strip, lines):
            self._relay(line[:MAX_LINE_BYTES].decode(errors="replace").rstrip())

    def _relay(self, line: str) -> None:
        prefix, _, text = line.partition(" ")
        level = logging.getLevelNamesMapping().get(prefix)
        if level is None:  # a library's own printing, or a traceback
            level, text = logging.WARNING, line
        self.lines.append(printable(text))
        if level < logging.CRITICAL:  # last words are reported once, with the exit
            self._log.write(level, text)

    def close(self) -> None:
        os.close(self.reading)
        os.close(self.writing)
