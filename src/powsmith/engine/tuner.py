"""Choose a kernel's form and grid by timing a few, behind a form that works.

Each rival proves itself first, and is then timed on the job that asked for it. A GPU times it on the search's
own launches, so tuning wastes none of its work.
"""

import copy
import json
import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from powsmith.compiler.cost import Cost
from powsmith.compiler.passes import Machine
from powsmith.compiler.targets import Form
from powsmith.devices import Device
from powsmith.engine.areas import Area
from powsmith.engine.loaded import Loaded
from powsmith.engine.programs import Program, Uncompilable
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import Filler
from powsmith.errors import DeviceError
from powsmith.kernels import cache
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import Job

_MARGIN = 1.01  # By which a rival must win.
_LAUNCHES, _HEATS = 6, 2  # A heat is so many launches. Each rival's best heat counts.
_HEAT_SECONDS = 3  # A heat that has not had its launches by then is given up.
_TURN_SECONDS, _TURNS = 3e-4, 40  # On the CPU. The best of many short turns is little disturbed by others.


class Choice(NamedTuple):
    form: Form
    threads: int | None  # None: as many as the driver says.


class Bench(Protocol):
    """What the tuner needs of a device's shelf."""

    device: Device
    scheduler: Scheduler

    def plain_program(self, recipe: Recipe, form: Form) -> Program: ...
    def proved(self, program: Program, job: Job, cost: Cost) -> Program: ...
    def discard(self, program: Program) -> None: ...


class Interrupted(Exception):
    """There is no work to time the rivals on, or the program is gone."""


def _key(device: Device, recipe: Recipe) -> object:
    return "tuning", recipe.kernel().fingerprint, device.target, device.identity


def remembered(device: Device, recipe: Recipe) -> Choice | None:
    if not (saved := cache.read(_key(device, recipe))):
        return None
    (machine, *rest), threads = json.loads(saved)
    return Choice(Form(Machine(*machine), *rest), threads)


class Race:
    def __init__(self, bench: Bench, loaded: Loaded, job: Job, eager: bool) -> None:
        """An `eager` race makes work of its own while the device has no other."""
        self._bench, self._loaded, self._job, self._eager = bench, loaded, job, eager
        self._recipe = Recipe(job.puzzle, job.test.kind, bench.device.target)
        self._cost = loaded.cost(job)
        self._programs: dict[Form, Program | None] = {loaded.program.form: loaded.program}

    def run(self) -> None:
        loaded, recipe = self._loaded, self._recipe
        try:
            self._race(self._new(recipe.forms()))
            while rivals := self._new(recipe.target.variations(recipe.kernel(), loaded.program.form)):
                self._race(rivals)
            self._race([(loaded.program, threads) for threads in dict.fromkeys(loaded.program.module.grids)])
        finally:
            with self._bench.scheduler.lock:
                loaded.rival, loaded.building = None, False
            for program in self._programs.values():
                if program and program is not loaded.program:
                    self._bench.discard(program)
        self._require_wanted()  # Else rivals may have failed only because the device was closing.
        choice = Choice(loaded.program.form, loaded.program.threads)
        cache.write(_key(self._bench.device, recipe), json.dumps(choice).encode())

    def _require_wanted(self) -> None:
        if self._loaded.dropped or self._bench.scheduler.closed:
            raise Interrupted

    def _new(self, forms: Sequence[Form]) -> list[tuple[Program, int]]:
        """All are built before any is timed, since building holds the GIL."""
        rivals = []
        for form in (form for form in forms if form not in self._programs):
            self._require_wanted()
            self._programs[form] = None
            self._loaded.building = not self._eager
            try:
                program = self._bench.plain_program(self._recipe, form)
                self._programs[form] = self._bench.proved(program, self._job, self._cost)
            except (DeviceError, Uncompilable):  # Too large a workgroup, say, or shuffles over too few lanes.
                continue
            rivals.append((program, program.threads))
        self._loaded.building = False
        return rivals

    def _race(self, rivals: list[tuple[Program, int]]) -> None:
        if not rivals:
            return
        loaded = self._loaded
        entrants = [(loaded.program, loaded.program.threads), *rivals]
        winner = entrants[0]
        try:
            rates = self._rates_here([program for program, _ in entrants]) or self._rates_in_heats(entrants)
            if max(rates) > rates[0] * _MARGIN:
                winner = entrants[rates.index(max(rates))]
        finally:
            with self._bench.scheduler.lock:
                loaded.rival = None
                if not loaded.dropped:
                    program, threads = winner
                    loaded.program, program.threads = program, threads

    def _rates_here(self, programs: Sequence[Program]) -> list[float] | None:
        """Hashes a second, on this thread. None if the device cannot do that."""
        job, capacity = self._job, programs[0].capacity(self._cost)
        rows = min(job.rows, *(program.capacity(self._cost).rows for program in programs))

        def seconds(program: Program, nonces: int) -> float | None:
            piece = Area(0, rows, 0, nonces).slice(job, bytes(len(job.test.data)))
            started = time.perf_counter()
            return program.run_here(piece) and time.perf_counter() - started

        nonces = min(3 * capacity.lanes, job.puzzle.nonces)
        slow = self._cost.operations * nonces * rows > 1 << 30  # A turn would hold the GIL for long.
        if slow or not self._bench.device.is_host:
            return None
        while (
            (taken := seconds(programs[0], nonces)) and taken < _TURN_SECONDS and nonces < job.puzzle.nonces
        ):
            nonces = min(2 * nonces, job.puzzle.nonces)
        if not taken:
            return None
        turns = [[seconds(program, nonces) or 1 for program in programs] for _ in range(_TURNS)]
        return [rows * nonces / min(times) for times in zip(*turns, strict=True)]

    def _rates_in_heats(self, entrants: Sequence[tuple[Program, int]]) -> list[float]:
        rates = [0.0] * len(entrants)
        for _ in range(_HEATS):
            for number, entrant in enumerate(entrants):
                if not rates[number] or rates[number] > 0.9 * max(rates):
                    rates[number] = max(rates[number], self._heat(*entrant))
        return rates

    def _heat(self, program: Program, threads: int) -> float:
        """Operations a second, from idle to idle, since launches in flight together blur each other's times.

        A device finishes one program's launches before it starts another's, and a copy is another.
        """
        loaded, scheduler, rival = self._loaded, self._bench.scheduler, copy.copy(program)
        with scheduler.lock:
            loaded.rival, rival.threads, loaded.timings = rival, threads, []
        filler, deadline = Filler(self._job, rival, self._cost), time.monotonic() + _HEAT_SECONDS
        try:
            if self._eager:
                scheduler.add(filler)
            while len(own := [timing for timing in loaded.timings if timing[0] is rival]) < _LAUNCHES:
                self._require_wanted()
                if time.monotonic() > deadline:
                    raise Interrupted
                time.sleep(rival.device.seconds / 2)
        finally:
            filler.cancel()
            with scheduler.lock:
                loaded.rival = None
        time.sleep(rival.device.depth * max(timing[2] for timing in own))  # For those still in flight.
        own = [timing for timing in loaded.timings if timing[0] is rival]
        return sum(timing[1] for timing in own) / sum(timing[2] for timing in own)
