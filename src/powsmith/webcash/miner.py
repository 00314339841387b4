"""The miner: keeps the devices searching while the settler deals with the server."""

import asyncio
import contextlib
import logging
import math
import secrets
import time
from typing import NamedTuple

from powsmith.engine import Engine, Search
from powsmith.engine.bridge import Bridge
from powsmith.puzzles import Solution
from powsmith.puzzles import webcash as puzzle
from powsmith.webcash import protocol
from powsmith.webcash.client import persist
from powsmith.webcash.depths import SPAN
from powsmith.webcash.journal import Entry
from powsmith.webcash.protocol import Target
from powsmith.webcash.settle import Settler
from powsmith.webcash.storage import StorageError
from powsmith.webcash.tokens import Chain, Token, show_amount

log = logging.getLogger(__name__)

POLL_SECONDS = 10.0
GRACE_SECONDS = 10.0  # How long a stopping miner goes on reporting.
_RESTAMP_SECONDS = 120  # A search has no memory, so starting it afresh costs nothing.
_QUEUED = 3  # Searches with the engine. Those behind the first start with no gap, even during a slow write.


class _Attempt(NamedTuple):
    """A search for one solution: its secret can be paid only once."""

    depth: int
    keep: Token
    target: Target
    timestamp: int
    opening: bytes
    search: Search[Solution]

    def entry(self) -> Entry:
        preimage = puzzle.preimage(self.opening, self.timestamp, self.search.result()).decode()
        subsidy = show_amount(self.target.subsidy)
        return Entry(self.depth, self.keep.reveal(), subsidy, self.target.bits, self.timestamp, preimage)


class Miner:
    def __init__(self, engine: Engine, settler: Settler) -> None:
        self._engine, self.settler = engine, settler
        self._server, self._journal = settler.server, settler.journal
        self._attempts: list[_Attempt] = []
        self._queue = engine.queue()
        self._wake = settler.progress
        self._server.on_target = self._wake.set
        self._target: Target | None = None
        self._pause_logged = -math.inf
        self.found = 0
        self.paused: str | None = "waiting for the server"

    async def run(self) -> None:
        """Mine until cancelled, or until the devices or the wallet fail. Then finish what is in flight."""
        await persist(self._server.fetch_target)
        await persist(self.settler.survey)
        if waiting := len(self._journal.in_flight):
            log.info("resuming solutions from the journal: %d", waiting)
        tasks = [asyncio.create_task(job) for job in (self._hash(), self.settler.run(), self._poll())]
        hashing, settling, _ = tasks
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            try:
                hashing.cancel()
                await asyncio.wait([hashing])
                self.settler.finish()
                if self._journal.in_flight and not settling.done():
                    log.info("stopping: reporting for up to %g s more (Ctrl-C ends that)", GRACE_SECONDS)
                await asyncio.wait([settling], timeout=GRACE_SECONDS)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                if waiting := len(self._journal.in_flight):
                    advice = "`mine` or `check` finishes them; those not yet reported expire within 2 hours"
                    log.warning("solutions left in the journal: %d. %s", waiting, advice)
                for error in [task.exception() for task in tasks if not task.cancelled()]:
                    if error:
                        raise error

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            # A copy of the wallet may be mining elsewhere: a solution for a secret that it used is wasted.
            await persist(lambda: self.settler.mining.catch_up(self._server))
            await persist(self._server.fetch_target)

    async def _hash(self) -> None:
        sample = puzzle.stamped(protocol.opening(Token(1, "0"), Token(1, "1"), 64), int(time.time()), 64)
        self._engine.warming(sample)  # If its failure matters, the searches fail with it too.
        try:
            while True:
                self._wake.clear()
                try:
                    await self._save_solutions()
                except StorageError as error:
                    self._pause(str(error))
                    self._drop(self._attempts)
                    await persist(self._save_solutions)
                self._queue_searches()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._wake.wait()
        finally:
            self.paused = "stopped"
            self._drop(self._attempts)
            with contextlib.suppress(StorageError):
                await self._save_solutions()

    async def _save_solutions(self) -> None:
        """A solution that cannot be written stays in `_attempts`, unsent."""
        for attempt in [attempt for attempt in self._attempts if attempt.search.done()]:
            # A solution that was set aside may have turned out paid, and be back in flight on this depth.
            if all(entry.depth != attempt.depth for entry in self._journal.in_flight):
                self.settler.add(attempt.entry())
                self.found += 1
            self._attempts.remove(attempt)

    def _drop(self, attempts: list[_Attempt]) -> None:
        """Cancel these, except any that has just found its solution."""
        for attempt in reversed(list(attempts)):
            if attempt.search.cancel():
                self._attempts.remove(attempt)

    def _queue_searches(self) -> None:
        target, now, frontier = self._server.target, int(self._server.now()), self.settler.mining
        assert target is not None
        if target != self._target:
            self._target = target
            log.info("difficulty %d bits; each solution earns e%s", target.bits, show_amount(target.keep))
        self._drop(
            [
                attempt
                for attempt in self._attempts
                if attempt.target != target
                or abs(now - attempt.timestamp) > _RESTAMP_SECONDS
                or attempt.depth < frontier.depth
            ]
        )
        busy = {entry.depth for entry in self._journal.in_flight} | {a.depth for a in self._attempts}
        # SPAN also bounds the backlog. Even at two minutes a report, it clears long before any expires.
        while len(self._attempts) < _QUEUED and len(busy) < SPAN:
            if (depth := frontier.choose(busy)) is None:
                break
            busy.add(depth)
            self._attempts.append(self._start(depth, target, now))
        if self._attempts:
            self.paused = None
        else:
            self._pause(f"{len(busy)} solutions are waiting for the server")

    def _start(self, depth: int, target: Target, now: int) -> _Attempt:
        keep = Token(target.keep, self.settler.wallet.secret(Chain.MINING, depth))
        # The subsidy is the server's. On a random secret it uses no depth, and no recovery can claim it.
        opening = protocol.opening(keep, Token(target.subsidy, secrets.token_hex(32)), target.bits)
        job = puzzle.stamped(opening, now, target.bits)
        search = self._queue.solve(job)
        Bridge().when_ended(search, self._wake.set)
        return _Attempt(depth, keep, target, now, opening, search)

    def _pause(self, reason: str) -> None:
        # Behind a slow server, hashing stops and starts with every report.
        if reason != self.paused and time.monotonic() - self._pause_logged > 60:
            self._pause_logged = time.monotonic()
            log.warning("hashing is paused: %s", reason)
        self.paused = reason
