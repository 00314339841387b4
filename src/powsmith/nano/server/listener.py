"""The server's sockets, from binding them to the last reply at shutdown."""

import asyncio
import contextlib
import errno
import logging
import socket
import sys
from collections.abc import Iterator, Sequence

from aiohttp import web
from aiohttp.http import HttpProcessingError

from powsmith.engine import Engine
from powsmith.errors import PowsmithError
from powsmith.nano.server.access import Access
from powsmith.nano.server.rpc import Protocol
from powsmith.nano.server.scheduler import Limits, Scheduler
from powsmith.nano.server.service import MAX_BODY, Service
from powsmith.net import Address

log = logging.getLogger(__name__)

PORT = 7076
# For a connection that sends nothing, or headers without end. Proxies keep idle connections for 60 s, and
# one that is closed from our side just as it is reused loses a request.
IDLE_SECONDS = 75
_MAX_FILES = 16_384  # Each waiting caller holds one.
_BACKLOG, _ACCEPTS_A_TURN = 4096, 8
_NO_IPV6 = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


def _without_the_request(record: logging.LogRecord) -> bool:
    """aiohttp's complaint about broken HTTP quotes the line at fault, which may hold the token."""
    if record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError):
        log.info("%s: broken HTTP", record.getMessage())
        return False
    return True


_http_log = log.getChild("http")
_http_log.addFilter(_without_the_request)


def _allow_many_connections() -> None:
    """The usual soft limit, 1,024 files or 256 on macOS, would be reached long before the queue's."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MAX_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_FILES)
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _sockets(address: Address) -> Iterator[socket.socket]:
    for family, *_, name in dict.fromkeys(socket.getaddrinfo(*address, type=socket.SOCK_STREAM)):
        # As with the original, [::] takes IPv4 too, and the node's spelling [::ffff:127.0.0.1] works.
        both = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
        yield socket.create_server(name, family=family, backlog=_BACKLOG, dualstack_ipv6=both)


async def _bind(runner: web.ServerRunner, address: Address, optional: bool = False) -> None:
    try:
        for listener in _sockets(address):
            # asyncio has one number for the kernel's queue and for the connections it accepts in one turn.
            # A burst should wait in the kernel, where it delays no open connection and takes no heap.
            await web.SockSite(runner, listener, backlog=_ACCEPTS_A_TURN).start()
            listener.listen(_BACKLOG)
    except OSError as error:
        if not (optional and (error.errno in _NO_IPV6 or isinstance(error, socket.gaierror))):
            reason = str(error.strerror).partition(" (while")[0]
            raise PowsmithError(f"cannot listen on {address}: {reason}") from None


async def serve(
    engine: Engine, addresses: Sequence[Address], protocol: Protocol, access: Access, limits: Limits
) -> None:
    """Serve until cancelled. With no address, listen on both loopback addresses."""
    for address in addresses:
        if not address.is_loopback and not access.needs_token:
            log.warning("there is no token, so anyone who can reach %s can use the devices", address)
    _allow_many_connections()
    scheduler = Scheduler(engine, limits)
    server = web.Server(
        Service(engine, scheduler, protocol, access).handle,
        handler_cancellation=True,  # A caller that hangs up stops waiting.
        keepalive_timeout=IDLE_SECONDS,
        read_bufsize=MAX_BODY,
        auto_decompress=False,
        access_log=None,
        logger=_http_log,
    )
    runner = web.ServerRunner(server, shutdown_timeout=0.5)
    await runner.setup()
    try:
        for address in addresses or [Address("127.0.0.1", PORT)]:
            await _bind(runner, address)
        if not addresses:
            await _bind(runner, Address("::1", PORT), optional=True)
        log.info("listening on %s", " and ".join(f"http://{Address(*name[:2])}" for name in runner.addresses))
        await asyncio.Event().wait()
    finally:
        scheduler.close()
        await runner.cleanup()
