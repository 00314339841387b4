"""Turns the requests that are waiting into searches, at most one for each root.

A root's search aims at the *lowest* threshold that anyone waits for. That costs its harder callers
nothing: hashing has no memory, and work good enough for them would end the easier search too. Whenever
the callers of a root change, `_steer` starts, replaces or stops its search to match.

Everything here runs on the event loop's thread.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

from powsmith.engine import Engine, Search
from powsmith.engine.bridge import Bridge
from powsmith.errors import PowsmithError
from powsmith.nano.difficulty import NETWORKS
from powsmith.nano.server.cache import Cache
from powsmith.nano.server.rpc import Refusal
from powsmith.nano.server.store import Store
from powsmith.puzzles import Solution
from powsmith.puzzles import nano as puzzle
from powsmith.text import show_duration

log = logging.getLogger(__name__)

FAILED = "Work generation failed (see logs for details)"
_CALLED_FOR, _IDLE = 0, -1  # The engine runs a lower priority only while no higher one can run.
# Any device reaches this in time, so such a precache is kept however long its turn is in coming.
_ORDINARY = NETWORKS["nano"].send


class Limits(NamedTuple):
    queue: int  # Roots that callers may wait for at once; as many again may be precached.
    seconds: float  # How long a caller waits, and a precache that is harder than a send lasts.
    cache: int  # Results kept.


class _Running(NamedTuple):
    threshold: int
    search: Search[Solution]


class _Precache(NamedTuple):
    threshold: int
    asked: float
    expiry: asyncio.TimerHandle | None


class Scheduler:
    def __init__(self, engine: Engine, limits: Limits, cache: Cache, store: Store) -> None:
        self._engine, self._cache, self._store = engine, cache, store
        self._limits = limits
        self._loop, self._bridge = asyncio.get_running_loop(), Bridge()
        self._callers: dict[bytes, dict[int, set[asyncio.Future[int]]]] = {}  # By root, then by threshold.
        self._precaches: dict[bytes, _Precache] = {}
        self._running: dict[bytes, _Running] = {}
        self._closed = False
        self.cache_hits = 0

    @property
    def searches(self) -> int:
        return len(self._running)

    @property
    def cached(self) -> int:
        return len(self._cache)

    @property
    def precaches(self) -> int:
        return len(self._precaches)

    def recall(self, root: bytes, threshold: int) -> int | None:
        if (work := self._cache.recall(root, threshold)) is not None:
            self.cache_hits += 1
        return work

    async def generate(self, root: bytes, threshold: int) -> int:
        """Work that `recall` has not, or `Refusal`. Cancelling the last caller of a root stops its search."""
        self._admit(root in self._callers or len(self._callers) < self._limits.queue)
        answer: asyncio.Future[int] = self._loop.create_future()
        self._callers.setdefault(root, {}).setdefault(threshold, set()).add(answer)
        try:
            self._steer(root)
            if answer.done():
                return answer.result()
            async with asyncio.timeout(self._limits.seconds):
                return await answer
        except TimeoutError:
            raise Refusal(200, "Timed out", f"No work was found in {self._limits.seconds:g} s") from None
        finally:
            self._leave(root, threshold, answer)

    def precache(self, roots: Sequence[bytes], threshold: int) -> int:
        """Find work for the cache while nobody waits, and return how many roots need it.

        Precaches have a quota of their own. If it has no room for all of these, none is taken.
        """
        missing = []
        for root in roots:
            if self._cache.recall(root, threshold, precached=True) is None:
                missing.append(root)
            elif root not in self._precaches:  # After a restart, it may be one that another server finished.
                self._store.set_pending(root, None)
        new = sum(root not in self._precaches for root in missing)
        self._admit(len(self._precaches) + new <= self._limits.queue)
        for root in missing:
            self._begin_precache(root, threshold)
        return len(missing)

    def _begin_precache(self, root: bytes, threshold: int) -> None:
        if earlier := self._precaches.get(root):
            threshold = max(threshold, earlier.threshold)
            self._drop_precache(root)
        expiry = None
        if threshold > _ORDINARY:
            expiry = self._loop.call_later(self._limits.seconds, self._expire, root)
        self._precaches[root] = _Precache(threshold, time.monotonic(), expiry)
        self._store.set_pending(root, threshold)
        self._steer(root)

    def cancel(self, root: bytes) -> bool:
        """Return whether it ended a precache."""
        if precaching := root in self._precaches:
            self._store.set_pending(root, None)
        self._refuse(root, "Cancelled")
        return precaching

    def forget(self, root: bytes) -> None:
        self._cache.forget(root)

    def close(self) -> None:
        """Answer everyone who waits, and take no more. Precaches stay in the store for the next start."""
        self._closed = True
        for root in list(self._running):
            self._refuse(root, "Cancelled")

    def _admit(self, has_room: bool) -> None:
        if self._closed:
            raise Refusal(200, "Cancelled")
        if not has_room:
            raise Refusal(200, "Queue is full", f"The limit is {self._limits.queue} roots")

    def _leave(self, root: bytes, threshold: int, answer: asyncio.Future[int]) -> None:
        callers = self._callers.get(root, {})
        if answer in (alike := callers.get(threshold, set())):
            alike.remove(answer)
            if not alike:
                del callers[threshold]
                self._steer(root)

    def _drop_precache(self, root: bytes) -> None:
        if (precache := self._precaches.pop(root, None)) and precache.expiry:
            precache.expiry.cancel()

    def _end_precache(self, root: bytes, outcome: str, level: int = logging.INFO) -> None:
        threshold, asked, _ = self._precaches[root]
        wait = show_duration(time.monotonic() - asked)
        log.log(level, "precache %s %016x: %s after %s", root.hex().upper(), threshold, outcome, wait)
        self._store.set_pending(root, None)
        self._drop_precache(root)

    def _expire(self, root: bytes) -> None:
        self._end_precache(root, "given up", logging.WARNING)
        self._steer(root)

    def _refuse(self, root: bytes, error: str) -> None:
        for alike in self._callers.pop(root, {}).values():
            for answer in alike:
                if not answer.done():
                    answer.set_exception(Refusal(200, error))
        self._drop_precache(root)
        self._steer(root)

    def _steer(self, root: bytes) -> None:
        threshold, priority = None, _IDLE
        if callers := self._callers.get(root):
            threshold, priority = min(callers), _CALLED_FOR
        else:
            self._callers.pop(root, None)
            if precache := self._precaches.get(root):
                threshold = precache.threshold

        if running := self._running.get(root):
            if running.threshold == threshold:
                running.search.priority = priority
                return
            del self._running[root]
            running.search.cancel()
        if threshold is not None:
            self._start(root, threshold, priority)

    def _start(self, root: bytes, threshold: int, priority: int) -> None:
        try:
            job = puzzle.job(root, threshold)
            search = self._engine.solve(job, priority=priority, check_on=self._bridge.check_on)
        except PowsmithError as error:
            self._fail(root, error)
            return
        self._running[root] = _Running(threshold, search)
        self._bridge.when_ended(search, self._settle, root, search)

    def _settle(self, root: bytes, search: Search[Solution]) -> None:
        running = self._running.get(root)
        if running is None or running.search is not search:
            return
        del self._running[root]
        if error := search.exception():
            self._fail(root, error)
            return
        solution = search.result()
        self._cache.remember(root, solution.nonce, running.threshold, root in self._precaches)
        callers = self._callers.get(root, {})
        for threshold in [threshold for threshold in callers if threshold <= solution.value]:
            for answer in callers.pop(threshold):
                if not answer.done():
                    answer.set_result(solution.nonce)
        if root in self._precaches and self._precaches[root].threshold <= solution.value:
            self._end_precache(root, "found")
        self._steer(root)

    def _fail(self, root: bytes, error: BaseException) -> None:
        log.error("no work for %s: %s", root.hex().upper(), error)
        self._refuse(root, FAILED)
