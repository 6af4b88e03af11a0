"""uvicorn's HTTP/1.1, made safe from clients that offer an upgrade or never finish a request."""

import asyncio
import contextlib
import sys
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEADER_SECONDS = 30.0
MOST_HEADER_BYTES = 64 * 2**10
MOST_CONNECTIONS = 4096


def connection_limit() -> int:
    """Raises the limit on open files, which is often 1,024, and leaves some for other uses."""
    if sys.platform == "win32":
        return MOST_CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = (
        2 * MOST_CONNECTIONS if hard == resource.RLIM_INFINITY else min(2 * MOST_CONNECTIONS, hard)
    )
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return min(MOST_CONNECTIONS, soft * 3 // 4) if soft > 0 else MOST_CONNECTIONS


class Connection(HttpToolsProtocol):
    most: ClassVar[int] = MOST_CONNECTIONS
    _idle: ClassVar[dict["Connection", None]] = {}  # Those with no request in hand, oldest first.

    _header_timer: asyncio.TimerHandle | None = None
    _header_bytes = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._idle[self] = None
        self._expect_headers()
        if len(self.connections) > self.most:
            next(iter(self._idle))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        if self in self._idle:
            self._expect_headers()
        self._header_bytes += len(data)
        try:
            while data:
                data = self._feed(data)
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP/1.1.")
            return
        if self._header_bytes > MOST_HEADER_BYTES:
            self.send_400_response("The request's headers are too long.")

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        self._stop_waiting()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self._idle[self] = None
        super().on_response_complete()

    def _should_upgrade(self) -> bool:
        return True  # So uvicorn leaves such a request alone, and `_feed` reads it again.

    def _feed(self, data: bytes | memoryview) -> bytes:
        """Returns what is left to read.

        The parser takes whatever follows an offer to upgrade, such as Java's and curl's h2c, for
        another protocol. So the request is given to a new one, without the offer.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            kept = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
            if len(kept) == len(self.headers):  # CONNECT
                raise httptools.HttpParserError from None
            version = self.parser.get_http_version().encode()
            line = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)
            self.parser = httptools.HttpRequestParser(self)
            return b"\r\n".join([line, *kept, b"", data[upgrade.args[0] :]])
        return b""

    def _expect_headers(self) -> None:
        self._header_timer = self._header_timer or self.loop.call_later(HEADER_SECONDS, self._drop)

    def _stop_waiting(self) -> None:
        self._idle.pop(self, None)
        if self._header_timer:
            self._header_timer.cancel()
            self._header_timer = None

    def _drop(self) -> None:
        self._stop_waiting()
        self.connections.discard(self)
        self.transport.close()
