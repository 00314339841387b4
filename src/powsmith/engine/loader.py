"""One device's programs: loading and self-testing them off its thread, and dropping them."""

import json
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from powsmith.compiler.cost import Cost, CostModel
from powsmith.compiler.message import Bytes
from powsmith.compiler.passes import Machine
from powsmith.compiler.targets import Form
from powsmith.devices import Device
from powsmith.engine.checker import Checker
from powsmith.engine.lifetime import in_background
from powsmith.engine.pacer import Pacer
from powsmith.engine.pad_program import PadProgram
from powsmith.engine.programs import SPARE_ITERATIONS, Program, Uncompilable, build
from powsmith.engine.reference import require_pad_lines
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import Key, Search, SelfTest
from powsmith.errors import DeviceError, NotEnoughMemory, PowsmithError, PuzzleError
from powsmith.kernels import cache
from powsmith.kernels.launch import Outcome
from powsmith.kernels.plan import Limits
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import Job, Puzzle

MAX_PROGRAMS = 32  # That no search needs, and that are kept for the next.
_MAX_LOADS = 4  # At once.
_TUNE_AFTER = 1.0  # Seconds of work on one program.
_LONG_SEARCH = 1 << 31  # Operations: some 20 ms of a CPU thread, which repay a slower compilation.
# A driver that cannot compile this can compile nothing.
_CANARY = Job(Puzzle("canary", lambda a: Bytes.of([a.nonce * 3], "big"), data_size=0, digest_size=4), b"", 0)


class Choice(NamedTuple):
    """What tuning found best."""

    form: Form
    threads: int | None  # None: as many as the driver says.


def _cache_key(device: Device, recipe: Recipe) -> object:
    return "tuning", recipe.kernel().fingerprint, device.target, device.identity


def remember(device: Device, recipe: Recipe, choice: Choice) -> None:
    cache.write(_cache_key(device, recipe), json.dumps(choice).encode())


def remembered(device: Device, recipe: Recipe) -> Choice | None:
    if not (saved := cache.read(_cache_key(device, recipe))):
        return None
    (machine, *rest), threads = json.loads(saved)
    return Choice(Form(Machine(*machine), *rest), threads)


class Timing(NamedTuple):
    program: Program
    operations: float
    seconds: float


class LoadedProgram:
    """A program that has passed its self-test, with its pace and the state of its tuning."""

    def __init__(self, program: Program, costs: CostModel, cost: Cost, tuned: bool) -> None:
        self.program, self._costs = program, costs
        self.pacer = Pacer(program.capacity(cost).lanes * min(cost.operations, 1 << 16))
        self.used = time.monotonic()
        self.dropped = False
        self.seconds, self.tune_at = 0.0, _TUNE_AFTER  # Of its work: so far, and when tuning begins.
        self.tuned, self.tuning = tuned, False
        self.building = False  # Whether the tuner is compiling, which holds the GIL and a driver's locks.
        self.rival: Program | None = None  # While the tuner times it, it does the work. The tuner closes it.
        self.timings: list[Timing] = []  # Of the launches meanwhile.

    def cost(self, job: Job) -> Cost:
        return self._costs.of(job.interpret)

    def worked(self, seconds: float) -> None:
        self.seconds += seconds
        self.used = time.monotonic()

    @property
    def needs_tuning(self) -> bool:
        return not self.tuned and self.seconds > self.tune_at


