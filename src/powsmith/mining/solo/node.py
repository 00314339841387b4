"""What every node has in common: fetch work, wait for news, and see that a found block arrives."""

import abc
import asyncio
import contextlib
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import msgspec

from powsmith.mining import headers, tasks
from powsmith.mining.endpoint import Endpoint
from powsmith.mining.solo import rpc
from powsmith.mining.solo.address import BadPayout
from powsmith.mining.work import Block, Headers, Offer, Result, Share, Source, Unavailable, Verdict, Work
from powsmith.net import VITAL

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
PATIENCE_SECONDS = 5.0  # How long mining, or leaving, waits for a found block to be delivered.
RESCUE_SECONDS = 2.0  # A block with no answer by then is logged in full, in case this process dies.
_NO_ANSWER_YET = (rpc.NO_PEERS, rpc.SYNCING, rpc.WARMING_UP, rpc.WALLET_LOCKED, rpc.FORBIDDEN)


class Candidates(Headers, Protocol):
    """Headers on one parent, each of which stands for a whole block."""

    height: int
    parent: bytes
    target: int
    nonces: range

    def block_id(self, share: Share) -> str: ...

    def submission(self, share: Share) -> list[object]:
        """The parameters of the call that submits it, the block in hex first."""


class Fetched(NamedTuple):
    algorithm: str
    candidates: Candidates
    version_mask: int = 0
    ask_for_more: Callable[[], None] | None = None


@dataclass
class Goal:
    """How many of our blocks must be on the main chain. All nodes of a run share one."""

    blocks: int
    confirmed: list[Block] = field(default_factory=list)  # On the main chain when last looked up.
    found: list[Block] = field(default_factory=list)
    progress: int = 0  # Those confirmed, and those accepted since.

    @property
    def is_reached(self) -> bool:
        return len(self.confirmed) >= self.blocks


@dataclass
class _Round:
    """The mining on one parent. A second block on it could only compete with our first."""

    parent: bytes
    won: asyncio.Event = field(default_factory=asyncio.Event)


class _Depth(msgspec.Struct):
    confirmations: int


