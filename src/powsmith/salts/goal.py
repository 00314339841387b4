"""A scheme and a pattern, and the calls that search for them.

Every find is a search of its own. A hash has no memory, so nothing is lost by that, and in return no device
works for a reader who has stopped reading, each search can ask for more than the last one found, and a
published salt gives no other away. A seed's finds follow one another anyway, so quick ones are fetched ahead.
"""

import hashlib
import math
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from operator import call
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypedDict, TypeVar, Unpack

from powsmith.errors import NoSolution
from powsmith.puzzles import Job, Solution
from powsmith.puzzles.conditions import Condition
from powsmith.salts.values import LARGEST_WORD, read_number

if TYPE_CHECKING:
    from powsmith.engine import Engine

Find = TypeVar("Find")
Where: TypeAlias = "str | Sequence[str] | Engine | None"
_AHEAD_SECONDS = 0.02  # A scan fetches as many finds as have been read in so long.
_LEAST_AHEAD = 16  # The nonces after a scan's last find are hashed again, which fewer finds would not repay.


class Options(TypedDict, total=False):
    timeout: float | None  # In seconds, for the whole call.
    seed: int | None  # The same seed gives the same finds on any device. Default: a random start.
    device: Where
    threads: int | None


class Wanted(Protocol):
    """A pattern. Devices test its `condition`, which may let more through than `matches` does."""

    @property
    def condition(self) -> Condition: ...

    @property
    def expected(self) -> float: ...

    def matches(self, digest: bytes) -> bool: ...

    def beyond(self, digest: bytes) -> "Wanted | None": ...


class Goal(Generic[Find]):
    """What `create2` and its kin return. Making one checks the input; its methods search."""

    def __init__(
        self,
        wanted: Wanted,
        job: Callable[[bytes, Condition], Job],
        result: Callable[[bytes, Solution], Find],
    ) -> None:
        """Both functions take a stem: 32 arbitrary bytes, of which they make the salt around its nonce."""
        self._wanted, self._job, self._result = wanted, job, result

    @property
    def expected(self) -> float:
        """The mean number of hashes for each find."""
        return self._wanted.expected

    def job(self) -> Job:
        """For an `Engine` of your own, as in a benchmark. Its solutions may have the wrong letter case."""
        return self._job(os.urandom(32), self._wanted.condition)

    def find(self, **options: Unpack[Options]) -> Find:
        """One find. A timeout (`TimeoutError`) or Ctrl-C stops the search."""
        for found in self.stream(1, **options):
            return found
        raise TimeoutError(f"nothing was found within {options.get('timeout')} s")

    async def find_async(self, **options: Unpack[Options]) -> Find:
        """As `find`, leaving the event loop free. Cancelling the task stops the search."""
        async for found in self.stream(1, **options):
            return found
        raise TimeoutError(f"nothing was found within {options.get('timeout')} s")

    def stream(
        self, count: int | None = None, *, best: bool = False, **options: Unpack[Options]
    ) -> "Stream[Find]":
        """Different finds, for `for` or `async for`, until there are `count` or the timeout ends it.

        With `best`, each has more zeros than the one before.
        """
        return Stream(self, count, best, **options)


