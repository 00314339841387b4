"""Which search goes next, and what becomes of the slices that are out.

A caller's thread may be interrupted at any instruction. So it changes nothing here but single entries of a
dict, under a lock of C's, and the engine's threads drop whatever it has left half done.
"""

import _thread
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

from powsmith.engine.areas import Area
from powsmith.engine.programs import Launch, Program
from powsmith.engine.search import Portion, Search, SelfTest
from powsmith.engine.threads import ThreadPool, Wakeup
from powsmith.kernels.launch import Slice
from powsmith.puzzles import Solution

_MOST_BYTES = 8 << 20  # A launch whose payload is larger takes no further slice.


class _Payload:
    """The bytes that a launch's slices add to its first condition. Those with equal conditions share one."""

    def __init__(self) -> None:
        self.size, self._conditions = 0, set[bytes]()

    def add(self, piece: Slice) -> None:
        self.size += len(piece.data) + len(piece.row_data)
        if self._conditions and piece.condition not in self._conditions:
            self.size += len(piece.condition)
        self._conditions.add(piece.condition)


class Scheduler:
    """Only the highest priority that has work runs. Within it, each device alternates between two orders.

    One is least expected work first, so an easy search never waits behind hard ones. The other is longest
    unserved first, so none starves. Futures are completed outside the lock, since they call back.
    """

    def __init__(self) -> None:
        self.lock = _thread.RLock()
        self.searches: dict[Search[Any], None] = {}  # The longest unserved first.
        self.wakeups: list[Wakeup] = []  # Each device's.
        self.threads = ThreadPool()  # For checks and callbacks, so that a slow one delays no other search.
        self.closed = False

    def add(self, search: Search[Any]) -> None:
        with self.lock:
            self.searches[search] = None
        search.add_done_callback(self.remove)  # type: ignore[arg-type]
        self.wake()
        if self.closed:
            search.cancel()

    def remove(self, search: Search[Any]) -> None:
        with self.lock:
            self.searches.pop(search, None)
            launches = list(search.launches)
        for launch, index in launches:
            launch.stop(index)
        if search.job.pad_lines:  # A device may be holding its paused batch.
            self.wake()

    def wake(self) -> None:
        for wakeup in self.wakeups:
            wakeup.set()

    def snapshot(self) -> list[Search[Any]]:
        with self.lock:
            return list(self.searches)

    def line_up(self, ready: Callable[[Search[Any]], bool], easiest_first: bool) -> list[Search[Any]]:
        """Needs the lock. Of a queue, the earliest search takes its turn, and the others come last."""
        line = [search for search in self.searches if ready(search)]
        if len(line) < 2:
            return line
        # A self-test shares the device with whatever runs: no priority starves it, and it starves none.
        top = max((search.priority for search in line if not isinstance(search, SelfTest)), default=0)
        line = [search for search in line if search.priority == top or isinstance(search, SelfTest)]
        queued = sorted((search for search in line if search.queue is not None), key=attrgetter("place"))
        earliest = {search.queue: search for search in reversed(queued)}
        behind = dict.fromkeys(search for search in queued if search is not earliest[search.queue])
        line = [search for search in line if search not in behind]
        if easiest_first:
            line.sort(key=attrgetter("expected"))
        return [*line, *behind]

    def take(
        self, line: Sequence[Search[Any]], program: Program, operations: float, most_slices: int
    ) -> list[Portion]:
        """Needs the lock. Slices that together take about so many operations. Each search wants one."""
        portions: list[Portion] = []
        taken, left, payload = Counter[Search[Any]](), operations, _Payload()
        for search in line:
            assert search.cost
            each = search.cost.operations
            while not taken[search] or search.wants_work(taken[search]):
                full = len(portions) == most_slices or payload.size > _MOST_BYTES
                # A sliver of a launch would leave most lanes idle.
                if portions and (full or left < operations / 8):
                    return portions
                # A search that is likely to end early may have a whole launch's slice.
                allowed = operations if search.first and search.expected * each < left else left
                portions.append(search.take(program.capacity(search.cost), allowed / each))
                payload.add(portions[-1].slice)
                size = portions[-1].area.size
                taken[search] += size
                left -= each * (min(size, search.expected) if search.first else size)
        return portions

    def launched(self, portions: Sequence[Portion], launch: Launch) -> None:
        with self.lock:
            ended = []
            for index, (search, *_) in enumerate(portions):
                if search in self.searches:
                    del self.searches[search]
                    self.searches[search] = None
                    search.launches.add((launch, index))
                else:
                    ended.append(index)
        for index in ended:
            launch.stop(index)

    def check(self, search: Search[Any], check: Callable[[], None]) -> None:
        """Have it run where the search wants its checks, after its earlier ones."""
        with self.lock:
            search.checks.append(check)
            if len(search.checks) > 1:
                return
        self._dispatch(search, partial(self._run_checks, search))

    def _dispatch(self, search: Search[Any], function: Callable[[], None]) -> None:
        """To where the search wants its checks, or else to the pool."""
        if run := search.check_on:
            with suppress(RuntimeError):  # Its loop has closed.
                run(function)
                return
        self.threads.run(function)

    def _run_checks(self, search: Search[Any]) -> None:
        """A check stays listed while it runs, so no second thread starts on the search's checks."""
        more = True
        while more:
            search.checks[0]()
            with self.lock:
                search.checks.popleft()
                more = bool(search.checks)
            if search.todo and search in self.searches:
                self.wake()

    def deliver(self, search: Search[Any], found: Sequence[Solution]) -> None:
        """Solutions that have been checked."""
        try:
            with self.lock:
                news = search.accept(found)
            for solution in news:
                if search.on_solution and not search.done():
                    search.on_solution(solution)
        except BaseException as error:  # Even `sys.exit`, which would end a thread of the engine.
            search.end(error)

    def settle(self, portion: Portion, again: Sequence[Area] = (), here: bool = False) -> None:
        with self.lock:
            portion.search.settle(portion.area, again)
        self.conclude(portion.search, here)

    def conclude(self, search: Search[Any], here: bool) -> None:
        """End the search if it is over. Its callbacks run `here`, or else where its checks do."""
        with self.lock:
            conclusion = search.conclusion()
        if conclusion is None or search.done():
            if search.todo and search in self.searches:
                self.wake()
        elif here:
            search.end(conclusion)
        else:
            self._dispatch(search, partial(search.end, conclusion))
