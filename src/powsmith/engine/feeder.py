"""The thread that keeps one device busy."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, Protocol

from powsmith.compiler.graph import Fault
from powsmith.devices import Device
from powsmith.engine import tuner
from powsmith.engine.checker import Checker
from powsmith.engine.crew import Crew
from powsmith.engine.loaded import Loaded
from powsmith.engine.programs import Launch, Program, Uncompilable
from powsmith.engine.scheduler import Bell, Scheduler
from powsmith.engine.search import Filler, Key, Portion, Search, Trial, Warming
from powsmith.engine.shelf import Shelf
from powsmith.errors import DeviceError, NotEnoughMemory, PuzzleError
from powsmith.kernels.board import Outcome
from powsmith.kernels.plan import Limits
from powsmith.puzzles import Job, Solution

_PAD_SHARE = 0.625  # Of a turn, for a memory-hard slice of quick hashes, so that it ends within one.


class DeviceStats(NamedTuple):
    name: str
    description: str
    hashes: int
    errors: int
    retired: str | None  # Why.
    pci: str | None


class Owner(Protocol):
    scheduler: Scheduler
    checker: Checker
    crew: Crew
    limits: Callable[[], Limits]

    def rests(self, feeder: "Feeder", key: Key) -> bool: ...
    def worked(self, seconds: float, seconds_to_go: float) -> None: ...
    def lost(self, feeder: "Feeder") -> None: ...


class Flight:
    """A launch, from its start until its slices are settled."""

    def __init__(self, program: Program, portions: list[Portion], loaded: Loaded | None) -> None:
        self.program, self.portions, self.loaded = program, portions, loaded
        self.search = portions[0].search  # A memory-hard batch has no other.
        self.launch: Launch | None = None
        self.started = self.seconds = 0.0


class Action(Enum):
    SLEEP = auto()
    LAND = auto()  # Wait for the oldest launch.
    START = auto()
    RESUME = auto()  # Give the program's paused batch its next turn.
    PREEMPT = auto()  # Give up that batch, since another search needs its scratchpad.


def decide(
    head: Search[Any] | None,
    program: Program | None,
    flights: Sequence[Flight],
    paused: Flight | None,
    room: int,
) -> Action:
    """`head` is first in line and runs on `program`. At most `room` launches may be in flight."""
    if not head or not program or len(flights) >= room:
        return Action.LAND if flights else Action.SLEEP
    if flights and (program.memory or flights[-1].program is not program):
        return Action.LAND
    if not paused:
        return Action.START
    return Action.RESUME if paused.search is head else Action.PREEMPT


class Feeder:
    def __init__(self, device: Device, owner: Owner, duty: float) -> None:
        self.device, self._owner, self._scheduler, self.duty = device, owner, owner.scheduler, duty
        self.shelf = Shelf(device, owner.scheduler, owner.checker, owner.limits, self._failed)
        self.refused: dict[Search[Any], Exception] = {}  # Searches that this device cannot run.
        self.hashes = self.errors = 0
        self.progress = (0.0, 0)  # When a slice last ended, and `hashes` then.
        self.retired: str | None = None
        self.bell = Bell()
        self.waiting_for: Flight | None = None  # For the watchdog, with `landings`.
        self.landings = 0
        self._flights: deque[Flight] = deque()
        self._paused: dict[Program, Flight] = {}  # Memory-hard batches between their turns.
        self._landed = self._last_seconds = 0.0
        self._easiest_first = True

    def stats(self) -> DeviceStats:
        device = self.device
        return DeviceStats(
            device.name, device.description, self.hashes, self.errors, self.retired, device.pci
        )

    def retire(self, error: BaseException) -> None:
        """From any thread. The work goes to the other devices at once, as this one may never answer."""
        with self._scheduler.lock:
            news = not self.retired and not self._scheduler.closed
            self.errors += 1
            self.retired = self.retired or str(error) or type(error).__name__
            flights = [*self._flights, *self._paused.values()]
        for flight in flights:
            self._abandon(flight)
        self.bell.ring()
        if news:
            self._owner.lost(self)

    def _failed(self, search: Search[Any], error: Exception) -> None:
        """Whose failure it is: the puzzle's, that of the puzzle on this device, or the device's."""
        if isinstance(error, Uncompilable):
            name = search.job.puzzle.name
            self._refuse(search, PuzzleError(f"{name} cannot be compiled for {self.device.name}: {error}"))
        elif isinstance(error, NotEnoughMemory):
            self._refuse(search, error)
        elif isinstance(error, PuzzleError | MemoryError):
            search.end(error)
        else:
            self.retire(error)

    def _refuse(self, search: Search[Any], error: Exception) -> None:
        self.refused[search] = error
        search.add_done_callback(lambda _: self.refused.pop(search, None))
        self._owner.lost(self)

    def prepares(self, search: Search[Any]) -> bool:
        """Whether it has yet to load or tune the search's program."""
        if self.retired or search in self.refused or self._owner.rests(self, search.key):
            return False
        loaded = self.shelf.loaded.get(search.key)
        return not loaded or not loaded.tuned

    def run(self) -> None:
        try:
            while not self._scheduler.closed and not self.retired:
                self._tidy()
                self._step()
        except Exception as error:  # Whatever a device's library raises.
            self.retire(error)
        for flight in self._flights:
            with suppress(Exception):  # Its memory must outlive the kernel.
                if flight.launch and not flight.program.memory:
                    flight.launch.wait()
        self.shelf.close()

    # Before each step

    def _tidy(self) -> None:
        for program in [program for program, flight in self._paused.items() if flight.search.done()]:
            self._abandon(self._paused.pop(program))
        self.shelf.sweep(lambda program: any(flight.program is program for flight in self._flights))
        searches = self._scheduler.snapshot()
        for search in searches:
            if search.done():  # Ctrl-C struck its cancelling.
                self._scheduler.remove(search)
            elif not search.pinned and search not in self.refused:
                self._attend(search, searches)

    def _attend(self, search: Search[Any], searches: Sequence[Search[Any]]) -> None:
        if not (loaded := self.shelf.loaded.get(search.key)):
            if not self._owner.rests(self, search.key) and search.key not in self.shelf.loading:
                self.shelf.request(search, {other.key for other in searches})
            return
        try:
            search.cost = search.cost or loaded.cost(search.job)
            self.shelf.require_iterations(search.job, search.cost)
        except (PuzzleError, Uncompilable) as error:
            self._failed(search, error)
        if isinstance(search, Warming) and not self._owner.rests(self, search.key):
            self._begin_tuning(loaded, search.job, eager=True)

    def _begin_tuning(self, loaded: Loaded, job: Job, eager: bool) -> None:
        def tune() -> None:
            try:
                if memory := loaded.program.memory:
                    for buffer in memory:
                        self.device.touch(buffer)
                else:
                    tuner.Race(self.shelf, loaded, job, eager).run()
                loaded.tuned = True
            except tuner.Interrupted:
                loaded.tuned, loaded.tune_at = eager, 2 * loaded.seconds
            except Exception as error:  # The form that passed the self-test is still there.
                loaded.tuned = True
                if not self._scheduler.closed and not self.retired:
                    logging.getLogger("powsmith").warning("a kernel stays untuned: %s", error)
            finally:
                loaded.tuning = False
                self.bell.ring()

        if not loaded.tuned and not loaded.tuning:
            loaded.tuning = True
            try:
                self.shelf.in_background(tune)
            except RuntimeError:  # With no thread to spare, it stays untuned.
                loaded.tuned = True

    # A step

    def _program(self, search: Search[Any]) -> Program | None:
        if search.pinned:
            return search.pinned if search.pinned.device is self.device else None
        loaded = self.shelf.loaded.get(search.key)
        return (loaded.rival or loaded.program) if loaded and search.cost else None

    def _ready(self, search: Search[Any]) -> bool:
        if search.done() or not (program := self._program(search)):
            return False
        # A batch holds the scratchpad until it ends, unless a search of higher priority wants it.
        paused = self._paused.get(program)
        if paused and not paused.search.done() and search.priority <= paused.search.priority:
            return search is paused.search
        if not search.pinned and (search in self.refused or self._owner.rests(self, search.key)):
            return False
        return search.wants_work(self._beyond_recall(search))

    def _beyond_recall(self, search: Search[Any]) -> int:
        """Its hashes in this device's launches. Only a CPU gives them up as soon as it is told."""
        if not search.launches or self.device.name == "cpu":
            return 0
        return sum(p.area.size for flight in self._flights for p in flight.portions if p.search is search)

    def _rest(self) -> float | None:
        """Seconds until the duty allows a launch. None: not until the duty changes."""
        if not (duty := self.duty):
            return None
        return min(self._landed + self._last_seconds * (1 / duty - 1) - time.perf_counter(), 60)

    def _step(self) -> None:
        rest, flight = self._rest(), None
        resting = rest is None or rest > 0
        room = self.device.depth if self.duty >= 1 else 1
        with self._scheduler.lock:
            free = not resting and len(self._flights) < room and not self.retired
            line = self._scheduler.line_up(self._ready, self._easiest_first) if free else []
            program = self._program(line[0]) if line else None
            paused = self._paused.get(program) if program else None
            action = decide(line[0] if line else None, program, self._flights, paused, room)
            if program and action is Action.START:
                flight = self._board(program, [search for search in line if self._program(search) is program])
            elif program and action is Action.RESUME:
                flight = self._paused.pop(program)
            if flight:
                self._flights.append(flight)
        if flight:
            self._fly(flight)
            # Only contested turns count: a batch that ends at one parity each time would starve its rivals.
            if len(line) > 1:
                self._easiest_first = not self._easiest_first
        elif program and action is Action.PREEMPT:
            self._abandon(self._paused.pop(program))
        elif action is Action.LAND:
            self._land()
        else:
            self.bell.sleep(rest if resting else None)

    def _board(self, program: Program, line: Sequence[Search[Any]]) -> Flight:
        loaded = None if isinstance(line[0], Trial) else self.shelf.loaded.get(line[0].key)
        return Flight(program, self._scheduler.take(line, program, loaded.budget if loaded else 1), loaded)

    def _fly(self, flight: Flight) -> None:
        self.waiting_for, flight.started = flight, time.perf_counter()
        flight.launch = flight.launch or flight.program.launch([portion.slice for portion in flight.portions])
        self.waiting_for = None
        self._scheduler.launched(flight.portions, flight.launch)
        if flight.program.memory:
            self._land()

    def _claim(self, flight: Flight) -> list[Portion]:
        """Its slices, for whoever comes first to settle them: this thread, or one that retires the device."""
        with self._scheduler.lock:
            portions, flight.portions = flight.portions, []
            for index, portion in enumerate(portions):
                portion.search.launches.discard((flight.launch, index))
        return portions

    def _abandon(self, flight: Flight) -> None:
        for portion in self._claim(flight):
            if portion.search.pinned:
                portion.search.cancel()
            self._scheduler.settle(portion, again=True)

    def _land(self) -> None:
        flight = self.waiting_for = self._flights[0]
        assert flight.launch
        try:
            outcomes = flight.launch.wait()
        except BaseException:
            flight.launch = None  # Nobody must wait for it again.
            raise
        now = time.perf_counter()
        seconds = now - max(flight.started, self._landed)
        self.waiting_for, self.landings, self._landed = None, self.landings + 1, now
        self._last_seconds = seconds if flight.loaded else 0
        flight.seconds += seconds
        with self._scheduler.lock:
            self._flights.popleft()
            if outcomes is None:
                self._paused[flight.program] = flight
            portions = [] if outcomes is None else self._claim(flight)
        for portion, outcome in zip(portions, outcomes or (), strict=False):
            self._account(portion, outcome)
        if flight.loaded:
            if portions and outcomes:
                self.progress = now, self.hashes
                self._learn(flight, flight.loaded, portions, outcomes)
            self._note_work(flight.search, flight.loaded, seconds)

    def _learn(
        self, flight: Flight, loaded: Loaded, portions: list[Portion], outcomes: list[Outcome]
    ) -> None:
        if not all(outcome.complete or outcome.hits for outcome in outcomes):  # It was stopped.
            return
        pairs = zip(portions, outcomes, strict=True)
        operations = sum(done.hashes * search.cost.operations for (search, *_), done in pairs if search.cost)
        full = operations > loaded.budget / 4 and all(outcome.complete for outcome in outcomes)
        if loaded.rival and full:
            loaded.timings.append((flight.program, operations, flight.seconds))
        wanted = _PAD_SHARE * self.device.turn_seconds if flight.program.memory else self.device.seconds
        loaded.learn(operations, flight.seconds + 1e-6, wanted)

    def _note_work(self, search: Search[Any], loaded: Loaded, seconds: float) -> None:
        loaded.seconds, loaded.used = loaded.seconds + seconds, time.monotonic()
        if loaded.seconds > loaded.tune_at:
            self._begin_tuning(loaded, search.job, eager=False)
        # The first launches are too small to tell the rate.
        known = search.cost and loaded.rate and seconds > self.device.seconds / 2 and not search.done()
        operations = search.expected * search.cost.operations if search.cost else 0
        self._owner.worked(seconds, operations / loaded.rate if known else 0)

    def _account(self, portion: Portion, outcome: Outcome) -> None:
        search = portion.search
        if isinstance(search, Trial):
            search.end(outcome)
            return
        if outcome.fault:
            search.end(Fault(outcome.fault).error())
        with self._scheduler.lock:
            # An overflowed slice is counted when its halves are run.
            if (outcome.complete or search.first) and not isinstance(search, Filler):
                self.hashes += outcome.hashes
                search.hashes += outcome.hashes
            to_check, idle = search.wants_check(outcome), not search.checks
            if to_check:
                search.checks.append(partial(self._check, portion, outcome))
        if not to_check:
            self._scheduler.settle(portion, again=not outcome.complete, in_halves=bool(outcome.hits))
        elif idle:
            self._start_checks(search)

    # Off the device's thread

    def _start_checks(self, search: Search[Any]) -> None:
        def work_through() -> None:
            more = True
            while more:
                search.checks[0]()
                with self._scheduler.lock:
                    search.checks.popleft()
                    more = bool(search.checks)
                if search.todo and not search.done():
                    self._scheduler.wake()

        if search.check_on:
            with suppress(RuntimeError):  # Its loop has closed.
                search.check_on(work_through)
                return
        self._owner.crew.run(work_through)

    def _check(self, portion: Portion, outcome: Outcome) -> None:
        found: list[Solution] = []
        try:
            found = self._owner.checker.solutions(portion, outcome)
        except Exception as error:
            if type(error) is DeviceError:
                self.retire(error)
            else:
                portion.search.end(error)
        self._scheduler.settle(portion, found, again=not found)
