"""A Bitcoin or Litecoin node, through `getblocktemplate`."""

import asyncio

import msgspec

from powsmith.mining import tasks
from powsmith.mining.endpoint import Endpoint
from powsmith.mining.solo import rpc
from powsmith.mining.solo.address import COINS, Payout
from powsmith.mining.solo.node import Fetched, Goal, Node
from powsmith.mining.solo.template import Blocks, Template
from powsmith.mining.work import Refused, Unavailable
from powsmith.puzzles.algorithms import BIP_320_MASK

REFRESH_SECONDS = 30.0  # Renews the header's time, and shows that the node is alive.
POLL_SECONDS = 1.0  # Without a long poll.
# Few enough bits that no deployment in progress is signalled by accident.
SOLO_VERSION_MASK = BIP_320_MASK & 0x001FFFFF
_ANYONE_MAY_SIGN = "51"


class _ChainInfo(msgspec.Struct):
    chain: str


class BitcoinNode(Node):
    SUBMIT_METHOD, LOOK_UP_METHOD = "submitblock", "getblockheader"

    def __init__(
        self,
        endpoint: Endpoint,
        timeout: float,
        goal: Goal | None,
        algorithm: str,
        payout: Payout,
        version_rolling: bool,
    ) -> None:
        super().__init__(endpoint, timeout, goal)
        self._algorithm, self._payout = algorithm, payout
        self._coin = COINS[algorithm.partition(":")[0]]
        self._mask = SOLO_VERSION_MASK if version_rolling else 0
        self._chain = ""
        self._template: Template | None = None
        self._long_poll: asyncio.Task[Template] | None = None

    async def _prepare(self) -> None:
        if self._long_poll is not None and self._long_poll.done():  # It failed with the last session.
            await self._end_long_poll()
        info: _ChainInfo = await self._rpc.call("getblockchaininfo", shape=_ChainInfo)
        self._chain = self.endpoint.quote(info.chain)
        self._payout.require(self._coin, self._chain)

    async def close(self) -> None:
        await self._end_long_poll()
        await super().close()

    async def _end_long_poll(self) -> None:
        poll, self._long_poll = self._long_poll, None
        await tasks.stop([poll] if poll else [])

    async def _get_template(self, longpollid: str | None = None) -> Template:
        rules = ["segwit"] + ["mweb"] * (self._coin == "Litecoin") + ["signet"] * (self._chain == "signet")
        request = {"rules": rules} | ({"longpollid": longpollid} if longpollid else {})
        try:
            template: Template = await self._rpc.call(
                "getblocktemplate", request, shape=Template, patient=bool(longpollid)
            )
        except rpc.RpcError as error:
            if advice := self._advice(error):
                raise Unavailable(f"{error} ({advice})") from None
            raise
        return template

    def _advice(self, error: rpc.RpcError) -> str | None:
        if self._coin == "Litecoin" and "bad-txns-vin-empty" in str(error):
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
        if template.signet_challenge not in (None, _ANYONE_MAY_SIGN):
            raise Refused("this signet's blocks need a signature; use its own miner with `powsmith grind`")
        if self._template is not None and template.previousblockhash != self._template.previousblockhash:
            await self._end_long_poll()  # The node has released it, so it is either on its way or lost.
        self._template = template
        return Fetched(self._algorithm, Blocks(template, self._payout.script), self._mask)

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

    async def _submit(self, submission: str) -> str | None:
        reason: str | None = await self._rpc.call(self.SUBMIT_METHOD, submission, shape=str | None)
        return reason