class Node(Source):
    SUBMIT_METHOD: str
    LOOK_UP_METHOD: str

    def __init__(self, endpoint: Endpoint, timeout: float, goal: Goal | None) -> None:
        super().__init__(endpoint)
        self._rpc, self._goal = rpc.Rpc(endpoint, timeout), goal
        self._deliveries: set[asyncio.Task[None]] = set()
        self._rejection: str | None = None

    async def _prepare(self) -> None:
        """Check the node at the start of a session."""

    @abc.abstractmethod
    async def _fetch(self) -> Fetched:
        """The newest work. Raise `ValueError` if the node's reply makes no sense."""

    @abc.abstractmethod
    async def _wait_for_news(self, parent: bytes) -> None:
        """Return when it is time to fetch again."""

    @abc.abstractmethod
    async def _submit(self, submission: list[object]) -> str | None:
        """Return None if the node accepts the block, or else its reason."""

    async def run(self, offer: Offer) -> None:
        await self._prepare()
        current: _Round | None = None
        while True:
            if current is not None and current.won.is_set():
                current = None
                offer(None)
            await self._await_deliveries()
            if await self._goal_is_reached():
                return
            try:
                fetched = await self._fetch()
            except BadPayout:
                raise
            except ValueError as error:
                raise Unavailable(f"its work makes no sense: {self._rpc.quote(error)}") from None
            if current is not None and current.won.is_set():
                continue  # This work is older than the block that was found while it came.
            candidates = fetched.candidates
            clean = current is None or current.parent != candidates.parent
            if current is None or clean:
                current = _Round(candidates.parent)
                log.debug("%s: mining on block %s", self.endpoint, headers.displayed(current.parent))
            offer(
                Work(
                    fetched.algorithm,
                    candidates,
                    candidates.target,
                    functools.partial(self._found, candidates, current),
                    clean,
                    fetched.version_mask,
                    candidates.nonces,
                    shares_per_search=4,  # One is enough, and the host would check them all.
                    ask_for_more=fetched.ask_for_more,
                )
            )
            await tasks.race(self._wait_for_news(current.parent), current.won.wait())

    async def close(self) -> None:
        if self._deliveries:
            await asyncio.wait(self._deliveries, timeout=PATIENCE_SECONDS)
        if self._deliveries:
            log.error("%s never answered for a block; it is in the log, to send by hand", self.endpoint)
        await tasks.stop(self._deliveries)
        goal = self._goal
        if goal and self.tally.blocks and goal.progress >= goal.blocks and not goal.is_reached:
            with contextlib.suppress(Unavailable, TimeoutError):  # The last block came just before the end.
                await asyncio.wait_for(self._goal_is_reached(), PATIENCE_SECONDS)
        await self._rpc.close()

    def _found(self, candidates: Candidates, round_: _Round, share: Share) -> None:
        if not round_.won.is_set():
            round_.won.set()
            delivery = asyncio.create_task(self._deliver(candidates, share))
            self._deliveries.add(delivery)
            delivery.add_done_callback(self._deliveries.discard)

    async def _await_deliveries(self) -> None:
        if self._deliveries:
            _, waiting = await asyncio.wait(self._deliveries, timeout=PATIENCE_SECONDS)
            if waiting:  # They go on without this session, and a backup may mine meanwhile.
                raise Unavailable("it has not yet answered for a block")
        rejection, self._rejection = self._rejection, None
        if rejection is not None:  # The next block would fare no better, so back off.
            raise Unavailable(f"it rejected our block: {rejection}")

    async def _deliver(self, candidates: Candidates, share: Share) -> None:
        block, submission = Block(candidates.height, candidates.block_id(share)), candidates.submission(share)

        @functools.cache
        def log_for_rescue() -> None:
            log.warning("block %s in full: %s %s", block.hash, self.SUBMIT_METHOD, submission[0], extra=VITAL)

        timer = asyncio.get_running_loop().call_later(RESCUE_SECONDS, log_for_rescue)
        try:
            verdict, reason = await self._send_until_answered(
                block.hash, submission, candidates.parent, log_for_rescue
            )
        except BaseException:
            log_for_rescue()
            raise
        finally:
            timer.cancel()
        self.record(Result(verdict, reason, share, candidates.target, block))
        if verdict is Verdict.ACCEPTED:
            log.info("block %s accepted at height %d", block.hash, block.height)
        else:
            log.warning("block %s %s: %s", block.hash, verdict, reason)
        if verdict is Verdict.REJECTED:
            self._rejection = reason
            log.debug("the rejected block: %s", submission[0], extra=VITAL)
        elif self._goal is not None:  # Even a stale block may yet win its race.
            self._goal.found.append(block)
            self._goal.progress += verdict is Verdict.ACCEPTED

    async def _send_until_answered(
        self, block: str, submission: list[object], parent: bytes, on_failure: Callable[[], None]
    ) -> tuple[Verdict, str]:
        complaint = None
        while True:
            try:
                return await self._send(block, submission, parent)
            except Unavailable as error:
                on_failure()
                if isinstance(error, rpc.RpcError) and error.code not in _NO_ANSWER_YET:
                    return Verdict.REJECTED, str(error)
                if complaint != str(error):
                    complaint = str(error)
                    log.warning("%s: %s; block %s is kept and sent again", self.endpoint, complaint, block)
            await asyncio.sleep(RETRY_SECONDS)

    async def _send(self, block: str, submission: list[object], parent: bytes) -> tuple[Verdict, str]:
        reason = await self._submit(submission)
        # An earlier try may have arrived although its answer did not.
        if reason is None or await self._is_on_main_chain(block):
            return Verdict.ACCEPTED, ""
        overtaken = await self._tip() != headers.displayed(parent)
        return Verdict.STALE if overtaken else Verdict.REJECTED, self._rpc.quote(reason)

    async def _tip(self) -> str:
        return str(await self._rpc.call("getbestblockhash", shape=str)).lower()

    async def _watch_tip(self, parent: bytes, interval: float, longest: float) -> None:
        for _ in range(round(longest / interval)):
            await asyncio.sleep(interval)
            if await self._tip() != headers.displayed(parent):
                return

    async def _is_on_main_chain(self, block: str) -> bool:
        try:
            depth: _Depth = await self._rpc.call(self.LOOK_UP_METHOD, block, shape=_Depth)
        except rpc.RpcError as error:
            if error.code == rpc.NOT_FOUND or "not in the main chain" in str(error):  # The latter is btcd.
                return False
            raise
        return depth.confirmations > 0

    async def _goal_is_reached(self) -> bool:
        """Every block is looked up afresh, because a reorganisation may have dropped it."""
        goal = self._goal
        if goal is None or len(goal.found) < goal.blocks:
            return False
        goal.confirmed = [block for block in goal.found if await self._is_on_main_chain(block.hash)]
        goal.progress = len(goal.confirmed)
        log.info("%d of our blocks on the main chain, of %d wanted", goal.progress, goal.blocks)
        return goal.is_reached
