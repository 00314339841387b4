"""Searches: each is a future, and the part of its rows and nonces that nobody has taken yet."""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeVar

from powsmith.compiler.cost import Cost
from powsmith.engine.areas import Area, cut
from powsmith.engine.future import SafeFuture
from powsmith.engine.programs import Capacity, Launch, Program
from powsmith.errors import NoSolution
from powsmith.kernels.launch import HIT_CAPACITY, Outcome, Slice
from powsmith.puzzles import Job, Puzzle, Solution
from powsmith.puzzles.criteria import Criterion, Kind
from powsmith.puzzles.odds import STRETCHES, SURE, balanced

Result = TypeVar("Result")
Runner = Callable[[Callable[[], None]], object]  # It has a function called, on some thread.
_ROWS_TOGETHER = 256
_BRIEF_OPERATIONS = 1 << 17  # A core does so many in about the time that it takes to start a launch.


class Key(NamedTuple):
    """Searches with equal keys run on one program."""

    puzzle: Puzzle
    kind: Kind
    pad_lines: int

    @classmethod
    def of(cls, job: Job) -> "Key":
        return cls(job.puzzle, job.test.kind, job.pad_lines)


class Portion(NamedTuple):
    """A slice that is out on a device, with the test that it was given."""

    search: "Search[Any]"
    area: Area
    test: Criterion
    slice: Slice


