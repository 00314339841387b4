"""The thread that keeps one device busy."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol

from powsmith.devices import Device, Launch, Limits, Outcome, Program, Slice
from powsmith.engine.checker import Checker
from powsmith.engine.lifetime import in_background
from powsmith.engine.scheduler import Scheduler, Taken
from powsmith.engine.search import Key, Search
from powsmith.errors import DeviceError, NotEnoughMemory, PuzzleError
from powsmith.puzzles import Solution

_TUNE_AFTER = 1.0  # Seconds of work on one program.
_PAD_SECONDS = 0.025  # The least for a memory-hard slice, since the device idles briefly after each.
_LONGEST_LAUNCH = 0.25  # Seconds, however slow the host is.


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
    limits: Callable[[], Limits]

    def rests(self, driver: "Driver", key: Key) -> bool: ...
    def worked(self, driver: "Driver", seconds: float) -> None: ...
    def lost(self, driver: "Driver") -> None: ...


class Loaded:
    """A program that has passed its self-test, and how fast it runs."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.budget = float(program.lanes)  # Hashes in a launch. It grows to fit.
        self.seconds = 0.0  # In all.
        self._recent_hashes = self._recent_seconds = self._lag = 0.0

    def learn(self, hashes: int, seconds: float, wanted: float) -> None:
        if seconds > 2 * wanted:
            # A launch gives up the GIL several times. Were the wait for busy Python threads taken for the
            # device's time, launches would shrink to nothing; they must outlast that wait instead.
            asked = time.perf_counter()
            time.sleep(0)
            self._lag = (self._lag + time.perf_counter() - asked) / 2
        wanted = max(wanted, min(8 * self._lag, _LONGEST_LAUNCH))
        self._recent_hashes = 0.7 * self._recent_hashes + hashes
        self._recent_seconds = 0.7 * self._recent_seconds + seconds
        self.budget = max(1, min(self._recent_hashes / self._recent_seconds * wanted, 16 * self.budget))

    def tune(self) -> None:
        try:
            self.program.tune()
        except Exception as error:  # The form that passed the self-test is still there.
            logging.getLogger("powsmith").warning("a kernel stays untuned: %s", error)


class Flight:
    def __init__(self, loaded: Loaded, taken: Taken, launch: Launch) -> None:
        self.loaded, self.taken, self.launch = loaded, taken, launch
        self.search = taken[0][0]  # A memory-hard batch has no other.
        self.started = self.seconds = 0.0


