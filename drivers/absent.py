"""How a driver learns that its device is away."""

from worktop.models.errors import WorktopError


class Absent(WorktopError):
    """The device is missing, busy or silent, and may come back. Drivers wait; commands stop."""
