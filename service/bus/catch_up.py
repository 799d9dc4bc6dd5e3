"""Gives a subscriber every kept message once and in order, by asking for those that it has missed."""

import re
from collections.abc import Iterator, Set

from worktop.models.errors import WorktopError
from worktop.service.bus.requests import Cursor, Request, ask, requests_endpoint
from worktop.service.bus.sockets import Keys
from worktop.service.bus.wire import Malformed, decode
from worktop.service.messages import Health, Kept, Message

TIMEOUT_S = 5


class CatchUp:
    def __init__(self, endpoint: str, keys: Keys | None, topics: Set[str], after: str | None) -> None:
        """`after` is a bookmark, "now", or None for whatever the daemon gives a newcomer."""
        self.topics = topics
        self.gaps = 0
        self._endpoint, self._keys = requests_endpoint(endpoint), keys
        self._from_now = after == "now"
        self._cursor = None if after is None or self._from_now else _cursor_of(after)
        self._unaware: set[str] = set()
        """The topics whose next message has yet to tell of a gap."""

    def with_missed(self, message: Message) -> Iterator[Message]:
        """What was missed before this message; then the message, unless it has been given already."""
        if not self.topics or not isinstance(message, Kept | Health) or message.position is None:
            yield message
            return
        here, cursor = Cursor(message.run, message.position), self._cursor
        if cursor and cursor.run == here.run and here.position < cursor.position:
            if isinstance(message, Health):
                yield message
            return
        if here != cursor and (cursor or not self._from_now):
            yield from map(self._marked, self._missed(here))
        self._cursor = Cursor(here.run, here.position + isinstance(message, Kept))
        yield self._marked(message)

    def _missed(self, until: Cursor) -> list[Message]:
        request = Request(command="catch_up", since=self._cursor, until=until)
        try:
            reply, parts = ask(self._endpoint, self._keys, request, TIMEOUT_S)
            missed = [decode(parts[at : at + 2]) for at in range(0, len(parts), 2)]
        except (WorktopError, Malformed):
            reply, missed = {"gap": True}, []
        if reply.get("gap"):
            self.gaps += 1
            self._unaware = set(self.topics)
        return [message.model_copy(update={"caught_up": True}) for message in missed]

    def _marked(self, message: Message) -> Message:
        if message.topic not in self._unaware:
            return message
        self._unaware.remove(message.topic)
        return message.model_copy(update={"after_gap": True})


def _cursor_of(bookmark: str) -> Cursor:
    if found := re.fullmatch(r"(\w{1,64}):(\d{1,18})", bookmark.strip()):
        return Cursor(found[1], int(found[2]))
    raise WorktopError(f'after={bookmark!r} is neither "now" nor the `bookmark` of a message')
