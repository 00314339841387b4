"""An HTTP server with limits on headers, connections and silence.

aiohttp limits each header and their number, but its product is a megabyte for every caller.
"""

import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError

from powsmith.net.address import Address
from powsmith.net.listening import MAX_CONNECTIONS, Connection, listening

log = logging.getLogger(__name__)

MAX_HEADERS = 32 << 10  # Bytes in all, as in nginx.
# For a connection that sends nothing, or headers without end. Proxies keep idle connections for 60 s, and
# one that is closed from our side just as it is reused loses a request.
IDLE_SECONDS = 75
_BODY_BUFFER = 64 << 10
_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
_END_OF_HEADERS = b"\r\n\r\n"

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def _without_the_request(record: logging.LogRecord) -> bool:
    """aiohttp's complaint about broken HTTP quotes the line at fault, which may hold a token."""
    if record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError):
        log.info("%s: broken HTTP", record.getMessage())
        return False
    return True


_aiohttp_log = log.getChild("aiohttp")
_aiohttp_log.addFilter(_without_the_request)


class _HttpConnection(Connection):
    """Counts the bytes since the last blank line, except while a body is arriving."""

    body: StreamReader | None = None
    _unfinished = 0
    _last_bytes = b""

    def received(self, data: bytes) -> None:
        recent = self._last_bytes + data
        self._last_bytes = recent[1 - len(_END_OF_HEADERS) :]
        if self.body is not None and not self.body.is_eof():
            self._unfinished = 0
        elif (end := recent.rfind(_END_OF_HEADERS)) >= 0:
            self._unfinished = len(recent) - end - len(_END_OF_HEADERS)
        else:
            self._unfinished += len(data)
        if self._unfinished > MAX_HEADERS:
            self.transport.write(_TOO_LARGE)
            self.drop()
        else:
            super().received(data)


@contextlib.asynccontextmanager
async def serving(
    handle: Handler,
    addresses: Sequence[Address],
    *,
    exposes: str | None,
    optional: Sequence[Address] = (),
    max_connections: int = MAX_CONNECTIONS,
    idle_seconds: float = IDLE_SECONDS,
) -> AsyncIterator[list[Address]]:
    """Answer requests during the block; see `listening`. The handler of a caller who hangs up is cancelled.

    After the block, handlers have half a second to send their last replies.
    """

    async def handle_busily(request: web.BaseRequest) -> web.StreamResponse:
        connection = request.transport and request.transport.get_protocol()
        if not isinstance(connection, _HttpConnection):  # The caller has gone already.
            return web.Response(status=400)
        connection.body = request.content
        with connection.busy():
            return await handle(request)

    server = web.Server(
        handle_busily,
        handler_cancellation=True,
        keepalive_timeout=idle_seconds,
        read_bufsize=_BODY_BUFFER,
        auto_decompress=False,
        access_log=None,
        logger=_aiohttp_log,
    )
    runner = web.ServerRunner(server, shutdown_timeout=0.5)
    await runner.setup()
    try:
        async with listening(
            server,
            addresses,
            exposes=exposes,
            optional=optional,
            max_connections=max_connections,
            connection=_HttpConnection,
        ) as bound:
            yield bound
    finally:
        await runner.cleanup()
