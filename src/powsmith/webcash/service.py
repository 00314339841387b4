"""Mining as a service: with the view, the metrics and the JSON lines."""

import logging

from powsmith.engine import Engine
from powsmith.monitor import Metrics, Monitor
from powsmith.net import Address
from powsmith.net.output import JsonLines
from powsmith.webcash import home, status
from powsmith.webcash.client import Server
from powsmith.webcash.journal import Journal
from powsmith.webcash.miner import Miner
from powsmith.webcash.settle import Settler
from powsmith.webcash.wallet import Wallet

log = logging.getLogger(__name__)


async def mine(
    engine: Engine,
    wallet: Wallet,
    server: Server,
    monitor: Monitor,
    metrics_address: Address | None,
    results: JsonLines | None,
) -> None:
    """Until cancelled. The user must have accepted the terms, and `server` must be connected."""
    with Journal(wallet).owned() as journal:
        miner = Miner(engine, Settler(wallet, journal, server))
        monitor.fields = lambda: status.fields(miner, monitor)
        metrics = Metrics(engine, monitor)
        status.add_metrics(metrics, miner, monitor)
        if results:
            miner.settler.on_outcome = lambda name, entry: results.add(status.outcome(miner, name, entry))
        try:
            await home.enter(wallet, journal, server, tries=None, mining=True)
            with wallet.edit() as draft:
                draft.legalese["terms"] = True
            async with metrics.serving(metrics_address), monitor.showing():
                log.info("mining for %s into %s", server.url, wallet.path)
                await miner.run()
        finally:
            if results:
                results.finish(status.summary(miner))