class Search(SafeFuture[Result]):
    """Cancelling the future stops the search. `priority` may be changed while it runs: higher goes first.

    Everything below `__await__` is the engine's, and guarded by its scheduler's lock.
    """

    first = False  # Whether a hit ends its slice.
    best: Solution | None = None  # So far, of a search for the best. It stays after a cancel or a timeout.
    on_solution: Callable[[Solution], Any] | None = None
    check_on: Runner | None = None
    engine: object = None  # So that it is not dropped, and closed, under the search.
    queue: object = None
    place = 0  # In its queue.
    pinned: Program | None = None  # The only program that may run it.

    def __init__(self, job: Job, areas: Sequence[Area], priority: float = 0) -> None:
        super().__init__()
        self.job, self.priority, self.test, self.key = job, priority, job.test, Key.of(job)
        self.hashes = 0
        self.expected: float = sum(area.size for area in areas)  # The mean number of hashes that it takes.
        self.cost: Cost | None = None  # Known once a device has its program.
        self.todo = [area for area in reversed(areas) if area.size]
        self.unsettled = 0  # Hashes in the slices that are running or being checked.
        self.checks: deque[Callable[[], None]] = deque()  # Of slices whose hits wait for the host.
        self.launches: set[tuple[Launch, int]] = set()  # Each with the slice's place in it.

    @property
    def priority(self) -> float:
        return self._priority

    @priority.setter
    def priority(self, priority: float) -> None:
        """Every device compares it with the others', so one that has no order would stop them all."""
        if not hasattr(priority, "__float__") or priority != priority:
            raise ValueError(f"the priority must be a number, not {priority!a}")
        self._priority = priority

    def wait(self, timeout: float | None = None) -> Result:
        """The result. A timeout or Ctrl-C cancels the search."""
        try:
            if not self.ends_within(timeout) and self.cancel():
                return self._timed_out(TimeoutError(f"no solution within {timeout:g} s"))
            return self.result()
        finally:
            self.cancel()

    def __await__(self) -> Generator[Any, None, Result]:
        """Cancelling the task that awaits it cancels the search."""
        from powsmith.engine.bridge import result_of

        return result_of(self).__await__()

    def _timed_out(self, error: TimeoutError) -> Result:
        raise error

    def wants_work(self, running: float = 0) -> bool:
        """Of a device that already has `running` of its hashes, and cannot take them back."""
        return bool(self.todo) and len(self.checks) < 4

    def wants_help(self, overhead: float) -> bool:
        """Of an idle device, although it wants no work. Joining costs as much time as so many hashes."""
        return False

    def _useful(self, capacity: Capacity) -> tuple[float, float]:
        """The most hashes, and the most rows, that are worth having in one slice."""
        return HIT_CAPACITY / 4 / max(self.test.probability, 2**-64), capacity.rows

    def take(self, capacity: Capacity, hashes: float) -> Portion:
        """The next slice: about `hashes` large, or less if more would be of no use."""
        useful, rows = self._useful(capacity)
        least = 1
        if self.job.pad_lines:  # A memory-hard batch takes as long with idle lanes as with full ones.
            least, hashes = min(capacity.lanes, HIT_CAPACITY // 2), max(hashes, capacity.lanes)
        capacity = capacity._replace(rows=int(min(rows, capacity.rows)))
        area, rest = cut(self.todo.pop(), capacity, hashes, useful, least)
        self.todo += reversed(rest)
        self.unsettled += area.size
        return Portion(self, area, self.test, area.slice(self.job, self.test.data, self.first))

    def settle(self, area: Area, again: Sequence[Area]) -> None:
        """The slice is no longer out. The areas in `again` have yet to be searched."""
        self.unsettled -= area.size
        self.todo += [part for part in reversed(again) if part.size]

    def wants_check(self, outcome: Outcome) -> bool:
        """An overflowed slice is checked when its halves have been run."""
        return bool(outcome.hits) and (outcome.complete or self.first) and not self.done()

    def accept(self, found: Sequence[Solution]) -> Sequence[Solution]:
        """Take note of checked solutions, and give those that `on_solution` should hear of."""
        return ()

    def conclusion(self) -> Result | Exception | None:
        """What the search ends with, if it is over."""
        return None

    @property
    def exhausted(self) -> bool:
        return not self.todo and not self.unsettled


def rows_for_one(hashes: float, capacity: Capacity) -> int:
    """To search together, if one solution is wanted and takes so many hashes.

    Rows share the work on a nonce. But every lane finishes all its rows before it stops for a hit, so the
    waste grows with their number as the cost for each hash falls. The square root balances the two.
    """
    return max(1, int(min(math.sqrt(hashes / capacity.lanes), capacity.rows)))


class _One(Search[Solution]):
    def __init__(self, job: Job, areas: Sequence[Area], priority: float) -> None:
        super().__init__(job, areas, priority)
        self.expected = min(self.expected, job.expected)
        self._found: Solution | None = None

    @property
    def _likely(self) -> float:
        """Hashes to a solution. A user's hash may meet its condition far more seldom than chance would."""
        return max(self.job.expected, self.hashes / 64)

    def conclusion(self) -> Solution | Exception | None:
        if self._found or not self.exhausted:
            return self._found
        return NoSolution("no nonce in the range solves")


class First(_One):
    """Any one solution, sought from a random nonce on."""

    first = True

    def __init__(self, job: Job, area: Area, priority: float) -> None:
        # Each group of rows is searched whole before the next, so only the first starts at random.
        band, later = area.split_rows(_ROWS_TOGETHER)
        before, after = band.split_nonces(area.random_offset())
        super().__init__(job, [after, before, later], priority)
        self.area = area

    def wants_work(self, running: float = 0) -> bool:
        """A further slice would be hashed for nothing, and delay the answer, if one that runs solves."""
        likely_solved = running * SURE >= self._likely or self.unsettled >= SURE * self._likely
        return bool(self.todo) and not self.checks and not likely_solved

    def wants_help(self, overhead: float) -> bool:
        """The slices that are out are sure to solve, but more devices solve sooner."""
        devices = max(1, self.unsettled / (SURE * self._likely))
        saved = self._likely / devices - self._likely / (devices + 1)
        return bool(self.todo) and not self.checks and saved > overhead

    def _useful(self, capacity: Capacity) -> tuple[float, float]:
        hashes = SURE * self._likely
        if self.job.pad_lines:  # No hit ends a batch, and a full one takes several times as long.
            start_cost = 2 * capacity.cores  # One hash alone takes as long as so many do at the full rate.
            part_of_a_batch = max(capacity.cores, balanced(start_cost, self._likely))
            if part_of_a_batch < capacity.lanes:
                hashes = min(hashes, part_of_a_batch)
        return hashes, rows_for_one(self._likely, capacity)

    def accept(self, found: Sequence[Solution]) -> Sequence[Solution]:
        self._found = self._found or found[0]
        return ()


class Lowest(_One):
    """The solution with the lowest row, and in it the lowest nonce."""

    def __init__(self, job: Job, area: Area, priority: float) -> None:
        super().__init__(job, [area], priority)
        self._width = area.nonces
        self._lowest: Solution | None = None  # So far.
        self._out: set[Area] = set()

    def wants_work(self, running: float = 0) -> bool:
        """A hit ends no launch, so whatever one holds beyond the solution delays the answer."""
        likely = self._likely
        has_a_stretch = running > likely / STRETCHES / 2  # Half, since slices are rounded down.
        return bool(self.todo) and not self.checks and not has_a_stretch and self.unsettled < SURE * likely

    def take(self, capacity: Capacity, hashes: float) -> Portion:
        portion = super().take(capacity, hashes)
        self._out.add(portion.area)
        return portion

    def settle(self, area: Area, again: Sequence[Area]) -> None:
        self._out.discard(area)
        super().settle(area, again)

    def _useful(self, capacity: Capacity) -> tuple[float, float]:
        """One stretch, or more if that is hardly worth a launch.

        Rows that are searched together must all be finished, so it takes fewer than it is likely to need.
        """
        assert self.cost
        start_cost = capacity.cores * math.ceil(_BRIEF_OPERATIONS / self.cost.operations)
        four_hits = 4 * self._likely  # The host checks each, and one of four is nearly sure to come.
        worth_a_launch = min(balanced(start_cost, self._likely), four_hits)
        return max(self._likely / STRETCHES, worth_a_launch), self._likely / self._width / 4

    def accept(self, found: Sequence[Solution]) -> Sequence[Solution]:
        self._lowest = min(self._lowest or found[0], *found)
        return ()

    def conclusion(self) -> Solution | Exception | None:
        if lowest := self._lowest:
            self.todo = [
                part for area in self.todo for part in reversed(area.before(lowest.row, lowest.nonce))
            ]
            if not self.todo and not any(area.before(lowest.row, lowest.nonce) for area in self._out):
                self._found = lowest
        return super().conclusion()


class Every(Search[list[Solution]]):
    """Every solution, exactly once."""

    def __init__(self, job: Job, area: Area, priority: float) -> None:
        super().__init__(job, [area], priority)
        self._found: list[Solution] = []

    def accept(self, found: Sequence[Solution]) -> Sequence[Solution]:
        if not self.on_solution:
            self._found += found
        return found

    def conclusion(self) -> list[Solution] | None:
        return sorted(self._found) if self.exhausted else None


class Best(Search[list[Solution]]):
    """The best solution. Each improvement tightens the test of the slices that follow."""

    def __init__(self, job: Job, area: Area, priority: float) -> None:
        if job.test.rank(bytes(job.puzzle.digest_size)) is None:
            raise ValueError("no solution is the best by this condition: add AtMost, AtLeast or a Score")
        super().__init__(job, [area], priority)

    @property
    def _enough(self) -> float:
        """Hashes that are sure to tighten the test. More would only give the host needless hits to check.

        A user's hash may meet its condition far more seldom than chance would, so they at least double.
        """
        return max(4 * SURE / max(self.test.probability, 2**-64), self.hashes)

    def wants_work(self, running: float = 0) -> bool:
        return super().wants_work() and self.unsettled < self._enough

    def _useful(self, capacity: Capacity) -> tuple[float, float]:
        return self._enough, capacity.rows

    def accept(self, found: Sequence[Solution]) -> Sequence[Solution]:
        def order(solution: Solution) -> tuple[Any, int, int]:
            return self.test.rank(solution.digest), solution.nonce, solution.row

        before, self.best = self.best, min([*found, self.best or found[0]], key=order)
        if before and order(before)[0] == order(self.best)[0]:
            return ()
        self.test = self.test.tightened(self.best.digest)
        return [self.best]

    def conclusion(self) -> list[Solution] | None:
        return ([self.best] if self.best else []) if self.exhausted else None

    def _timed_out(self, error: TimeoutError) -> list[Solution]:
        return [self.best] if self.best else super()._timed_out(error)


class SelfTest(Search[Outcome]):
    """One slice for one program, which need not have proved itself. It ends with the unchecked outcome."""

    def __init__(self, job: Job, area: Area, test: Criterion, program: Program, cost: Cost) -> None:
        super().__init__(job, [area])
        self.test, self.pinned, self.cost = test, program, cost

    def take(self, capacity: Capacity, hashes: float) -> Portion:
        area = self.todo.pop()
        return Portion(self, area, self.test, area.slice(self.job, self.test.data))


class Warming(Search[None]):
    """It has no work and never ends by itself, but devices load and tune its program."""

    def __init__(self, job: Job) -> None:
        super().__init__(job, [])


class Filler(Search[None]):
    """Work without hits, for timing a program while no other search uses the device."""

    def __init__(self, job: Job, program: Program, cost: Cost) -> None:
        super().__init__(job, [Area(0, job.rows, 0, job.puzzle.nonces)], -math.inf)
        self.pinned, self.cost = program, cost

    def _useful(self, capacity: Capacity) -> tuple[float, float]:
        return math.inf, capacity.rows

    def take(self, capacity: Capacity, hashes: float) -> Portion:
        self.todo = self.todo or [Area(0, self.job.rows, 0, self.job.puzzle.nonces)]
        portion = super().take(capacity, hashes)
        return portion._replace(slice=portion.slice._replace(condition=bytes(len(self.test.data))))

    def wants_work(self, running: float = 0) -> bool:
        return True

    def wants_check(self, outcome: Outcome) -> bool:
        return False
