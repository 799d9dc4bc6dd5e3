"""Log lines that suit journald: one line each, with a priority, and never a flood."""

import logging
import os
import re
import time

log = logging.getLogger("worktop")

BURST_LINES = 40
LINE_INTERVAL_S = 60
"""Once a burst is spent, one more line is allowed this often."""
REPEAT_INTERVAL_S = 3600
_REMEMBERED_LINES = 200
_SYSLOG_PRIORITIES = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


class Ration:
    """One source's share of the log."""

    def __init__(self, source: str, *, repeats: bool) -> None:
        self._source = source
        self._repeats = repeats
        self._allowance = float(BURST_LINES)
        self._refilled = time.monotonic()
        self._written: dict[str, float] = {}
        self._left_out = 0

    def write(self, level: int, line: str) -> None:
        now = time.monotonic()
        self._allowance = min(BURST_LINES, self._allowance + (now - self._refilled) / LINE_INTERVAL_S)
        self._refilled = now
        shape = re.sub(r"\d+", "", line)
        repeated = not self._repeats and now < self._written.get(shape, 0)
        if repeated or self._allowance < 1:
            self._left_out += 1
            return
        if len(self._written) >= _REMEMBERED_LINES:
            self._written.clear()
        self._written[shape] = now + REPEAT_INTERVAL_S
        self._allowance -= 1
        note = f" [{self._left_out} earlier lines left out]" if self._left_out else ""
        self._left_out = 0
        log.log(level, "%s: %s%s", self._source, printable(line), note)


class _JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"<{_SYSLOG_PRIORITIES[record.levelname]}>{super().format(record)}"


def log_to_stderr() -> None:
    """The journal keeps its own times, and reads a priority from the start of each line."""
    stderr = os.fstat(2)
    journal = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JournalFormatter() if journal else logging.Formatter("%(asctime)s %(message)s", "%X")
    )
    logging.basicConfig(level=logging.INFO, handlers=[handler])
