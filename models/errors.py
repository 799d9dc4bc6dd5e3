"""The one exception that users are meant to read."""

from pydantic import ValidationError


class WorktopError(Exception):
    """A fault in the user's input or set-up. Its text names the place, the cause and the fix."""


def explain(error: ValidationError) -> str:
    """Say in one line which keys are wrong, and why."""
    faults = []
    for fault in error.errors():
        key = ".".join(str(part) for part in fault["loc"])
        cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
        cause = cause.removeprefix("Value error, ")
        faults.append(f"{key}: {cause}" if key else cause)
    return "; ".join(faults[:5])
