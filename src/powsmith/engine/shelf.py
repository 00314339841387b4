"""One device's programs: loading and proving them off its thread, and dropping them."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

from powsmith.compiler.cost import Cost, CostModel
from powsmith.compiler.message import Bytes
from powsmith.compiler.targets import Form
from powsmith.devices import Device
from powsmith.engine import tuner
from powsmith.engine.checker import Checker
from powsmith.engine.lifetime import in_background
from powsmith.engine.loaded import Loaded
from powsmith.engine.programs import PadProgram, Program, Uncompilable, build
from powsmith.engine.reference import require_pad_lines
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import Key, Search, Trial
from powsmith.errors import DeviceError, NotEnoughMemory, PowsmithError, PuzzleError
from powsmith.kernels.launch import Outcome
from powsmith.kernels.plan import Limits
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import Job, Puzzle

MAX_PROGRAMS = 32  # That no search needs, and that are kept for the next.
_MAX_LOADERS = 4
# A driver that cannot compile this can compile nothing.
_CANARY = Job(Puzzle("canary", lambda a: Bytes.of([a.nonce * 3], "big"), data_size=0, digest_size=4), b"", 0)


class Shelf:
    def __init__(
        self,
        device: Device,
        scheduler: Scheduler,
        checker: Checker,
        limits: Callable[[], Limits],
        failed: Callable[[Search[Any], Exception], None],
    ) -> None:
        self.device, self.scheduler, self._checker, self._limits = device, scheduler, checker, limits
        self._failed = failed
        self.loaded: dict[Key, Loaded] = {}
        self.loading: set[Key] = set()
        self.closed = False
        self.calling: object | None = None  # A new object for each call into the driver, for the watchdog.
        self._gate = threading.Lock()  # Held to open, plan, load and close.
        self._discarded: list[Program] = []
        self._opening = False

    def in_background(self, function: Callable[[], None]) -> None:
        in_background(function, "set-up", gpu=not self.device.is_host)

    def _with_device(self, function: Callable[[], Any]) -> Any:
        """Only what fails in here, or a wrong result, can count against the device."""
        with self._gate:
            if self.closed:
                raise DeviceError("it is closed")
            self.calling = object()
            try:
                self.device.open()
                return function()
            except (PowsmithError, PuzzleError, MemoryError):
                raise
            except Exception as error:  # Whatever a device's library raises.
                raise DeviceError(str(error) or type(error).__name__) from error
            finally:
                self.calling = None

    def _open(self) -> None:
        with suppress(Exception):  # The loader tries again, and reports it.
            self._with_device(lambda: None)

    # On the device's thread

    def request(self, search: Search[Any], wanted: Collection[Key]) -> None:
        """Begin to load the search's program, unless it must wait for other loaders."""
        if sum(key in wanted for key in list(self.loading)) >= _MAX_LOADERS:
            return
        unwanted = [key for key in list(self.loaded) if key not in wanted]  # Copies, as loaders change both.
        unwanted.sort(key=lambda key: self.loaded[key].used, reverse=True)
        for number, key in enumerate(unwanted, 1):
            if number >= MAX_PROGRAMS or key.pad_lines:
                self._drop(key)
        if search.job.pad_lines:  # The plan must see their memory free.
            self.sweep(lambda program: not program.memory)
        if not self._opening:  # While the kernel is compiled.
            self._opening = True
            self.in_background(self._open)
        self.loading.add(search.key)
        self.in_background(partial(self._load, search))

    def _drop(self, key: Key) -> None:
        with self.scheduler.lock:  # The tuner must not put a winner in its place meanwhile.
            loaded = self.loaded.pop(key)
            loaded.dropped = True
        self.discard(loaded.program)

    def sweep(self, in_use: Callable[[Program], bool]) -> None:
        """Close the programs that were discarded. That may wait for the compiler, so not on this thread."""
        for program in [program for program in list(self._discarded) if not in_use(program)]:
            self._discarded.remove(program)
            program.release()
            self.in_background(partial(self._close, program))

    def close(self) -> None:
        """Once no launch is in flight."""
        with self.scheduler.lock:
            self.closed = True
            programs, self._discarded = self._discarded, []
            for loaded in self.loaded.values():
                loaded.dropped = True
                programs.append(loaded.program)
            self.loaded = {}
        with self._gate:
            for close in *(program.close for program in programs), self.device.close:
                with suppress(Exception):  # A broken device may fail at this too.
                    close()

    # On other threads

    def _close(self, program: Program) -> None:
        with suppress(Exception):
            if self.device.is_host:  # Its programs need no open device, and outlive a closed one.
                program.close()
            else:
                self._with_device(program.close)

    def discard(self, program: Program) -> None:
        with self.scheduler.lock:
            if not self.closed:
                self._discarded.append(program)
                self.scheduler.wake()
                return
        self._close(program)

    def _run(self, trial: Trial) -> Outcome:
        self.scheduler.add(trial)
        while not trial.ends_within(1):
            if self.closed:
                trial.cancel()
        if trial.cancelled():
            raise DeviceError("it is closed")
        return trial.result()

    def proved(self, program: Program, job: Job, cost: Cost) -> Program:
        try:
            self._checker.prove(program, job, cost, self._run)
        except BaseException:
            self.discard(program)
            raise
        return program

    def plain_program(self, recipe: Recipe, form: Form) -> Program:
        program: Program = self._with_device(partial(Program, self.device, build(recipe, form), form))
        return program

    def _load(self, search: Search[Any]) -> None:
        job = search.job
        try:
            recipe = Recipe(job.puzzle, search.key.kind, self.device.target)
            kernel = recipe.kernel(Form(team=self._team(job)))
            require_pad_lines(kernel, job)
            costs = CostModel(kernel.nodes)
            cost = costs.of(lambda count: (job.self_test or job).interpret([count])[0])
            self.require_iterations(cost)
            program, tuned = self._program(recipe, job, bool(kernel.sweeps))
            loaded = Loaded(self.proved(program, job, cost), costs, cost, tuned)
            with self.scheduler.lock:
                if not self.closed:
                    self.loaded[search.key] = loaded
                    return
            self.discard(program)
        except BaseException as error:  # A user's hash may raise anything.
            if not self.closed and not self.scheduler.closed:
                self._failed(search, error if isinstance(error, Exception) else PuzzleError(repr(error)))
        finally:
            self.loading.discard(search.key)
            self.scheduler.wake()

    def _team(self, job: Job) -> int:
        """So that the first trace is one that the plan needs too."""
        return int(self._with_device(lambda: self.device.models(0)[0].team)) if job.pad_lines else 1

    def allows(self, cost: Cost) -> bool:
        return not self.device.iterations or cost.iterations + 16 <= self.device.iterations

    def require_iterations(self, cost: Cost) -> None:
        if not self.allows(cost):
            raise Uncompilable(
                f"its driver allows {self.device.iterations:,} iterations of loops in one hash"
            )

    def _program(self, recipe: Recipe, job: Job, has_pad: bool) -> tuple[Program, bool]:
        """The best form that is known, and whether tuning chose it."""
        try:
            if has_pad:
                make = partial(PadProgram, self.device, recipe, job.pad_lines, self._limits())
                return self._with_device(make), False
            choice = tuner.remembered(self.device, recipe)
            program = self.plain_program(recipe, choice.form if choice else recipe.forms()[0])
            if choice and choice.threads:
                program.threads = choice.threads
            return program, bool(choice)
        except NotEnoughMemory:
            raise
        except DeviceError as error:
            canary = Recipe(_CANARY.puzzle, _CANARY.test.kind, self.device.target)
            try:
                self.discard(self.plain_program(canary, canary.forms()[0]))
            except DeviceError:
                raise error from None
            raise Uncompilable(str(error)) from error
