"""A whole miner, put together from its settings."""

from powsmith.engine import Engine
from powsmith.mining import report, tasks
from powsmith.mining.api import Api
from powsmith.mining.coins import coins_of
from powsmith.mining.dispatch import Dispatcher
from powsmith.mining.endpoint import Endpoint
from powsmith.mining.failover import Failover
from powsmith.mining.settings import Settings
from powsmith.mining.solo.address import parse_payout, parse_script
from powsmith.mining.solo.bitcoin import BitcoinNode
from powsmith.mining.solo.node import Goal
from powsmith.mining.solo.template import MAX_SIGNATURE, Reward
from powsmith.mining.solo.yacoin import YacoinNode
from powsmith.mining.stratum.pool import Pool
from powsmith.mining.stratum.session import Terms
from powsmith.mining.work import Source, State
from powsmith.monitor import Metrics, Monitor
from powsmith.net import hide_from_log, parse_address
from powsmith.net.output import JsonLines

# A new block voids the batch under way: up to 16% of the work at a block a minute. Shorter batches void less,
# but they have fewer lanes, and a large GPU loses more by that.
BATCH_SECONDS = 20.0


class Miner:
    """Making one checks the settings, with `ValueError`; nothing connects until `run` or `mine`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._algorithm = "".join((settings.algo or "").lower().split())
        if not self._algorithm:
            raise ValueError("name the algorithm with -a: sha256d, scrypt or scrypt-jane")
        self._coins = coins_of(self._algorithm)
        endpoints = settings.endpoints()
        if settings.blocks and any(endpoint.is_pool for endpoint in endpoints):
            raise ValueError("--blocks is for solo mining: a pool does not say which blocks are on the chain")
        self.goal = Goal(settings.blocks) if settings.blocks else None
        self._reward = self._checked_reward(all(endpoint.is_pool for endpoint in endpoints))
        self._metrics_address, self._api_address = (
            None if given is None else parse_address(str(given)) for given in (settings.metrics, settings.api)
        )
        self.sources = [self._source(endpoint) for endpoint in endpoints]

    def _checked_reward(self, only_pools: bool) -> Reward | None:
        address, script = self._settings.coinbase_addr, self._settings.coinbase_script
        if only_pools or self._coins[0].protocol == "getwork":
            if address is None and script is None:
                return None
            # Carrying on would let someone believe that the address gets paid.
            flag = "--coinbase-script" if address is None else "--coinbase-addr"
            payee = "a pool pays its user" if only_pools else "the node pays its own wallet"
            raise ValueError(f"{flag} would have no effect: {payee}")
        if address is not None and script is not None:
            raise ValueError("give --coinbase-addr or --coinbase-script, not both")
        if address is not None:
            payout = parse_payout(address)
        elif script is not None:
            payout = parse_script(script)
        else:
            raise ValueError(
                "solo mining needs --coinbase-addr, the address that blocks pay, or --coinbase-script;"
                " a pool's URL starts with stratum+tcp://"
            )
        payout.require(self._coins)
        signature = self._settings.coinbase_sig.encode(errors="surrogateescape")
        if len(signature) > MAX_SIGNATURE:
            raise ValueError(
                f"--coinbase-sig is {len(signature)} bytes, and there is room for {MAX_SIGNATURE}"
            )
        return Reward(payout, signature)

    def _source(self, endpoint: Endpoint) -> Source:
        settings = self._settings
        rolling = settings.version_rolling and self._coins[0].rolls_version
        if endpoint.is_pool:
            user, password = endpoint.user, endpoint.password or "x"
            terms = Terms(
                self._algorithm, user, password, settings.timeout, rolling, settings.suggest_difficulty
            )
            return Pool(endpoint, terms)
        if self._reward is None:
            return YacoinNode(endpoint, settings.timeout, self.goal)
        return BitcoinNode(endpoint, settings.timeout, self.goal, self._algorithm, self._reward, rolling)

    def shortfall(self) -> str:
        """Why the goal is not reached."""
        assert self.goal is not None
        down = [f"; {s.endpoint}: {s.tally.failure}" for s in self.sources if s.tally.state is State.DOWN]
        return f"only {self.goal.progress} of {self.goal.blocks} blocks were mined{''.join(down)}"

    async def mine(self, engine: Engine, tries: int | None = None) -> None:
        """Mine until cancelled, the goal is reached, or a server has failed `tries` times in a row."""
        dispatcher = Dispatcher(engine)
        await tasks.race(dispatcher.run(), Failover(self.sources, dispatcher.assign, tries).run())

    async def run(self, engine: Engine, results: JsonLines | None = None) -> None:
        """Mine as a service: with the view, the metrics, the API and a summary."""
        engine.batch_seconds = BATCH_SECONDS
        monitor: Monitor = Monitor(
            engine,
            f"powsmith mine {self._algorithm}",
            lambda: report.fields(self.sources, monitor.elapsed),
            duty=self._settings.duty,
            temperature_limit=self._settings.temp_limit,
        )
        metrics = Metrics(engine, monitor)
        report.add_metrics(metrics, self.sources)
        for source in self.sources:
            hide_from_log(source.endpoint.password)
            if results:
                source.on_result = lambda source, result: results.add(report.outcome(source, result))
        async with (
            metrics.serving(self._metrics_address),
            Api(monitor, self.sources).serving(self._api_address),
        ):
            try:
                async with monitor.showing():
                    await self.mine(engine)
            finally:
                if results:
                    results.finish(report.summary(self.sources, monitor))