class Driver:
    def __init__(self, device: Device, owner: Owner) -> None:
        self.device, self._owner, self._scheduler = device, owner, owner.scheduler
        self.programs: dict[Key, Loaded] = {}
        self.refused: dict[Search[Any], Exception] = {}  # Searches whose scratchpad does not fit.
        self.hashes = self.errors = 0
        self.progress = (0.0, 0)  # When a slice last ended, and `hashes` then.
        self.retired: str | None = None
        self.duty = 1.0
        self.loading = False
        self._flights: deque[Flight] = deque()
        self._paused: dict[Key, Flight] = {}  # Memory-hard batches between their turns.
        self._landed = self._last_seconds = 0.0
        self._easiest_first = True
        self.thread = threading.Thread(target=self._run, name=f"powsmith {device.name}", daemon=True)

    def stats(self) -> DeviceStats:
        device = self.device
        return DeviceStats(
            device.name, device.description, self.hashes, self.errors, self.retired, device.pci
        )

    def retire(self, error: BaseException) -> None:
        with self._scheduler.changed:
            news = not self.retired and not self._scheduler.closed
            self.errors += 1
            self.retired = self.retired or str(error) or type(error).__name__
            self._scheduler.changed.notify_all()
        if news:
            self._owner.lost(self)

    def _run(self) -> None:
        try:
            while not self._scheduler.closed and not self.retired:
                self._step()
        except Exception as error:  # Whatever a device's library raises.
            self.retire(error)
        for flight in (*self._flights, *self._paused.values()):
            self._abandon(flight)  # First, as a broken device may never answer.
        for flight in self._flights:
            with suppress(Exception):  # Its memory must outlive the kernel.
                flight.launch.wait()
        with suppress(Exception):
            while self.programs:
                self.programs.popitem()[1].program.close()
            self.device.close()

    def must_load(self, search: Search[Any]) -> bool:
        unable = self.retired or search in self.refused or self._owner.rests(self, search.key)
        return not unable and search.key not in self.programs

    def _ready(self, search: Search[Any]) -> bool:
        # A batch holds the scratchpad until it ends, unless a search of higher priority wants it.
        paused = self._paused.get(search.key)
        if paused and not paused.search.done() and search.priority <= paused.search.priority:
            return search is paused.search
        if search in self.refused or (search.key in self.programs and not search.wants_work):
            return False
        return not self._owner.rests(self, search.key)

    def _step(self) -> None:
        """Launch if there is room and work; otherwise wait for a launch, or for work."""
        for key in [key for key, flight in self._paused.items() if flight.search.done()]:
            self._abandon(self._paused.pop(key))
        room = len(self._flights) < (self.device.depth if self.duty >= 1 else 1)
        with self._scheduler.changed:
            duty = self.duty
            rest = duty and self._landed + self._last_seconds * (1 / duty - 1) - time.perf_counter()
            free = room and duty and rest <= 0
            searches = self._scheduler.line_up(self._ready, self._easiest_first) if free else []
            if not searches and not self._flights:
                if not self._scheduler.closed and not self.retired:
                    self._scheduler.changed.wait(min(rest, 60) if rest > 0 else None)
                return None
            head = searches[0] if searches else None
            loaded = self.programs.get(head.key) if head else None
            alone = head and (not loaded or head.job.pad_rows)  # Nothing may be in flight beside these.
            taken = []
            if head and loaded and head.key not in self._paused and not (alone and self._flights):
                taken = self._scheduler.take(searches, loaded.program, loaded.budget)
        if loaded and taken:
            self._launch(loaded, taken)
        elif self._flights:
            return self._land()
        elif head and not loaded:
            return self._load(head)
        elif head and (flight := self._paused.pop(head.key, None)):
            if head is not flight.search:
                return self._abandon(flight)
            self._fly(flight)
        # Only contested turns count: a batch that ends at the same parity each time would starve its rivals.
        self._easiest_first ^= len(searches) > 1
        return None

    def _load(self, search: Search[Any]) -> None:
        wanted = {other.key for other in self._scheduler.snapshot()}
        for key in [key for key in self.programs if key[1] and key not in wanted and key not in self._paused]:
            self.programs.pop(key).program.close()
        self.loading = True
        try:
            program = self.device.load(*search.key, self._owner.limits())
            try:
                self._owner.checker.prove(program, search.job)
            except Exception:
                program.close()
                raise
            self.programs[search.key] = Loaded(program)
        except PuzzleError as error:
            search.end(error)
        except NotEnoughMemory as error:
            self.refused[search] = error
            search.add_done_callback(lambda _: self.refused.pop(search))
            self._owner.lost(self)
        finally:
            self.loading = False
            self._scheduler.wake()

    def _launch(self, loaded: Loaded, taken: Taken) -> None:
        try:
            launch = loaded.program.launch([piece for _, piece in taken])
        except Exception:
            for search, piece in taken:
                self._scheduler.settle(search, piece, again=True)
            raise
        self._fly(Flight(loaded, taken, launch))

    def _fly(self, flight: Flight) -> None:
        flight.started = time.perf_counter()
        self._flights.append(flight)
        self._scheduler.served(flight.taken, flight.launch)
        if flight.search.job.pad_rows:
            self._land()

    def _abandon(self, flight: Flight) -> None:
        for search, piece in self._forget(flight):
            self._scheduler.settle(search, piece, again=True)

    def _forget(self, flight: Flight) -> Taken:
        with self._scheduler.changed:
            for index, (search, _) in enumerate(flight.taken):
                search.launches.discard((flight.launch, index))
        return flight.taken

    def _land(self) -> None:
        flight = self._flights.popleft()
        loaded, pad_rows = flight.loaded, flight.search.job.pad_rows
        try:
            outcomes = flight.launch.wait()
            if outcomes is not None and len(outcomes) != len(flight.taken):
                raise DeviceError(f"it answered {len(flight.taken)} slices with {len(outcomes)} outcomes")
        except Exception:
            self._abandon(flight)
            raise
        now = time.perf_counter()
        seconds = now - max(flight.started, self._landed)
        self._landed, self._last_seconds = now, seconds
        flight.seconds += seconds
        if outcomes is None:
            self._paused[flight.search.key] = flight
        else:
            for (search, piece), outcome in zip(self._forget(flight), outcomes, strict=True):
                self._account(search, piece, outcome)
            self.progress = now, self.hashes
            if all(outcome.complete or outcome.hits for outcome in outcomes):
                wanted = max(self.device.seconds, _PAD_SECONDS if pad_rows else 0)
                loaded.learn(sum(outcome.hashes for outcome in outcomes), flight.seconds + 1e-6, wanted)
        if loaded.seconds < _TUNE_AFTER <= loaded.seconds + seconds:
            with suppress(RuntimeError):  # With no thread to spare, it stays untuned.
                in_background(loaded.tune, gpu=self.device.name != "cpu")
        loaded.seconds += seconds
        self._owner.worked(self, seconds)

    def _account(self, search: Search[Any], piece: Slice, outcome: Outcome) -> None:
        with self._scheduler.changed:
            # An overflowed slice is counted when its halves are run.
            hashes = outcome.hashes if outcome.complete or piece.first else 0
            self.hashes += hashes
            search.hashes += hashes
            to_check = bool(outcome.hits) and (outcome.complete or search.first) and not search.done()
            search.checking += to_check
        if to_check:
            self._owner.checker.later(search, partial(self._check, search, piece, outcome))
        else:
            self._scheduler.settle(search, piece, again=not outcome.complete, had_hits=bool(outcome.hits))

    def _check(self, search: Search[Any], piece: Slice, outcome: Outcome) -> None:
        """On the checker's thread."""
        found: list[Solution] = []
        trusted = True
        try:
            found = self._owner.checker.solutions(search, piece, outcome)
        except Exception as error:
            trusted = False
            if type(error) is DeviceError:
                self.retire(error)
            else:
                search.end(error)
        if not (found and search.first):
            with self._scheduler.changed:
                search.checking -= 1
        self._scheduler.settle(
            search, piece, found, again=not (trusted and outcome.complete), had_hits=trusted
        )
