"""A Yacoin node, through `getwork`."""

import asyncio

import msgspec

from powsmith.mining import tasks
from powsmith.mining.endpoint import Endpoint
from powsmith.mining.solo.getwork import Getwork, Reply
from powsmith.mining.solo.node import Fetched, Goal, Node
from powsmith.puzzles import algorithms

POLL_SECONDS = 0.5
REFRESH_SECONDS = 180.0  # Rarely, because the node keeps a block for every `getwork`.


class _MiningInfo(msgspec.Struct):
    blocks: int
    nfactor: int = msgspec.field(name="Nfactor")


class YacoinNode(Node):
    SUBMIT_METHOD, LOOK_UP_METHOD = "getwork", "getblock"

    def __init__(self, endpoint: Endpoint, timeout: float, goal: Goal | None) -> None:
        super().__init__(endpoint, timeout, goal)
        self._used_up = asyncio.Event()

    async def _fetch(self) -> Fetched:
        reply = await self._rpc.call("getwork", shape=Reply)
        info: _MiningInfo = await self._rpc.call("getmininginfo", shape=_MiningInfo)
        algorithm = f"scrypt-jane:{info.nfactor}"
        algorithms.parse(algorithm)
        self._used_up.clear()
        return Fetched(algorithm, Getwork(reply, info.blocks + 1), ask_for_more=self._used_up.set)

    async def _wait_for_news(self, parent: bytes) -> None:
        await tasks.race(self._watch_tip(parent, POLL_SECONDS, REFRESH_SECONDS), self._run_out())

    async def _run_out(self) -> None:
        await asyncio.sleep(POLL_SECONDS)  # A node that repeats a spent header must not spin us.
        await self._used_up.wait()

    async def _submit(self, submission: list[object]) -> str | None:
        accepted = await self._rpc.call(self.SUBMIT_METHOD, *submission, shape=bool)
        return None if accepted else "the node gives no reason; see its debug.log"
