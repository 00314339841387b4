"""The thread that keeps one device busy: at each step it starts a launch, waits for one, or sleeps."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol
from weakref import WeakSet

from powsmith.compiler.graph import Fault
from powsmith.devices import Device
from powsmith.engine import tuner
from powsmith.engine.batch import Action, Batch, decide
from powsmith.engine.checker import Checker
from powsmith.engine.lifetime import in_background, signals_strike_here
from powsmith.engine.loader import LoadedProgram, Loader
from powsmith.engine.programs import Program, Uncompilable
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import Filler, Portion, Search, SelfTest, Warming
from powsmith.engine.threads import Wakeup
from powsmith.errors import DeviceError, NotEnoughMemory, PuzzleError
from powsmith.kernels.launch import MAX_SLICES, Outcome
from powsmith.kernels.plan import Limits

log = logging.getLogger("powsmith")

_OVERHEAD = 0.005  # Of starting and stopping a launch, as a share of a whole one.
_CRAMPED_SECONDS = 10  # After a launch has not fitted, the device runs one slice at a time for so long.


class DeviceStats(NamedTuple):
    name: str
    description: str
    hashes: int
    errors: int
    retired: str | None  # Why.
    pci: str | None


class Supervision(Protocol):
    """What a worker needs of the supervisor, which imports it."""

    scheduler: Scheduler
    checker: Checker
    limits: Limits
    named: Sequence[Any]
    workers: "list[Worker]"

    def worked(self, seconds: float, seconds_to_go: float) -> None: ...
    def lost(self, worker: "Worker") -> None: ...
    def reassign(self) -> None: ...


class Worker:
    """Its thread starts at once."""

    def __init__(self, device: Device, supervisor: Supervision, duty: float) -> None:
        self.device, self._supervisor, self.duty = device, supervisor, duty
        self._scheduler, self.checker = supervisor.scheduler, supervisor.checker
        self.loader = Loader(device, self._scheduler, self.checker, self._failed)
        self.hashes = self.errors = self.launches = 0  # Launches count as they end.
        self.progress = (0.0, 0)  # When a slice last ended, and the device's hashes then.
        self.retired: str | None = None
        self.wakeup = Wakeup()
        self.waiting_for: Batch | None = None  # While it is in the driver, for the watchdog.
        self._refused: dict[Search[Any], Exception] = {}  # Searches that this device cannot run.
        self._running: deque[Batch] = deque()
        self._paused: dict[Program, Batch] = {}  # Memory-hard batches between their turns.
        self._last_end = self._last_seconds = 0.0  # Of a launch.
        self._cramped_until = 0.0
        self._suspects: WeakSet[Search[Any]] = WeakSet()  # Their last launch did not fit.
        self._easiest_first = True
        self.thread = in_background(self._run, device.name, gpu=not device.is_host)

    def stats(self) -> DeviceStats:
        device = self.device
        return DeviceStats(
            device.name, device.description, self.hashes, self.errors, self.retired, device.pci
        )

    def retire(self, error: BaseException) -> None:
        """From any thread. The work goes to the other devices at once, as this one may never answer."""
        if signals_strike_here():  # Half a retirement would strand other searches.
            with suppress(RuntimeError):  # No thread can be had.
                retiring = in_background(partial(self.retire, error), "retirement")
                retiring.join(1)  # It calls back, and a callback may need a lock that this thread holds.
                return
        with self._scheduler.lock:
            news = not self.retired and not self._scheduler.closed
            self.errors += 1
            self.retired = self.retired or str(error) or type(error).__name__
            batches = [*self._running, *self._paused.values()]
            if news:
                self._supervisor.lost(self)
        for batch in batches:
            self._abandon(batch)
        self.wakeup.set()
        if news:
            log.warning("%s is retired: %s", self.device.name, self.retired)
            self._supervisor.reassign()

    def _run(self) -> None:
        try:
            while not self._scheduler.closed and not self.retired:
                self._tidy()
                self._prepare()
                self._step()
        except Exception as error:  # Whatever a device's library raises.
            self.retire(error)
        for batch in self._running:
            with suppress(Exception):  # Its memory must outlive the kernel.
                if batch.launch and not batch.program.memory:
                    batch.launch.wait()
        self.loader.close()

    # Which searches it takes

    def objection(self, search: Search[Any]) -> Exception | None:
        """Why it cannot run the search, if that is known."""
        if self.retired:
            return DeviceError(f"{self.device.name} is retired: {self.retired}")
        return self._refused.get(search)

    def runs(self, search: Search[Any]) -> bool:
        """Whether it has proved itself on the search's kernel, and has nothing against the search."""
        return search.key in self.loader.loaded and not self.objection(search)

    def _others(self, search: Search[Any]) -> "list[Worker]":
        return [other for other in self._supervisor.workers if other is not self and other.runs(search)]

    def wants(self, search: Search[Any]) -> bool:
        """Unless it was named, the CPU leaves a search to the GPUs that run it."""
        resting = self.device.is_host and not self._supervisor.named and self._others(search)
        return not resting and search not in self._refused

    def prepares(self, search: Search[Any]) -> bool:
        """Whether it is on its way to loading or tuning the search's program. A paused device is not."""
        if self.retired or not self.duty or not self.wants(search):
            return False
        loaded = self.loader.loaded.get(search.key)
        return not loaded or not loaded.tuned

    def _prepare(self) -> None:
        """Have each search's program loaded, and its cost known."""
        searches = self._scheduler.snapshot()
        for search in searches:
            if search.done():  # Ctrl-C struck its cancelling.
                self._scheduler.remove(search)
            elif search.pinned or search in self._refused:
                continue
            elif loaded := self.loader.loaded.get(search.key):
                try:
                    search.cost = search.cost or loaded.cost(search.job)
                    self.loader.require_iterations(search.cost)
                except Exception as error:  # The job's data count its loops.
                    self._failed(search, error)
                if isinstance(search, Warming) and self.wants(search):
                    tuner.begin(self.loader, loaded, search.job, eager=True)
            elif search.key not in self.loader.loading and self.wants(search):
                self.loader.request(search, {other.key for other in searches}, self._supervisor.limits)

    def _failed(self, search: Search[Any], error: Exception) -> None:
        """Whose failure it is: that of the puzzle on this device, the device's, or else the search's."""
        if isinstance(error, Uncompilable):
            name = search.job.puzzle.name
            self._refuse(search, PuzzleError(f"{name} cannot be compiled for {self.device.name}: {error}"))
        elif isinstance(error, NotEnoughMemory):
            self._refuse(search, error)
        elif isinstance(error, DeviceError):
            self.retire(error)
        else:
            search.end(error)

    def _refuse(self, search: Search[Any], error: Exception) -> None:
        self._refused[search] = error
        search.add_done_callback(lambda _: self._refused.pop(search, None))
        self._supervisor.reassign()

    def _tidy(self) -> None:
        for program, batch in list(self._paused.items()):
            if batch.search.done() or self._holds_up(batch.search):
                self._abandon(self._paused.pop(program))
        running = [batch.program.module for batch in self._running]
        self.loader.free_discarded(in_use=lambda program: program.module in running)

    def _holds_up(self, search: Search[Any]) -> bool:
        """Whether a working device has nothing left to take but the batch that this paused one holds."""
        if self.duty or search.wants_work():
            return False
        return any(other.duty and other.wants(search) for other in self._others(search))

    # Deciding

    def _program(self, search: Search[Any]) -> Program | None:
        """The one that would run the search's next slice, if this device has it."""
        if pinned := search.pinned:
            return pinned if pinned.device is self.device and not pinned.released else None
        loaded = self.loader.loaded.get(search.key)
        if not loaded or not search.cost or not self.loader.allows(search.cost):
            return None
        return loaded.rival or loaded.program

    def _ready(self, search: Search[Any]) -> bool:
        if search.done() or not (program := self._program(search)):
            return False
        # A batch holds the scratchpad until it ends, unless a search of higher priority wants it.
        paused = self._paused.get(program)
        if paused and not paused.search.done() and search.priority <= paused.search.priority:
            return search is paused.search
        if not search.pinned and not self.wants(search):
            return False
        return search.wants_work(self._beyond_recall(search))

    def _can_help(self, search: Search[Any]) -> bool:
        """Only with a launch that stops when another device solves, so that the next search need not wait."""
        if search.done() or search.job.pad_lines or not self.device.can_stop or not self.wants(search):
            return False
        loaded = self.loader.loaded.get(search.key)
        if not loaded or not search.cost or not self._program(search):
            return False
        return search.wants_help(_OVERHEAD * loaded.pacer.budget / search.cost.operations)

    def _beyond_recall(self, search: Search[Any]) -> int:
        """Its hashes in this device's launches. Only the host gives them up as soon as it is told."""
        if not search.launches or self.device.is_host:
            return 0
        return sum(p.area.size for batch in self._running for p in batch.portions if p.search is search)

    def _rest(self) -> float | None:
        """Seconds until the duty allows a launch. None: not until the duty changes."""
        if not (duty := self.duty):
            return None
        return min(self._last_end + self._last_seconds * (1 / duty - 1) - time.perf_counter(), 60)

    def _step(self) -> None:
        batch, cramped = None, time.monotonic() < self._cramped_until
        with self._scheduler.lock:  # The duty is read here, so a search that follows a pause meets it.
            rest = self._rest()
            resting = rest is None or rest > 0
            room = 1 if cramped or self.duty < 1 else self.device.depth
            free = not resting and len(self._running) < room and not self.retired
            line = self._scheduler.line_up(self._ready, self._easiest_first) if free else []
            if free and not line and not self._running:
                line = self._scheduler.line_up(self._can_help, self._easiest_first)[:1]
            head = line[0] if line else None
            program = self._program(head) if head else None
            paused = self._paused.get(program) if program else None
            action = decide(head, program, self._running, paused, room)
            if program and action is Action.START:
                batch = self._new_batch(program, line, alone=cramped)
            elif program and action is Action.RESUME:
                batch = self._paused.pop(program)
            if batch:
                self._running.append(batch)
        if batch:
            self._start(batch)
            # Only contested turns count: a batch that ends at one parity each time would starve its rivals.
            if len(line) > 1:
                self._easiest_first = not self._easiest_first
        elif program and action is Action.PREEMPT:
            self._abandon(self._paused.pop(program))
        elif action is Action.WAIT:
            self._wait()
        else:
            self.wakeup.wait(rest if resting else None)

    # Acting

    def _new_batch(self, program: Program, line: Sequence[Search[Any]], alone: bool) -> Batch:
        line = [search for search in line if self._program(search) is program]
        loaded = None if isinstance(line[0], SelfTest) else self.loader.loaded.get(line[0].key)
        most_slices = 1 if alone or program.memory else MAX_SLICES
        portions = self._scheduler.take(line, program, loaded.pacer.budget if loaded else 1, most_slices)
        return Batch(program, portions, loaded, alone)

    def _start(self, batch: Batch) -> None:
        self.waiting_for, batch.started = batch, time.perf_counter()
        try:
            batch.launch = batch.launch or batch.program.launch([portion.slice for portion in batch.portions])
        except NotEnoughMemory as error:
            self._too_large(batch, error)
            return
        self.waiting_for = None
        self._scheduler.launched(batch.portions, batch.launch)
        if batch.program.memory:
            self._wait()

    def _too_large(self, batch: Batch, error: NotEnoughMemory) -> None:
        """Have each slice tried alone, and refuse a search that fails again then. The device goes on."""
        self.waiting_for = None
        self._cramped_until = time.monotonic() + _CRAMPED_SECONDS
        with self._scheduler.lock:
            self._running.remove(batch)
        for search in {portion.search for portion in batch.portions}:
            if search.pinned:
                search.end(error)
            elif batch.alone and search in self._suspects:
                self._refuse(search, error)
            else:
                self._suspects.add(search)
        self._abandon(batch)

    def _abandon(self, batch: Batch) -> None:
        with self._scheduler.lock:
            portions = batch.claim()
        for portion in portions:
            if portion.search.pinned:
                portion.search.cancel()
            self._scheduler.settle(portion, again=[portion.area], here=True)

    def _wait(self) -> None:
        """For the oldest launch."""
        batch = self.waiting_for = self._running[0]
        assert batch.launch
        try:
            outcomes = batch.launch.wait()
        except NotEnoughMemory as error:  # A device in another process reports a failed start here.
            self._too_large(batch, error)
            return
        except BaseException:
            batch.launch = None  # Nobody must wait for it again.
            raise
        now = time.perf_counter()
        seconds = now - max(batch.started, self._last_end)
        self.waiting_for, self._last_end = None, now
        self.launches += 1
        self._last_seconds = seconds if batch.loaded else 0
        batch.seconds += seconds
        with self._scheduler.lock:
            self._running.popleft()
            if outcomes is None:
                self._paused[batch.program] = batch
            portions = [] if outcomes is None else batch.claim()
        if portions and outcomes:
            for portion, outcome in zip(portions, outcomes, strict=True):
                self._suspects.discard(portion.search)
                self.report(portion, outcome)
            batch.note_speed(portions, outcomes)
            if batch.loaded:
                self.progress = now, self.hashes
        if batch.loaded:
            self._note_work(batch.search, batch.loaded, seconds)

    def report(self, portion: Portion, outcome: Outcome) -> None:
        search, area = portion.search, portion.area
        if isinstance(search, SelfTest):
            search.end(outcome)
            return
        if outcome.fault:
            search.end(Fault(outcome.fault).error())
        # An overflowed slice is counted when its halves are run.
        if (outcome.complete or search.first) and not isinstance(search, Filler):
            with self._scheduler.lock:
                self.hashes += outcome.hashes
                search.hashes += outcome.hashes
        if search.wants_check(outcome):
            self._scheduler.check(search, partial(self._check, portion, outcome))
        elif outcome.complete:
            self._scheduler.settle(portion)
        elif outcome.hits:  # More than it had room for.
            self._scheduler.settle(portion, again=area.split_nonces(-(-area.nonces // 2)))
        else:
            self._scheduler.settle(portion, again=[area])

    def _check(self, portion: Portion, outcome: Outcome) -> None:
        search, area, test, _ = portion
        found = []
        try:
            found = self.checker.solutions(search.job, area, test, outcome.hits, search.first, search.done)
        except Exception as error:
            if type(error) is DeviceError:
                self.retire(error)
            else:
                search.end(error)
        if found:
            self._scheduler.deliver(search, found)
        self._scheduler.settle(portion, again=[] if found else [area], here=True)

    def _note_work(self, search: Search[Any], loaded: LoadedProgram, seconds: float) -> None:
        loaded.worked(seconds)
        if loaded.needs_tuning:
            tuner.begin(self.loader, loaded, search.job, eager=False)
        seconds_to_go, rate = 0.0, loaded.pacer.rate
        # The first launches are too small to tell the rate.
        if search.cost and rate and seconds > self.device.seconds / 2 and not search.done():
            seconds_to_go = search.expected * search.cost.operations / rate
        self._supervisor.worked(seconds, seconds_to_go)
