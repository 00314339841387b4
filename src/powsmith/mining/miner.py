"""A whole miner, put together from its settings."""

from collections.abc import Sequence

from powsmith.engine import Engine
from powsmith.mining import report, tasks
from powsmith.mining.api import Api
from powsmith.mining.dispatch import Dispatcher
from powsmith.mining.endpoint import Endpoint
from powsmith.mining.failover import Failover
from powsmith.mining.settings import Settings
from powsmith.mining.solo.address import COINS, Payout, parse_payout
from powsmith.mining.solo.bitcoin import BitcoinNode
from powsmith.mining.solo.node import Goal
from powsmith.mining.solo.yacoin import YacoinNode
from powsmith.mining.stratum.pool import Pool
from powsmith.mining.stratum.session import Terms
from powsmith.mining.work import Source
from powsmith.monitor import Metrics, Monitor
from powsmith.net import parse_address
from powsmith.puzzles import algorithms

# A new block voids the batch under way: up to 16% of the work at a block a minute. Shorter batches void less,
# but they have fewer lanes, and a large GPU loses more by that.
BATCH_SECONDS = 20.0


class Miner:
    """Making one checks the settings, with `ValueError`; nothing connects until `run`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._algorithm = "".join((settings.algo or "").lower().split())
        if not self._algorithm:
            raise ValueError("name the algorithm with -a: sha256d, scrypt or scrypt-jane")
        self._family = algorithms.parse_for_headers(self._algorithm).name
        self._endpoints = settings.endpoints()
        if settings.blocks and any(endpoint.is_pool for endpoint in self._endpoints):
            raise ValueError("--blocks is for solo mining: a pool does not say which blocks are on the chain")
        self._goal = Goal(settings.blocks) if settings.blocks else None
        self._payout = self._checked_payout()
        self._metrics_address, self._api_address = (
            None if given is None else parse_address(str(given)) for given in (settings.metrics, settings.api)
        )
        self.sources: Sequence[Source] = ()

    def _checked_payout(self) -> Payout | None:
        address = self._settings.coinbase_addr
        if self._family not in COINS or all(endpoint.is_pool for endpoint in self._endpoints):
            if address is not None:  # Carrying on would let someone believe that the address gets paid.
                payee = (
                    "a pool pays its user" if self._endpoints[0].is_pool else "the node pays its own wallet"
                )
                raise ValueError(f"--coinbase-addr would have no effect: {payee}")
            return None
        if address is None:
            raise ValueError("solo mining needs --coinbase-addr, the address that blocks pay")
        payout = parse_payout(address)
        payout.require(COINS[self._family])
        return payout

    def _source(self, endpoint: Endpoint) -> Source:
        settings = self._settings
        rolling = settings.version_rolling and self._family == "sha256d"
        if endpoint.is_pool:
            user, password = endpoint.user, endpoint.password or "x"
            terms = Terms(
                self._algorithm, user, password, settings.timeout, rolling, settings.suggest_difficulty
            )
            return Pool(endpoint, terms)
        if self._payout is None:
            return YacoinNode(endpoint, settings.timeout, self._goal)
        return BitcoinNode(endpoint, settings.timeout, self._goal, self._algorithm, self._payout, rolling)

    async def run(self, engine: Engine) -> None:
        """Mine until cancelled, or until the wanted blocks are on the main chain."""
        engine.batch_seconds = BATCH_SECONDS
        monitor: Monitor = Monitor(
            engine,
            f"powsmith mine {self._algorithm}",
            lambda: report.fields(self.sources, monitor.elapsed),
            duty=self._settings.duty,
            temperature_limit=self._settings.temp_limit,
        )
        self.sources = [self._source(endpoint) for endpoint in self._endpoints]
        metrics = Metrics(engine, monitor)
        report.add_metrics(metrics, self.sources)
        dispatcher = Dispatcher(engine)
        async with (
            metrics.serving(self._metrics_address),
            Api(monitor, self.sources).serving(self._api_address),
            monitor.showing(),
        ):
            await tasks.race(dispatcher.run(), Failover(self.sources, dispatcher.assign).run())
