"""Limits on what idle and slow clients may hold: time, memory and open files.

uvicorn sets none of these until it has answered a connection's first request, and an ASGI
application sees nothing before a request's headers end. So they are kept in its HTTP protocol.
"""

import asyncio
import json
import sys
import time
from itertools import takewhile
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from sacin.config import ServeSettings

# In each request's ASGI state: a function that says whether the connection has closed.
CLIENT_LEFT = "client_left"
# asyncio accepts this many connections in a turn of its loop, a few turns before we can close any.
ACCEPTS_AT_ONCE = 32
_SPARE_FILES = 8 * ACCEPTS_AT_ONCE
_WANTED_FILES = 10_240  # the most that macOS grants
_UPLOAD_BYTES = 64 * 2**20


def allow_connections() -> int:
    """Raise the limit on open files, often only 1,024, and return how many connections fit."""
    files = _WANTED_FILES
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        files = max(soft, files if hard == resource.RLIM_INFINITY else min(files, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return max(files - _SPARE_FILES, files // 2)


class ConnectionLimits:
    """Closes connections that keep the server waiting, and never one that waits for the model."""

    def __init__(self, settings: ServeSettings, max_connections: int) -> None:
        self._seconds, self._max_connections = settings.timeout_seconds, max_connections
        self._max_bytes = max(_UPLOAD_BYTES, 2 * settings.max_body_bytes)
        self._clocks: dict[Connection, float] = {}  # when each began to wait, earliest first
        self._uploads: dict[Connection, int] = {}  # bytes of a partial request, quietest first
        self._upload_bytes = 0

    def admit(self, connection: "Connection") -> None:
        """Add a connection. With too many, the one that has been idle or slow longest goes."""
        self._clocks[connection] = time.monotonic()
        if len(self._clocks) > self._max_connections:
            stalest = next(other for other in self._clocks if not other.awaits_answer)
            stalest.hang_up(503, "there are too many connections")

    def restart_clock(self, connection: "Connection") -> None:
        if self._clocks.pop(connection, None) is not None:
            self._clocks[connection] = time.monotonic()

    def hold(self, connection: "Connection", size: int) -> None:
        """Count more bytes of a partial request. With too many, the quietest uploads go."""
        self._uploads[connection] = self._uploads.pop(connection, 0) + size
        self._upload_bytes += size
        while self._upload_bytes > self._max_bytes:
            next(iter(self._uploads)).hang_up(503, "too many uploads are unfinished")

    def release(self, connection: "Connection") -> None:
        """Stop counting a request's bytes."""
        self._upload_bytes -= self._uploads.pop(connection, 0)

    def forget(self, connection: "Connection") -> None:
        self.release(connection)
        self._clocks.pop(connection, None)

    def close_overdue(self) -> None:
        """Close the connections that are out of time, and check again shortly."""
        cutoff = time.monotonic() - self._seconds
        for connection in list(takewhile(lambda c: self._clocks[c] < cutoff, self._clocks)):
            if not connection.awaits_answer:
                connection.hang_up(408, "the request took too long (serve.timeout_seconds)")
        asyncio.get_running_loop().call_later(min(1, self._seconds / 4), self.close_overdue)


class Connection(HttpToolsProtocol):
    """uvicorn's HTTP/1.1 connection, which also reports its progress to `ConnectionLimits`."""

    limits: ConnectionLimits
    _is_receiving = False  # part of a request has arrived, and has no answer yet

    @property
    def awaits_answer(self) -> bool:
        """Whether the client is waiting for the server, and not the other way round."""
        cycle = self.cycle
        is_asking = self.pipeline or (cycle and not cycle.more_body and not cycle.response_complete)
        return bool(is_asking) and not self.flow.write_paused

    def hang_up(self, status: int, detail: str) -> None:
        """Close at once, and tell a client that is part-way through a request why."""
        if self._is_receiving:
            body = json.dumps({"detail": detail}).encode()
            head = b"connection: close\r\nretry-after: 1\r\ncontent-type: application/json\r\n"
            head += b"content-length: %d\r\n\r\n" % len(body)
            self.transport.write(STATUS_LINE[status] + head + body)
        self.transport.abort()  # `close` would wait for a client that does not read
        self.limits.forget(self)

    def connection_made(self, transport: Any) -> None:
        super().connection_made(cast(asyncio.Transport, _JoinedWrites(transport)))
        self.app_state = self.app_state | {CLIENT_LEFT: transport.is_closing}
        self.limits.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.limits.forget(self)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._is_receiving:
            self.limits.hold(self, len(data))

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_receiving = True
        self.limits.restart_clock(self)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._stop_receiving()
        if not self.pipeline:  # a large body pauses reading, which would hide a client's leaving
            self.flow.resume_reading()

    def on_response_complete(self) -> None:
        if self.cycle.response_complete and self.cycle.scope is self.scope:
            self._stop_receiving()  # uvicorn discards the rest of a request that it refused early
        self.limits.restart_clock(self)
        super().on_response_complete()

    def _stop_receiving(self) -> None:
        self._is_receiving = False
        self.limits.release(self)


class _JoinedWrites:
    """A transport that sends a response's headers and body in one system call, not two."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._unsent = transport, list[bytes]()
        self._call_soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._unsent:
            self._call_soon(self._flush)
        self._unsent.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def abort(self) -> None:
        self._flush()
        self._transport.abort()

    def _flush(self) -> None:
        if self._unsent and not self.is_closing():
            self._transport.write(b"".join(self._unsent))
        self._unsent.clear()