class Loader:
    def __init__(
        self,
        device: Device,
        scheduler: Scheduler,
        checker: Checker,
        failed: Callable[[Search[Any], Exception], None],
    ) -> None:
        self.device, self.scheduler, self._checker, self._failed = device, scheduler, checker, failed
        self.loaded: dict[Key, LoadedProgram] = {}
        self.loading: set[Key] = set()
        self.calls: list[object] = []  # One for each call that is in the driver, the oldest first.
        self._calls_changed = threading.Condition()
        self._opening = threading.Lock()
        self._planning = threading.Lock()  # A memory plan must see what the one before it has allocated.
        self._discarded: list[Program] = []
        self._requested = self._closed = False

    def in_background(self, function: Callable[[], None]) -> None:
        in_background(function, "set-up", gpu=not self.device.is_host)

    @contextmanager
    def _driver(self) -> Iterator[None]:
        """The device is open in here. Only what fails in here, or a wrong result, can count against it."""
        call = object()
        with self._calls_changed:
            if self._closed:
                raise DeviceError("it is closed")
            self.calls.append(call)
        try:
            with self._opening:
                self.device.open()
            yield
        except (PowsmithError, PuzzleError, MemoryError):
            raise
        except Exception as error:  # Whatever a device's library raises.
            raise DeviceError(str(error) or type(error).__name__) from error
        finally:
            with self._calls_changed:
                self.calls.remove(call)
                self._calls_changed.notify()

    def _open(self) -> None:
        with suppress(Exception), self._driver():  # The load tries again, and reports it.
            pass

    # On the device's thread

    def request(self, search: Search[Any], wanted: Collection[Key], limits: Limits) -> None:
        """Begin to load the search's program, unless it must wait for other loads."""
        if sum(key in wanted for key in list(self.loading)) >= _MAX_LOADS:
            return
        unwanted = [key for key in list(self.loaded) if key not in wanted]  # Copies, as loads change both.
        unwanted.sort(key=lambda key: self.loaded[key].used, reverse=True)
        for number, key in enumerate(unwanted, 1):
            if number >= MAX_PROGRAMS or key.pad_lines:
                self._drop(key)
        if search.job.pad_lines:  # The plan must see their memory free.
            self.free_discarded(lambda program: not program.memory)
        if not self._requested:  # The device opens while the first kernel is compiled.
            self._requested = True
            self.in_background(self._open)
        self.loading.add(search.key)
        self.in_background(partial(self._load, search, limits))

    def _drop(self, key: Key) -> None:
        with self.scheduler.lock:  # The tuner must not put a winner in its place meanwhile.
            loaded = self.loaded.pop(key)
            loaded.dropped = True
        self.discard(loaded.program)

    def free_discarded(self, in_use: Callable[[Program], bool]) -> None:
        """Closing a program may wait for the compiler, so that is left to another thread."""
        for program in [program for program in list(self._discarded) if not in_use(program)]:
            self._discarded.remove(program)
            program.release()
            self.in_background(partial(self._close, program))

    def close(self) -> None:
        """Once no launch is in flight."""
        with self.scheduler.lock:
            self._closed = True
            programs, self._discarded = self._discarded, []
            for loaded in self.loaded.values():
                loaded.dropped = True
                programs.append(loaded.program)
            self.loaded = {}
        with self._calls_changed:
            self._calls_changed.wait_for(lambda: not self.calls)
        for close in *(program.close for program in programs), self.device.close:
            with suppress(Exception):  # A broken device may fail at this too.
                close()

    # On other threads

    def _close(self, program: Program) -> None:
        with suppress(Exception):
            if self.device.is_host:  # Its programs need no open device, and outlive a closed one.
                program.close()
            else:
                with self._driver():
                    program.close()

    def discard(self, program: Program) -> None:
        with self.scheduler.lock:
            if not self._closed:
                self._discarded.append(program)
                self.scheduler.wake()
                return
        self._close(program)

    def _run(self, test: SelfTest) -> Outcome:
        self.scheduler.add(test)
        while not test.ends_within(1):
            if self._closed:
                test.cancel()
        if test.cancelled():
            raise DeviceError("it is closed")
        return test.result()

    def proved(self, program: Program, job: Job, cost: Cost) -> Program:
        try:
            self._checker.prove(program, job, cost, self._run)
        except BaseException:
            self.discard(program)
            raise
        return program

    def plain_program(self, recipe: Recipe, form: Form) -> Program:
        artifact = build(recipe, form)
        with self._driver():
            return Program(self.device, artifact, form)

    def _load(self, search: Search[Any], limits: Limits) -> None:
        job = search.job
        try:
            recipe = Recipe(job.puzzle, search.key.kind, self.device.target)
            kernel = recipe.kernel(Form(team=self._team(job)))
            require_pad_lines(kernel, job)
            costs = CostModel(kernel.nodes)
            cost = costs.of((job.self_test or job).interpret)
            self.require_iterations(cost)
            long = search.expected * cost.operations > _LONG_SEARCH
            program, tuned = self._program(recipe, job, bool(kernel.sweeps), limits, long)
            loaded = LoadedProgram(self.proved(program, job, cost), costs, cost, tuned)
            with self.scheduler.lock:
                if not self._closed:
                    self.loaded[search.key] = loaded
                    return
            self.discard(program)
        except BaseException as error:  # A user's hash may raise anything.
            if not self._closed and not self.scheduler.closed:
                self._failed(search, error if isinstance(error, Exception) else PuzzleError(repr(error)))
        finally:
            self.loading.discard(search.key)
            self.scheduler.wake()

    def _team(self, job: Job) -> int:
        """So that the first trace is one that the plan needs too."""
        if not job.pad_lines:
            return 1
        with self._driver():
            return self.device.models(0)[0].team

    def allows(self, cost: Cost) -> bool:
        return not self.device.iterations or cost.iterations + SPARE_ITERATIONS <= self.device.iterations

    def require_iterations(self, cost: Cost) -> None:
        if not self.allows(cost):
            raise Uncompilable(
                f"its driver allows {self.device.iterations:,} iterations of loops in one hash"
            )

    def _program(
        self, recipe: Recipe, job: Job, has_pad: bool, limits: Limits, long: bool
    ) -> tuple[Program, bool]:
        """The best form that is known, and whether it needs no tuning."""
        try:
            if has_pad:
                with self._planning, self._driver():
                    return PadProgram(self.device, recipe, job.pad_lines, limits), False
            choice = remembered(self.device, recipe)
            untuned = recipe.target.favourite(recipe.kernel()) if long else recipe.forms()[0]
            program = self.plain_program(recipe, choice.form if choice else untuned)
            if choice and choice.threads:
                program.threads = choice.threads
            return program, bool(choice) and not self.device.is_host  # A CPU has yet to race a second copy.
        except NotEnoughMemory:
            raise
        except DeviceError as error:
            canary = Recipe(_CANARY.puzzle, _CANARY.test.kind, self.device.target)
            try:
                self.discard(self.plain_program(canary, canary.forms()[0]))
            except DeviceError:
                raise error from None
            raise Uncompilable(str(error)) from error
