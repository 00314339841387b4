"""Which search goes next, and the bookkeeping of slices that are out.

A caller's thread may be interrupted at any instruction. So it changes nothing here but single entries of a
dict, under a lock of C's, and the engine's threads drop whatever it has left half done.
"""

import _thread
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter, call
from typing import Any

from powsmith.engine.programs import Launch, Program
from powsmith.engine.search import Portion, Runner, Search, Trial
from powsmith.kernels.launch import MAX_SLICES
from powsmith.puzzles import Solution


class Bell:
    """Wakes one thread. A ring that comes while it is awake ends its next sleep at once."""

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()

    def ring(self) -> None:
        if self._lock.locked():
            with suppress(RuntimeError):  # Another thread has just rung.
                self._lock.release()

    def sleep(self, seconds: float | None = None) -> bool:
        """Whether it was rung."""
        return self._lock.acquire(timeout=-1 if seconds is None else seconds)


class Scheduler:
    """Only the highest priority that has work runs. Within it, each device alternates between two orders.

    One is least expected work first, so an easy search never waits behind hard ones. The other is longest
    unserved first, so none starves. Futures are completed outside the lock, since they call back.
    """

    def __init__(self) -> None:
        self.lock = _thread.RLock()
        self.searches: dict[Search[Any], None] = {}  # The longest unserved first.
        self.bells: list[Bell] = []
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
        for bell in self.bells:
            bell.ring()

    def snapshot(self) -> list[Search[Any]]:
        with self.lock:
            return list(self.searches)

    def line_up(self, ready: Callable[[Search[Any]], bool], easiest_first: bool) -> list[Search[Any]]:
        """Needs the lock. Of a queue, the earliest search takes its turn, and the others come last."""
        line = [search for search in self.searches if ready(search)]
        if len(line) < 2:
            return line
        # A self-test shares the device with whatever runs: no priority starves it, and it starves none.
        top = max((search.priority for search in line if not isinstance(search, Trial)), default=0)
        line = [search for search in line if search.priority == top or isinstance(search, Trial)]
        led, behind = set(), dict[Search[Any], None]()
        for search in sorted(
            (search for search in line if search.queue is not None), key=attrgetter("place")
        ):
            if search.queue in led:
                behind[search] = None
            led.add(search.queue)
        line = [search for search in line if search not in behind]
        if easiest_first:
            line.sort(key=attrgetter("expected"))
        return [*line, *behind]

    def take(self, line: Sequence[Search[Any]], program: Program, operations: float) -> list[Portion]:
        """Needs the lock. Slices that together should take about so many operations."""
        portions: list[Portion] = []
        taken, left = Counter[Search[Any]](), operations
        for search in line:
            assert search.cost
            each = search.cost.operations
            while search.wants_work(taken[search]):
                # A sliver of a launch would leave most lanes idle.
                if portions and (left < operations / 8 or len(portions) == MAX_SLICES or program.memory):
                    return portions
                # A search that is likely to end early may have a whole launch's slice.
                allowed = operations if search.first and search.expected * each < left else left
                portions.append(search.take(program.capacity(search.cost), allowed / each))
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

    def settle(
        self,
        portion: Portion,
        found: Sequence[Solution] = (),
        again: bool = False,
        in_halves: bool = False,
        end_on: Runner = call,
    ) -> None:
        """Close a slice's account: with its checked solutions, or to be searched `again`."""
        search = portion.search
        with self.lock:
            news = search.accept(found) if found else ()
        try:
            for solution in news:
                if search.on_solution and not search.done():
                    search.on_solution(solution)
        except BaseException as error:  # Even `sys.exit`, which would end a thread of the engine.
            search.end(error)
        with self.lock:
            search.unsettled -= portion.area.size
            if again:
                search.give_back(portion.area, in_halves)
        self.conclude(search, end_on)

    def conclude(self, search: Search[Any], end_on: Runner = call) -> None:
        """End the search if it is over. `end_on` chooses the thread, which then runs its callbacks."""
        with self.lock:
            conclusion = search.conclusion()
        if conclusion is not None and not search.done():
            end_on(partial(search.end, conclusion))
        elif search.todo:
            self.wake()
