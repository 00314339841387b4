"""The calls that start searches, which an engine and its queues have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from powsmith.engine.areas import Area
from powsmith.engine.search import Best, Every, First, Lowest, Runner, Search
from powsmith.puzzles import Job, Solution

Result = TypeVar("Result")


def _for_one(job: Job, area: Area, priority: float, lowest: bool) -> Search[Solution]:
    return (Lowest if lowest else First)(job, area, priority)


def _for_all(
    job: Job,
    nonces: range | None,
    rows: range | None,
    priority: float,
    on_solution: Callable[[Solution], Any] | None,
    best_only: bool,
) -> Search[list[Solution]]:
    search = (Best if best_only else Every)(job, Area.of(job, rows, nonces), priority)
    search.on_solution = on_solution
    return search


class Calls(ABC):
    @abstractmethod
    def submit(self, search: Search[Any]) -> None: ...

    def _found_here(self, job: Job, area: Area) -> Solution | None:
        """On this thread, if that is quicker than making a search."""
        return None

    def _search_here(self, search: Search[Any], timeout: float | None) -> None:  # noqa: B027
        """As much as is quicker on this thread, which would only wait."""

    def _started(self, search: Search[Result]) -> Search[Result]:
        try:
            self.submit(search)
            return search
        except BaseException:  # The caller will never have it to cancel.
            search.cancel()
            raise

    def _awaited(self, search: Search[Result], timeout: float | None) -> Result:
        job = search.job
        try:
            # Scratchpads and callbacks belong to the engine's threads. This one cannot time out while it
            # checks a hit, so with a timeout it makes only quick checks.
            if not job.pad_lines and not search.on_solution and (timeout is None or job.quick_check):
                self._search_here(search, timeout)
                if isinstance(search, First | Lowest):
                    search.check_on = search.hand_to_waiter
            if not search.done():
                self.submit(search)
            return search.wait(timeout)
        finally:
            search.cancel()
            search.check_on = None  # A cycle, which would keep the engine open.

    def solve(
        self,
        job: Job,
        *,
        nonces: range | None = None,
        rows: range | None = None,
        priority: float = 0,
        lowest: bool = False,
        check_on: Runner | None = None,
    ) -> Search[Solution]:
        """Any one solution, sought from a random nonce on, or the `lowest`. It may end with NoSolution.

        Given an event loop's `call_soon_threadsafe` as `check_on`, hits are checked there instead of on a
        thread between the device and the loop. For a quick hash, that thread's waking is most of the wait.
        Given `operator.call`, they are checked on the device's own thread, which no slow check may hold.
        """
        search = _for_one(job, Area.of(job, rows, nonces), priority, lowest)
        search.check_on = check_on
        return self._started(search)

    def scan(
        self,
        job: Job,
        *,
        nonces: range | None = None,
        rows: range | None = None,
        priority: float = 0,
        on_solution: Callable[[Solution], Any] | None = None,
        best_only: bool = False,
    ) -> Search[list[Solution]]:
        """Every solution, exactly once: in the result, sorted, or passed to `on_solution` as it is found.

        With `best_only` the result has one solution at most, and `on_solution` hears of each improvement.
        It runs on a thread of the engine, for one solution at a time.
        """
        return self._started(_for_all(job, nonces, rows, priority, on_solution, best_only))

    def find(
        self,
        job: Job,
        timeout: float | None = None,
        *,
        nonces: range | None = None,
        rows: range | None = None,
        lowest: bool = False,
    ) -> Solution:
        """`solve` and wait. Wherever Ctrl-C strikes, no search is left running."""
        area = Area.of(job, rows, nonces)
        if not lowest and (found := self._found_here(job, area)):
            return found
        return self._awaited(_for_one(job, area, 0, lowest), timeout)

    def find_all(
        self,
        job: Job,
        timeout: float | None = None,
        *,
        nonces: range | None = None,
        rows: range | None = None,
        on_solution: Callable[[Solution], Any] | None = None,
        best_only: bool = False,
    ) -> list[Solution]:
        """`scan` and wait, likewise."""
        return self._awaited(_for_all(job, nonces, rows, 0, on_solution, best_only), timeout)
