"""The thread that keeps one device busy: at each step it starts a launch, waits for one, or sleeps."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from powsmith.devices import Device
from powsmith.engine import intake
from powsmith.engine.accounts import Accounts
from powsmith.engine.crew import Crew
from powsmith.engine.flight import Action, Flight, decide
from powsmith.engine.loaded import Loaded
from powsmith.engine.programs import Program
from powsmith.engine.scheduler import Bell
from powsmith.engine.search import Search, Trial


class DeviceStats(NamedTuple):
    name: str
    description: str
    hashes: int
    errors: int
    retired: str | None  # Why.
    pci: str | None


class Owner(intake.Owner, Protocol):
    crew: Crew

    def worked(self, seconds: float, seconds_to_go: float) -> None: ...
    def lost(self, feeder: "Feeder") -> None: ...
    def another_runs(self, device: Device, search: Search[Any]) -> bool: ...


class Feeder:
    def __init__(self, device: Device, owner: Owner, duty: float) -> None:
        self.device, self._owner, self._scheduler, self.duty = device, owner, owner.scheduler, duty
        self.intake = intake.Intake(device, owner, self.retire)
        self.shelf = self.intake.shelf
        self.accounts = Accounts(owner.scheduler, owner.checker, owner.crew, self.retire)
        self.errors = 0
        self.progress = (0.0, 0)  # When a slice last ended, and the device's hashes then.
        self.retired: str | None = None
        self.bell = Bell()
        self.waiting_for: Flight | None = None  # For the watchdog, with `landings`.
        self.landings = 0
        self._flights: deque[Flight] = deque()
        self._paused: dict[Program, Flight] = {}  # Memory-hard batches between their turns.
        self._landed = self._last_seconds = 0.0
        self._easiest_first = True

    def stats(self) -> DeviceStats:
        device, hashes = self.device, self.accounts.hashes
        return DeviceStats(device.name, device.description, hashes, self.errors, self.retired, device.pci)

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

    def runs(self, search: Search[Any]) -> bool:
        """Whether it has proved itself on the search's kernel, and has nothing against the search."""
        return search.key in self.shelf.loaded and not self.retired and search not in self.intake.refused

    def prepares(self, search: Search[Any]) -> bool:
        """Whether it is on its way to loading or tuning the search's program. A paused device is not."""
        if self.retired or not self.duty or not self.intake.wants(search):
            return False
        loaded = self.shelf.loaded.get(search.key)
        return not loaded or not loaded.tuned

    def run(self) -> None:
        try:
            while not self._scheduler.closed and not self.retired:
                self._tidy()
                self.intake.attend()
                self._step()
        except Exception as error:  # Whatever a device's library raises.
            self.retire(error)
        for flight in self._flights:
            with suppress(Exception):  # Its memory must outlive the kernel.
                if flight.launch and not flight.program.memory:
                    flight.launch.wait()
        self.shelf.close()

    def _tidy(self) -> None:
        for program, flight in list(self._paused.items()):
            if flight.search.done() or self._holds_up(flight.search):
                self._abandon(self._paused.pop(program))
        self.shelf.sweep(
            lambda program: any(flight.program.module is program.module for flight in self._flights)
        )

    def _holds_up(self, search: Search[Any]) -> bool:
        """Whether a working device has nothing left to take but the batch that this paused one holds."""
        return not self.duty and not search.wants_work() and self._owner.another_runs(self.device, search)

    # Deciding

    def _ready(self, search: Search[Any]) -> bool:
        if search.done() or not (program := self.intake.program(search)):
            return False
        # A batch holds the scratchpad until it ends, unless a search of higher priority wants it.
        paused = self._paused.get(program)
        if paused and not paused.search.done() and search.priority <= paused.search.priority:
            return search is paused.search
        if not search.pinned and not self.intake.wants(search):
            return False
        return search.wants_work(self._beyond_recall(search))

    def _beyond_recall(self, search: Search[Any]) -> int:
        """Its hashes in this device's launches. Only the host gives them up as soon as it is told."""
        if not search.launches or self.device.is_host:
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
            head = line[0] if line else None
            program = self.intake.program(head) if head else None
            paused = self._paused.get(program) if program else None
            action = decide(head, program, self._flights, paused, room)
            if program and action is Action.START:
                flight = self._new_flight(program, line)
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

    # Acting

    def _new_flight(self, program: Program, line: Sequence[Search[Any]]) -> Flight:
        line = [search for search in line if self.intake.program(search) is program]
        loaded = None if isinstance(line[0], Trial) else self.shelf.loaded.get(line[0].key)
        return Flight(program, self._scheduler.take(line, program, loaded.budget if loaded else 1), loaded)

    def _fly(self, flight: Flight) -> None:
        self.waiting_for, flight.started = flight, time.perf_counter()
        flight.launch = flight.launch or flight.program.launch([portion.slice for portion in flight.portions])
        self.waiting_for = None
        self._scheduler.launched(flight.portions, flight.launch)
        if flight.program.memory:
            self._land()

    def _abandon(self, flight: Flight) -> None:
        with self._scheduler.lock:
            portions = flight.claim()
        for portion in portions:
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
        self.waiting_for, self._landed = None, now
        self.landings += 1
        self._last_seconds = seconds if flight.loaded else 0
        flight.seconds += seconds
        with self._scheduler.lock:
            self._flights.popleft()
            if outcomes is None:
                self._paused[flight.program] = flight
            portions = [] if outcomes is None else flight.claim()
        if portions and outcomes:
            for portion, outcome in zip(portions, outcomes, strict=True):
                self.accounts.enter(portion, outcome)
            flight.note_speed(portions, outcomes)
            if flight.loaded:
                self.progress = now, self.accounts.hashes
        if flight.loaded:
            self._note_work(flight.search, flight.loaded, seconds)

    def _note_work(self, search: Search[Any], loaded: Loaded, seconds: float) -> None:
        loaded.seconds += seconds
        loaded.used = time.monotonic()
        if loaded.seconds > loaded.tune_at:
            self.intake.begin_tuning(loaded, search.job, eager=False)
        seconds_to_go = 0.0
        # The first launches are too small to tell the rate.
        if search.cost and loaded.rate and seconds > self.device.seconds / 2 and not search.done():
            seconds_to_go = search.expected * search.cost.operations / loaded.rate
        self._owner.worked(seconds, seconds_to_go)
