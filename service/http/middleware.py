"""What happens around every request."""

import asyncio
import contextlib
import logging
import random
import re
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from riceleaf.service.http.metrics import Metrics
from riceleaf.service.tally import Tally

logger = logging.getLogger("riceleaf")

_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_POLLED_ROUTES = ("/health/live", "/health/ready", "/metrics")
_CROWDED, _FEW_PHOTOS = 1.5, 2


class Observe:
    """Gives each request an id and a start time, then logs and times it."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start = scope["riceleaf.start"] = time.perf_counter()
        offered = Headers(scope=scope).get("x-request-id", "")
        request_id = offered if _REQUEST_ID.fullmatch(offered) else random.randbytes(8).hex()

        async def send_observed(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
                self._record(scope, request_id, message["status"], time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, send_observed)

    def _record(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        # The route's template, not the path, which is the client's text.
        route = getattr(scope.get("route"), "path", "other")
        if route in _POLLED_ROUTES and status == 200:
            return
        self._metrics.request_seconds.labels(route, status).observe(seconds)
        fields = {
            "request_id": request_id,
            "route": route,
            "status": status,
            "duration_ms": round(seconds * 1000, 2),
        }
        if code := scope.get("riceleaf.error"):
            fields["error"] = code
        logger.info("request", extra={"fields": fields})


class Spread:
    """Sends clients away from a worker that is far busier than the others, once they are answered.

    One worker can accept a whole burst of connections, and keep-alive would hold them there.
    """

    def __init__(self, app: ASGIApp, tally: Tally) -> None:
        self._app = app
        self._tally = tally

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_closing_if_crowded(message: Message) -> None:
            if message.get("status") == 200 and self._is_crowded():
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            await send(message)

        await self._app(scope, receive, send_closing_if_crowded)

    def _is_crowded(self) -> bool:
        others = self._tally.others("photos")
        return self._tally.own("photos") > _CROWDED * sum(others) / len(others) + _FEW_PHOTOS


class IgnoreLastSlash:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["path"] = scope["path"].rstrip("/") or "/"
        await self._app(scope, receive, send)


class Linger:
    """Sends an early refusal at once, then discards the rest of the upload before finishing.

    Closing a socket with unread bytes resets it, and the client would never see the refusal.
    """

    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app = app
        self._seconds = seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            await self._app(scope, receive, send)
            return
        uploading = True

        async def receive_noting_end() -> Message:
            nonlocal uploading
            message = await receive()
            uploading = message.get("more_body", False)
            return message

        async def send_then_drain(message: Message) -> None:
            if (
                uploading
                and message["type"] == "http.response.body"
                and not message.get("more_body")
            ):
                await send({**message, "more_body": True})
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._seconds):
                        while uploading:
                            await receive_noting_end()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, receive_noting_end, send_then_drain)
