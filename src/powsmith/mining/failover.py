"""Keeps sources connected, and passes on the work of the first one that has any.

A source that fails is retried for ever, and brings in the next. When it is back its work counts at once,
but the backups stay connected until it has been productive, so a flapping server costs no hashing time.
"""

import asyncio
import dataclasses
import functools
import logging
import time
from collections.abc import Sequence

from powsmith.errors import PowsmithError
from powsmith.mining import headers, tasks
from powsmith.mining.work import Offer, Refused, Source, State, Unavailable, Verdict, Work
from powsmith.net import back_off

log = logging.getLogger(__name__)

FIRST_DELAY, LONGEST_DELAY = 0.5, 30.0
SETTLED_SECONDS = 60.0  # A slow miner may find no share for hours, so lasting this long also counts.


class _Slot:
    """A source and its present session."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.task: asyncio.Task[None] | None = None
        self.refused = False
        self.begin()

    def begin(self) -> None:
        self.work: Work | None = None
        self.working_since: float | None = None
        self._shares_before = self.source.tally.shares.copy()

    @property
    def productive(self) -> bool:
        shares = self.source.tally.shares - self._shares_before
        settled = self.working_since is not None and time.monotonic() - self.working_since > SETTLED_SECONDS
        return bool(shares[Verdict.ACCEPTED]) or (settled and not shares[Verdict.REJECTED])


class Failover:
    def __init__(self, sources: Sequence[Source], assign: Offer, tries: int | None = None) -> None:
        """With `tries`, that many fruitless sessions in a row end the run."""
        self._tries = tries
        self._slots = [_Slot(source) for source in sources]
        self._assign = assign
        self._assigned: Work | None = None
        self._has_worked = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._finished: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        self._current = sources[0]  # The source being mined on, or else the last that was.

    async def run(self) -> None:
        """Return when the run's goal is reached. Raise if the settings can never work, or after `tries`."""
        self._start(0)
        try:
            (await self._finished.get()).result()
        finally:
            await tasks.stop(self._tasks)
            for slot in self._slots:
                if slot.source.tally.state not in (State.UNUSED, State.DOWN):
                    slot.source.tally.state = State.STOPPED
            await asyncio.gather(*(slot.source.close() for slot in self._slots))

    def _start(self, rank: int) -> None:
        if rank < len(self._slots) and self._slots[rank].task is None:
            task = self._slots[rank].task = asyncio.create_task(self._keep_connected(rank))
            self._tasks.add(task)
            task.add_done_callback(self._reap)

    def _reap(self, task: "asyncio.Task[None]") -> None:
        self._tasks.remove(task)
        if not task.cancelled():
            self._finished.put_nowait(task)

    async def _keep_connected(self, rank: int) -> None:
        slot = self._slots[rank]
        source, failures = slot.source, 0
        source.tally.state = State.CONNECTING
        while True:
            slot.begin()
            try:
                return await source.run(functools.partial(self._offered, rank))
            except Unavailable as error:
                failure = error
            except ValueError as error:
                if not self._has_worked:
                    raise
                failure = Refused(str(error))
            slot.work, slot.refused = None, isinstance(failure, Refused)
            self._choose()
            # At start-up someone is watching, and wants to know. Later, nobody is there to restart us.
            if not self._has_worked and all(other.refused for other in self._slots):
                raise PowsmithError(f"{source.endpoint}: {failure}")
            failures = 0 if slot.productive else failures + 1
            if failures == self._tries:
                raise PowsmithError(f"{source.endpoint}: {failure}")
            delay = max(failure.wait, back_off(failures, FIRST_DELAY, LONGEST_DELAY))
            source.tally.state, source.tally.failure = State.DOWN, str(failure)
            log.warning("%s: %s; trying again in %.1f s", source.endpoint, source.tally.failure, delay)
            self._start(rank + 1)
            await asyncio.sleep(delay)

    def _offered(self, rank: int, work: Work | None) -> None:
        slot = self._slots[rank]
        if slot.task is None:  # Dismissed, and still winding up.
            return
        slot.work = work
        if work is not None:
            self._has_worked = True
            tally = slot.source.tally
            tally.difficulty = headers.difficulty_of(work.target, tally.unit)
            if slot.working_since is None:
                slot.working_since = time.monotonic()
                log.info("%s gives work at difficulty %.6g", slot.source.endpoint, tally.difficulty)
            if slot.productive:
                self._dismiss(self._slots[rank + 1 :])
        self._choose()

    def _dismiss(self, slots: Sequence[_Slot]) -> None:
        for slot in slots:
            if slot.task is not None:
                slot.task.cancel()
                slot.task, slot.work, slot.source.tally.state = None, None, State.UNUSED

    def _choose(self) -> None:
        ready = [slot for slot in self._slots if slot.work is not None]
        for slot in ready:
            slot.source.tally.state = State.MINING if slot is ready[0] else State.STANDING_BY
        work = ready[0].work if ready else None
        if work is self._assigned:
            return
        self._assigned = work
        if work is not None and ready[0].source is not self._current:
            self._current = ready[0].source
            log.info("switching to %s", self._current.endpoint)
            work = dataclasses.replace(work, clean=True)
        self._assign(work)
