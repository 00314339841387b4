"""The server's life, from binding its sockets to the last reply at shutdown."""

import asyncio
import logging
from collections.abc import Sequence

from powsmith.engine import Engine
from powsmith.nano.server.access import Access
from powsmith.nano.server.rpc import Protocol
from powsmith.nano.server.scheduler import Limits, Scheduler
from powsmith.nano.server.service import Service
from powsmith.net import Address, http

log = logging.getLogger(__name__)

PORT = 7076
SPARE_CONNECTIONS = 4096  # Beside one for each root in the queue.


async def serve(
    engine: Engine, addresses: Sequence[Address], protocol: Protocol, access: Access, limits: Limits
) -> None:
    """Serve until cancelled. With no address, listen on both loopback addresses."""
    scheduler = Scheduler(engine, limits)
    async with http.serving(
        Service(engine, scheduler, protocol, access).handle,
        addresses or [Address("127.0.0.1", PORT)],
        optional=[] if addresses else [Address("::1", PORT)],
        exposes=None if access.needs_token else "use the devices: there is no token",
        max_connections=limits.queue + SPARE_CONNECTIONS,
        idle_seconds=http.IDLE_SECONDS,
    ) as bound:
        log.info("listening on %s", " and ".join(f"http://{address}" for address in bound))
        try:
            await asyncio.Event().wait()
        finally:
            scheduler.close()
