"""What a check of `worktop doctor` comes to."""

from typing import Literal, NamedTuple

Verdict = Literal["ok", "note", "FAULT"]


class Finding(NamedTuple):
    verdict: Verdict
    text: str
    """For anything but `ok`, it includes the fix."""