class Stream(Generic[Find]):
    """It searches only while its next find is awaited."""

    def __init__(
        self,
        goal: Goal[Find],
        count: int | None,
        best: bool,
        timeout: float | None = None,
        seed: int | None = None,
        device: Where = None,
        threads: int | None = None,
    ) -> None:
        if timeout is not None and not (isinstance(timeout, int | float) and 0 <= timeout < math.inf):
            raise ValueError(f"timeout must be a number of seconds, 0 or more, not {timeout!r}")
        self._goal, self._best, self._device, self._threads = goal, best, device, threads
        self._left = math.inf if count is None else read_number(count, "the count", 1, (1 << 64) - 1)
        self._started, self._found = time.monotonic(), 0
        self._deadline = None if timeout is None else self._started + timeout
        self._ahead: deque[Solution] = deque()  # What the next searches would find.
        self._wanted = goal._wanted
        self._seeded = seed is not None
        self._stem, self._nonce = bytes(32), 0  # Where the next search starts. A seed of 0 leaves it here.
        if seed is None:
            self._move_on(os.urandom(32))
        elif read_number(seed, "the seed", 0, LARGEST_WORD) != 0:
            self._move_on(seed.to_bytes(32))

    @property
    def expected(self) -> float:
        """The mean number of hashes for the next find."""
        return self._wanted.expected

    def __iter__(self) -> Iterator[Find]:
        with suppress(TimeoutError):
            while self._left:
                job, options = self._next_search()
                engine, timeout = self._engine(), self._time_left()
                try:
                    if nonces := self._nonces_to_scan(job):
                        self._ahead += engine.find_all(job, timeout, nonces=nonces)
                    if self._ahead:
                        solution = self._ahead[0]
                    else:
                        solution = engine.find(job, self._time_left(), **options)
                except NoSolution:
                    solution = None
                yield from self._settle(job, solution)

    async def __aiter__(self) -> AsyncIterator[Find]:
        import asyncio

        engine = await asyncio.to_thread(self._engine)  # Importing a back end would hold up the loop.
        with suppress(TimeoutError):
            while self._left:
                # An easy search is done at once, and would never give the loop a turn.
                await asyncio.sleep(0)
                job, options = self._next_search()
                try:
                    async with asyncio.timeout(self._time_left()):
                        if nonces := self._nonces_to_scan(job):
                            self._ahead += await engine.scan(job, nonces=nonces)
                        if self._ahead:
                            solution = self._ahead[0]
                        else:
                            solution = await engine.solve(job, check_on=call, **options)
                except NoSolution:
                    solution = None
                for found in self._settle(job, solution):
                    yield found

    def _engine(self) -> "Engine":
        from powsmith.engine import Engine, shared_engine

        if isinstance(self._device, Engine):
            return self._device
        return shared_engine(self._device, self._threads)

    def _time_left(self) -> float | None:
        if self._deadline is None:
            return None
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def _next_search(self) -> tuple[Job, dict[str, Any]]:
        job = self._goal._job(self._stem, self._wanted.condition)
        if not self._seeded:
            return job, {}
        return job, {"nonces": self._nonces_left(job), "lowest": True}

    def _nonces_left(self, job: Job) -> range:
        return range(self._nonce % job.puzzle.nonces, job.puzzle.nonces)

    def _nonces_to_scan(self, job: Job) -> range | None:
        """Those that should hold the next finds, if starting a search for each would take much of its time.

        Where a job has rows, each find has a new stem, and with `best` a new condition.
        """
        if self._ahead or not self._seeded or self._best or job.rows > 1:
            return None
        seconds = max(time.monotonic() - self._started, _AHEAD_SECONDS)  # Or luck would set the rate.
        reading_rate = self._found / seconds
        finds = min(self._left, reading_rate * _AHEAD_SECONDS)
        if finds < _LEAST_AHEAD:
            return None
        return self._nonces_left(job)[: math.ceil(finds * self.expected)]

    def _settle(self, job: Job, solution: Solution | None) -> list[Find]:
        """The solution as a find, if it is one. Its digest is the host's own."""
        finds = []
        if solution and self._wanted.matches(solution.digest):
            finds.append(self._goal._result(self._stem, solution))
            self._found += 1
            self._left -= 1
            if self._best and (better := self._wanted.beyond(solution.digest)):
                self._wanted = better
            elif self._best:
                self._left = 0
        if self._ahead:  # Only now, so that Ctrl-C in the lines above loses nothing.
            del self._ahead[0]
        if self._seeded and solution and job.rows == 1 and solution.nonce + 1 < job.puzzle.nonces:
            self._nonce = solution.nonce + 1
        else:
            self._move_on(self._stem)
        return finds

    def _move_on(self, entropy: bytes) -> None:
        """To a new stem, so that salts never run out. A stem may be three bytes, so the nonce moves too."""
        drawn = hashlib.shake_256(entropy).digest(40)
        self._stem, self._nonce = drawn[:32], int.from_bytes(drawn[32:])
