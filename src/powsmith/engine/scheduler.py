"""Which search goes next, and the bookkeeping of slices that are out."""

import threading
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from powsmith.devices import Launch, Program, Slice
from powsmith.devices.base import MAX_SLICES
from powsmith.engine.search import Search
from powsmith.puzzles import Solution

Taken = list[tuple[Search[Any], Slice]]


class Scheduler:
    """Only the highest priority that has work runs. Within it, each device alternates between two orders.

    One is least expected work first, so an easy search never waits behind hard ones. The other is longest
    unserved first, so none starves. Futures are completed outside the lock, since they call back.
    """

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.searches: dict[Search[Any], None] = {}  # The longest unserved first.
        self.closed = False

    def add(self, search: Search[Any]) -> None:
        with self.changed:
            self.searches[search] = None
            self.changed.notify_all()
        search.add_done_callback(self._remove)  # type: ignore[arg-type]
        if self.closed:
            search.cancel()

    def _remove(self, search: Search[Any]) -> None:
        with self.changed:
            del self.searches[search]
            launches = list(search.launches)
            if search.job.pad_rows:  # A driver may be holding its paused batch.
                self.changed.notify_all()
        for launch, index in launches:
            launch.stop(index)

    def wake(self) -> None:
        with self.changed:
            self.changed.notify_all()

    def snapshot(self) -> list[Search[Any]]:
        with self.changed:
            return list(self.searches)

    def line_up(self, ready: Callable[[Search[Any]], bool], easiest_first: bool) -> list[Search[Any]]:
        """Needs the lock."""
        searches = [search for search in self.searches if ready(search)]
        if len(searches) > 1:
            top = max(search.priority for search in searches)
            searches = [search for search in searches if search.priority == top]
            if easiest_first:
                searches.sort(key=attrgetter("expected"))
        return searches

    def take(self, searches: Sequence[Search[Any]], program: Program, hashes: float) -> Taken:
        """Slices that together should take about `hashes`, of searches that share the first one's program."""
        taken: Taken = []
        key, left = searches[0].key, hashes
        for search in searches:
            while search.key == key and search.wants_work:
                # A sliver of a launch would leave most lanes idle.
                if taken and (left < hashes / 8 or len(taken) == MAX_SLICES or search.job.pad_rows):
                    return taken
                piece = search.take(program, hashes if search.expected < left else left)
                left -= min(piece.size, search.expected) if piece.first else piece.size
                taken.append((search, piece))
        return taken

    def served(self, taken: Taken, launch: Launch) -> None:
        with self.changed:
            ended = []
            for index, (search, _) in enumerate(taken):
                if search in self.searches:
                    self.searches[search] = self.searches.pop(search)
                    search.launches.add((launch, index))
                else:
                    ended.append(index)
        for index in ended:
            launch.stop(index)

    def settle(
        self,
        search: Search[Any],
        piece: Slice,
        found: Sequence[Solution] = (),
        again: bool = False,
        had_hits: bool = False,
    ) -> None:
        """Close a slice's account: with its checked solutions, or to be searched `again`."""
        if found and search.first:
            return search.end(found[0])
        if search.on_solution:
            try:
                for solution in found:
                    if not search.done():
                        search.on_solution(solution)
            except BaseException as error:  # Even `sys.exit`, which would end the thread that checks for all.
                return search.end(error)
        with self.changed:
            if not search.on_solution:
                search.solutions += found
            if search.best_only and found:
                score = search.job.puzzle.score
                search.solutions = [min(search.solutions, key=lambda s: (score(s.value), s.nonce, s.row))]
                search.target = search.solutions[0].value
            search.unsettled -= piece.size
            if again:
                search.give_back(piece, had_hits)
            exhausted = not search.todo and not search.unsettled
            if search.todo:
                self.changed.notify_all()
        if exhausted:
            search.exhaust()
        return None
