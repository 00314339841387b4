"""A server's sockets: binding them, warning who can reach them, and limiting their connections.

A full server makes room by dropping the connection that has gone longest without a request, so that callers
who say nothing cannot keep out those who do.
"""

import asyncio
import contextlib
import errno
import logging
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import cast

from powsmith.errors import PowsmithError
from powsmith.net.address import Address

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 128  # For a port that only monitors use.
_OTHER_FILES = 192  # Kept for drivers, caches, other ports, and connections on their way out.
_BACKLOG, _ACCEPTS_A_TURN = 4096, 8
_READ_SIZE = 8192  # asyncio would read 256 KiB at once, which passes any limit before it can be checked.
_NO_IPV6 = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


class Connections:
    """Those of one server."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.open: set[Connection] = set()
        self.idle: dict[Connection, None] = {}  # Longest idle first.
        self.buffer = memoryview(bytearray(_READ_SIZE))


class Connection(asyncio.BufferedProtocol):
    """Stands between a socket and the protocol that serves it."""

    def __init__(self, protocol: asyncio.Protocol, connections: Connections) -> None:
        self.protocol, self._connections = protocol, connections

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        connections = self._connections
        connections.open.add(self)
        connections.idle[self] = None
        self.protocol.connection_made(transport)
        if len(connections.open) > connections.most:
            log.warning("over %s connections: the longest idle is dropped", f"{connections.most:,}")
            next(iter(connections.idle)).drop()

    def drop(self) -> None:
        self._forget()
        self.transport.abort()

    def _forget(self) -> None:
        self._connections.open.discard(self)
        self._connections.idle.pop(self, None)

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """While its request is being answered, a connection is not dropped to make room."""
        self._connections.idle.pop(self, None)
        try:
            yield
        finally:
            if self in self._connections.open:
                self._connections.idle[self] = None

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        self.protocol.connection_lost(exc)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._connections.buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.received(bytes(self._connections.buffer[:nbytes]))

    def received(self, data: bytes) -> None:
        self.protocol.data_received(data)

    def eof_received(self) -> bool | None:
        return self.protocol.eof_received()

    def pause_writing(self) -> None:
        self.protocol.pause_writing()

    def resume_writing(self) -> None:
        self.protocol.resume_writing()


def _room_for(connections: int) -> int:
    """Raise the limit on open files, usually 1,024 or on macOS 256. Return how many connections fit."""
    if sys.platform == "win32":
        return connections
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections + _OTHER_FILES
    if hard != resource.RLIM_INFINITY:
        wanted = min(hard, wanted)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return connections if soft < 0 else min(connections, max(soft - _OTHER_FILES, soft // 4))


def _sockets(address: Address, optional: bool) -> Iterator[socket.socket]:
    try:
        for family, *_, name in dict.fromkeys(socket.getaddrinfo(*address, type=socket.SOCK_STREAM)):
            # [::] takes IPv4 too, and the spelling [::ffff:127.0.0.1] works.
            both = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
            yield socket.create_server(name, family=family, backlog=_BACKLOG, dualstack_ipv6=both)
    except OSError as error:
        if not (optional and (error.errno in _NO_IPV6 or isinstance(error, socket.gaierror))):
            reason = str(error.strerror).partition(" (while")[0]
            raise PowsmithError(f"cannot listen on {address}: {reason}") from None


@contextlib.asynccontextmanager
async def listening(
    protocol: Callable[[], asyncio.Protocol],
    addresses: Sequence[Address],
    *,
    exposes: str | None,
    optional: Sequence[Address] = (),
    max_connections: int = MAX_CONNECTIONS,
    connection: type[Connection] = Connection,
) -> AsyncIterator[list[Address]]:
    """Accept connections during the block, and yield the addresses bound.

    `exposes` ends the warning "anyone who can reach ADDRESS can ...", for each that is not loopback; None
    if callers must prove who they are. `optional` addresses are skipped on a machine with no IPv6.
    """
    loop, connections = asyncio.get_running_loop(), Connections(_room_for(max_connections))
    bound = []
    with contextlib.ExitStack() as servers:
        for address in [*addresses, *optional]:
            for listener in _sockets(address, address in optional):
                # asyncio has one number for the kernel's queue and for the connections it accepts in one
                # turn. A burst should wait in the kernel, where it delays no open connection.
                server = await loop.create_server(
                    lambda: connection(protocol(), connections), sock=listener, backlog=_ACCEPTS_A_TURN
                )
                servers.callback(server.close)
                listener.listen(_BACKLOG)
                bound.append(Address(*listener.getsockname()[:2]))
        for address in bound:
            if exposes and not address.is_loopback:
                log.warning("anyone who can reach %s can %s", address, exposes)
        yield bound
