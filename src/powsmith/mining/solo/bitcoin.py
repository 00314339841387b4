"""A node of Bitcoin or one of its descendants, through `getblocktemplate`."""

import asyncio
import contextlib
from typing import Any

import msgspec

from powsmith.mining import tasks
from powsmith.mining.coins import COINS, MAIN, Coin, coins_of
from powsmith.mining.endpoint import Endpoint
from powsmith.mining.solo import rpc
from powsmith.mining.solo.address import BadPayout
from powsmith.mining.solo.node import Fetched, Goal, Node
from powsmith.mining.solo.template import Blocks, Reward, Template, active_rules, unknown_demands
from powsmith.mining.work import Refused, Unavailable
from powsmith.text import printable

REFRESH_SECONDS = 30.0  # Renews the header's time, and shows that the node is alive.
POLL_SECONDS = 1.0  # Without a long poll.
_ANYONE_MAY_SIGN = "51"


class _SoftFork(msgspec.Struct):
    status: str = ""


class _ChainInfo(msgspec.Struct):
    chain: str
    bip9_softforks: dict[str, _SoftFork] | list[Any] | None = None  # A list before Core 0.13.


class BitcoinNode(Node):
    SUBMIT_METHOD, LOOK_UP_METHOD = "submitblock", "getblockheader"

    def __init__(
        self,
        endpoint: Endpoint,
        timeout: float,
        goal: Goal | None,
        algorithm: str,
        reward: Reward,
        version_rolling: bool,
    ) -> None:
        super().__init__(endpoint, timeout, goal)
        self._algorithm, self._reward, self._rolls_version = algorithm, reward, version_rolling
        self._coins = coins_of(algorithm)
        # A node ignores a rule that it does not know, so one request serves every coin of the algorithm.
        self._rules = list(dict.fromkeys(rule for coin in self._coins for rule in coin.rules))
        self._chain = ""
        self._soft_forks: list[str] = []
        self._template: Template | None = None
        self._long_poll: asyncio.Task[Template] | None = None

    async def _prepare(self) -> None:
        if self._long_poll is not None and self._long_poll.done():  # It failed with the last session.
            await self._end_long_poll()
        info: _ChainInfo = await self._rpc.call("getblockchaininfo", shape=_ChainInfo)
        self._chain = printable(info.chain, 40)
        forks = info.bip9_softforks if isinstance(info.bip9_softforks, dict) else {}
        self._soft_forks = [name for name, fork in forks.items() if fork.status == "active"]
        coin = await self._known_main_chain()
        if coin is not None:
            if coin not in self._coins:
                raise BadPayout(f"the node is {coin.name}'s, which is mined with -a {coin.hash}")
            self._reward.payout.require_key(coin)
        self._reward.payout.require([coin] if coin else self._coins, self._chain)

    async def _known_main_chain(self) -> Coin | None:
        """None for a test network, a new chain that calls itself `main`, or a node that will not say."""
        if self._chain in MAIN:
            with contextlib.suppress(Refused):
                genesis = await self._rpc.call("getblockhash", 0, shape=str)
                return next((coin for coin in COINS if coin.genesis == genesis.lower()), None)
        return None

    async def close(self) -> None:
        await self._end_long_poll()
        await super().close()

    async def _end_long_poll(self) -> None:
        poll, self._long_poll = self._long_poll, None
        await tasks.stop([poll] if poll else [])

    async def _get_template(self, longpollid: str | None = None) -> Template:
        rules = [*self._rules, "signet"] if self._chain == "signet" else self._rules
        request = {"rules": rules} | ({"longpollid": longpollid} if longpollid else {})
        try:
            reply = await self._rpc.call(
                "getblocktemplate", request, shape=dict[str, Any], patient=bool(longpollid)
            )
        except rpc.RpcError as error:
            if advice := self._advice(error):
                raise Unavailable(f"{error} ({advice})") from None
            raise
        if demands := unknown_demands(reply, self._rules):
            names = self._rpc.quote(", ".join(demands))
            raise Refused(
                f"its template demands what is not understood here, so a block would be invalid: {names}"
            )
        return msgspec.convert(reply, Template)

    def _advice(self, error: rpc.RpcError) -> str | None:
        if "mweb" in self._rules and "bad-txns-vin-empty" in str(error):
            return "MWEB starts here, and its first block needs a peg-in: send coins to an mweb address"
        if self._chain == "regtest" and error.code == rpc.SYNCING:
            return "a chain with no recent block counts as syncing: run generatetoaddress once"
        if self._chain == "regtest" and error.code == rpc.NO_PEERS:
            return "templates need a peer: start a second node and use addnode"
        return None

    async def _fetch(self) -> Fetched:
        template = None
        if self._long_poll is not None and self._long_poll.done():
            poll, self._long_poll = self._long_poll, None
            template = poll.result()
        # A long poll's reply may have been overtaken by a plain one.
        if template is None or self._template is None or template.height <= self._template.height:
            template = await self._get_template()
        is_signet = self._chain == "signet" or template.signet_challenge
        if is_signet and template.signet_challenge != _ANYONE_MAY_SIGN:
            raise Refused("this signet's blocks need a signature; use its own miner with `powsmith grind`")
        if self._template is not None and template.previousblockhash != self._template.previousblockhash:
            await self._end_long_poll()  # The node has released it, so it is either on its way or lost.
        self._template = template
        self._reward.payout.require_protection(active_rules(template, self._soft_forks))
        blocks = Blocks(template, self._reward)
        return Fetched(self._algorithm, blocks, blocks.version_mask if self._rolls_version else 0)

    async def _wait_for_news(self, parent: bytes) -> None:
        if self._template is None or not self._template.longpollid:
            await self._watch_tip(parent, POLL_SECONDS, REFRESH_SECONDS)
            return
        # A long poll holds one of the node's few threads until it returns, even if we hang up. Giving up
        # on several would leave none to take a block, so one poll lasts as long as the tip does.
        if self._long_poll is None:
            self._long_poll = asyncio.create_task(self._poll(self._template))
        await asyncio.wait([self._long_poll], timeout=REFRESH_SECONDS)

    async def _poll(self, known: Template) -> Template:
        template = await self._get_template(known.longpollid)
        if template.previousblockhash == known.previousblockhash:
            await asyncio.sleep(POLL_SECONDS)  # No hurry, and a proxy that answers at once must not spin us.
        return template

    async def _submit(self, submission: list[object]) -> str | None:
        reason: str | None = await self._rpc.call(self.SUBMIT_METHOD, *submission, shape=str | None)
        return reason
