"""Messages, the bus, the daemon and its client."""

from worktop.models.errors import WorktopError
from worktop.service.bus.subscriber import Subscriber
from worktop.service.client import subscribe
from worktop.service.messages import Activity, Event, Health, Result, Utensils

__all__ = ["Activity", "Event", "Health", "Result", "Subscriber", "Utensils", "WorktopError", "subscribe"]
