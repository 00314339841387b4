"""Keeps the engine busy with the current work, and hands solutions back to whoever offered it.

Two searches are always queued, one behind the other, so a device passes from one to the next without
waiting for Python. New work cancels them at once if their shares are worthless. Otherwise the launches that
are under way still count.
"""

import asyncio
import functools
import logging
from collections.abc import Iterator

from powsmith.engine import Engine, Search
from powsmith.engine.bridge import Bridge
from powsmith.mining import headers
from powsmith.mining.ledger import Claim, Ledger
from powsmith.mining.work import Share, Work
from powsmith.puzzles import Puzzle, Solution, algorithms, header

log = logging.getLogger(__name__)

QUEUED = 2
MAX_NONCES = 2**31  # Half a header: a source that has only one hears in good time that it is running out.
MAX_VERSIONS = 256  # Enough to share out the cost of the message schedule.
_NONCES_BEFORE_VERSIONS = 2**16  # Lanes run over nonces, so a small search spends itself on those.


def search_shape(work: Work) -> tuple[int, int]:
    """How many versions, and how many nonces, one search covers."""
    hashes = int(work.shares_per_search * headers.expected_hashes(work.target))
    allowed = min(MAX_VERSIONS, 1 << work.version_mask.bit_count())
    versions = max(1, min(allowed, hashes // _NONCES_BEFORE_VERSIONS))
    return versions, min(MAX_NONCES, hashes // versions)


class Dispatcher:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._queue, self._bridge = engine.queue(), Bridge()
        self._wake = asyncio.Event()
        self._ledger = Ledger()
        self._work: Work | None = None
        self._claims: Iterator[Claim] | None = None  # None once the work is used up.
        self._queued: list[Search[list[Solution]]] = []
        self._warmed: set[Puzzle] = set()

    def assign(self, work: Work | None) -> None:
        """Mine this work from now on. None stops the mining."""
        self._work = work
        self._claims = None if work is None else self._ledger.claims(work, search_shape(work)[1])
        self._queued = []
        if work is None or work.clean:
            self._queue.cancel()
        else:
            self._queue.wind_down()
        self._wake.set()

    async def run(self) -> None:
        """Runs until it is cancelled, or the engine fails."""
        try:
            while True:
                await self._wake.wait()
                self._wake.clear()
                for search in [search for search in self._queued if search.done()]:
                    self._queued.remove(search)
                    search.result()
                self._fill_queue()
        finally:
            self.assign(None)

    def _fill_queue(self) -> None:
        while (work := self._work) and self._claims and len(self._queued) < QUEUED:
            if claim := next(self._claims, None):
                self._enqueue(work, claim)
            else:
                self._claims = None
                if work.ask_for_more:
                    work.ask_for_more()
                else:
                    log.warning("this job has no more headers to search; waiting for the next")

    def _enqueue(self, work: Work, claim: Claim) -> None:
        job = algorithms.header_job(work.algorithm, claim.header, work.target, work.version_mask)
        if job.puzzle not in self._warmed:
            self._warmed.add(job.puzzle)
            self._engine.warming(job)  # If its failure matters, the searches fail with it too.
        search = self._queue.scan(
            job,
            nonces=claim.nonces,
            rows=range(search_shape(work)[0]),
            on_solution=functools.partial(self._bridge.soon, _submit, work, claim),
        )
        self._queued.append(search)
        self._bridge.when_ended(search, self._wake.set)


def _submit(work: Work, claim: Claim, solution: Solution) -> None:
    work.submit(Share(claim.number, header.solved(claim.header, solution, work.version_mask), solution.value))
