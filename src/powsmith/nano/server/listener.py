"""The server's life, from opening its store to the last reply at shutdown."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from powsmith.engine import Engine
from powsmith.engine.bridge import result_of
from powsmith.nano.server.access import Access
from powsmith.nano.server.cache import Cache
from powsmith.nano.server.rpc import Protocol
from powsmith.nano.server.scheduler import Limits, Scheduler
from powsmith.nano.server.service import Service
from powsmith.nano.server.store import Store
from powsmith.net import Address, http

log = logging.getLogger(__name__)

PORT = 7076
SPARE_CONNECTIONS = 4096  # Beside one for each root in the queue.


async def serve(
    engine: Engine,
    warming: Future[None],
    addresses: Sequence[Address],
    protocol: Protocol,
    access: Access,
    limits: Limits,
    state: Path | None = None,
) -> None:
    """Serve until cancelled. With no address, listen on both loopback addresses.

    Work is served while the engine is `warming`. If that finds no device that works, its error ends this.
    """
    if access.open_to_every_site:
        log.warning("any web site that a browser here opens can use the devices: there is no token")
    with contextlib.closing(Store(state, limits.cache)) as store:
        results, pending = store.load(limits.cache, limits.queue)
        pending = [(root, threshold) for root, threshold in pending if protocol.allows(threshold)]
        if store.path and not store.trouble:
            log.info("%s: %d results, %d precaches to finish", store.path, len(results), len(pending))
        scheduler = Scheduler(engine, limits, Cache(limits.cache, store, results), store)
        service = Service(engine, scheduler, store, protocol, access)
        async with http.serving(
            service.handle,
            addresses or [Address("127.0.0.1", PORT)],
            optional=[] if addresses else [Address("::1", PORT)],
            exposes=None if access.needs_token else "use the devices: there is no token",
            max_connections=limits.queue + SPARE_CONNECTIONS,
            idle_seconds=http.IDLE_SECONDS,
        ) as bound:
            with contextlib.closing(scheduler):
                for root, threshold in pending:
                    scheduler.precache([root], threshold)
                log.info("listening on %s", " and ".join(f"http://{address}" for address in bound))
                sampling = asyncio.create_task(service.status.keep_sampling())
                try:
                    await result_of(warming)
                    for device in engine.stats():
                        if device.retired is None:
                            log.info("%s is ready: %s", device.name, device.description)
                    await sampling
                finally:
                    sampling.cancel()
