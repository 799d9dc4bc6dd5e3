"""Who may see the kitchen: a browser on this machine that has the link."""

import json
import re
import secrets
from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 8 * 2**20
"""Holds as many labels as a recording may have."""

# Any port, so that an SSH tunnel works. Any other name could be a web page's own, rebound to loopback.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS: Sequence[tuple[bytes, bytes]] = (
    (b"content-security-policy", _POLICY.encode()),
    (b"cache-control", b"no-store"),  # keeps pictures of a home out of the browser's cache
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
)


def refusal(code: int, cause: str) -> Response:
    return Response(json.dumps({"error": cause}), code, media_type="application/json")


class Guard:
    """The page's own files hold no data, and load without the token. Everything else needs it.

    It comes in a header, not a cookie, because a browser sends cookies to every port of a host.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._credentials = f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await (self._objection(scope) or self._app)(scope, receive, send_guarded)

    def _objection(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _OWN_HOST.fullmatch(host):
            return refusal(403, "the dashboard answers only as 127.0.0.1 or localhost")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return refusal(403, "the dashboard answers only its own page")
        is_page = scope["path"] == "/" or scope["path"].startswith("/static/")
        if not is_page and not secrets.compare_digest(
            headers.get("authorization", "").encode(), self._credentials
        ):
            return refusal(401, "open the link that `worktop dashboard` prints")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return refusal(413, f"a request must state its length, of at most {MAX_BODY_BYTES:,} bytes")
        return None
