"""Choose a kernel's form and grid by timing a few, behind a form that works.

Each rival proves itself first, and is then timed on the job that asked for it. A GPU times it on the search's
own launches, so tuning wastes none of its work.

On Zen 5, about one in 25 copies of the same machine code runs 20 to 50% slower than the rest for as long as
it stays in its pages. So a CPU races two copies of each form, even of one that an earlier process chose.
"""

import copy
import logging
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from powsmith.compiler.targets import Form
from powsmith.engine.areas import Area
from powsmith.engine.loader import Choice, LoadedProgram, Loader, Timing, remember, remembered
from powsmith.engine.programs import Program, Uncompilable
from powsmith.engine.search import Filler
from powsmith.errors import DeviceError
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import Job

log = logging.getLogger("powsmith.tuner")

_MARGIN = 1.01  # By which a rival must win.
_LAUNCHES, _HEATS = 6, 2  # A heat is so many launches. Each rival's best heat counts.
_HEAT_SECONDS = 3  # A heat that has not had its launches by then is given up.
_RAMP_SECONDS = 0.4  # Of work, in which a card that was idle raises its clocks again.
_TURN_SECONDS, _TURNS = 3e-4, 20  # On the CPU. The best of many short turns is little disturbed by others.


class Interrupted(Exception):
    """There is no work to time the rivals on, or the program is gone."""


def begin(loader: Loader, loaded: LoadedProgram, job: Job, eager: bool) -> None:
    """In the background, unless that is done or under way."""
    if loaded.tuned or loaded.tuning:
        return
    loaded.tuning = True
    try:
        loader.in_background(partial(_tune, loader, loaded, job, eager))
    except RuntimeError:  # With no thread to spare, it stays untuned.
        loaded.tuned, loaded.tuning = True, False


def _tune(loader: Loader, loaded: LoadedProgram, job: Job, eager: bool) -> None:
    try:
        if memory := loaded.program.memory:  # The memory plan has given its form.
            for buffer in memory:
                loader.device.touch(buffer)
        else:
            Race(loader, loaded, job, eager).run()
        loaded.tuned = True
    except Interrupted:
        loaded.tune_at = 2 * loaded.seconds
        loaded.tuned = eager  # Whoever waits for it would wait for ever.
    except Exception as error:  # The form that passed the self-test is still there.
        if not loader.scheduler.closed and not loaded.dropped:
            log.warning("a kernel stays untuned: %s", error)
        loaded.tuned = True  # Only now may `warm` return, and its caller exit.
    finally:
        loaded.tuning = False
        loader.scheduler.wake()


class Race:
    def __init__(self, loader: Loader, loaded: LoadedProgram, job: Job, eager: bool) -> None:
        """An `eager` race makes work of its own while the device has no other."""
        self._loader, self._loaded, self._job, self._eager = loader, loaded, job, eager
        self._recipe = Recipe(job.puzzle, job.test.kind, loader.device.target)
        self._cost, self._cold_until = loaded.cost(job), 0.0
        self._programs, self._copies = [loaded.program], Counter([loaded.program.form])

    def run(self) -> None:
        loaded, recipe = self._loaded, self._recipe
        try:
            if remembered(self._loader.device, recipe) == Choice(loaded.program.form, loaded.program.threads):
                self._race(self._new([loaded.program.form]))
                return
            self._race(self._new(recipe.forms()))
            while rivals := self._new(recipe.target.variations(recipe.kernel(), loaded.program.form)):
                self._race(rivals)
            self._race([(loaded.program, threads) for threads in dict.fromkeys(loaded.program.module.grids)])
        finally:
            with self._loader.scheduler.lock:
                loaded.rival, loaded.building = None, False
            for program in self._programs:
                if program is not loaded.program:
                    self._loader.discard(program)
        self._require_wanted()  # Else rivals may have failed only because the device was closing.
        remember(self._loader.device, recipe, Choice(loaded.program.form, loaded.program.threads))

    def _require_wanted(self) -> None:
        if self._loaded.dropped or self._loader.scheduler.closed:
            raise Interrupted

    def _new(self, forms: Sequence[Form]) -> list[tuple[Program, int]]:
        """All are built before any is timed, since building holds the GIL."""
        rivals, copies = [], 2 if self._loader.device.is_host else 1
        for form in list(forms) * copies:
            if self._copies[form] == copies:
                continue
            self._require_wanted()
            self._copies[form] += 1
            self._loaded.building = not self._eager
            try:
                program = self._loader.plain_program(self._recipe, form)
                self._programs.append(self._loader.proved(program, self._job, self._cost))
            except (DeviceError, Uncompilable):  # Too large a workgroup, say, or shuffles over too few lanes.
                continue
            rivals.append((program, program.threads))
            if self._eager and not self._loader.device.software:  # It has been idle meanwhile.
                self._cold_until = time.monotonic() + _RAMP_SECONDS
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
            for (program, threads), rate in zip(entrants, rates, strict=True):
                log.debug("%.3f of the best: %s, %d threads", rate / max(rates), program.form, threads)
            if max(rates) > rates[0] * _MARGIN:
                winner = entrants[rates.index(max(rates))]
        finally:
            with self._loader.scheduler.lock:
                loaded.rival = None
                if not loaded.dropped:
                    program, threads = winner
                    loaded.program, program.threads = program, threads

    def _rates_here(self, programs: Sequence[Program]) -> list[float] | None:
        """Hashes a second, on this thread. Only on the CPU, and if a turn would not hold the GIL for long."""
        job, capacities = self._job, [program.capacity(self._cost) for program in programs]
        rows = min(job.rows, *(capacity.rows for capacity in capacities))
        nonces = min(3 * capacities[0].lanes, job.puzzle.nonces)
        if not self._loader.device.is_host or self._cost.operations * nonces * rows > 1 << 30:
            return None

        def seconds(program: Program) -> float:
            piece = Area(0, rows, 0, nonces).slice(job, bytes(len(job.test.data)))
            started = time.perf_counter()
            if not program.run_here(piece):
                raise Interrupted
            return time.perf_counter() - started

        while seconds(programs[0]) < _TURN_SECONDS and nonces < job.puzzle.nonces:
            nonces = min(2 * nonces, job.puzzle.nonces)
        turns = [[seconds(program) for program in programs] for _ in range(_TURNS)]
        return [rows * nonces / min(times) for times in zip(*turns, strict=True)]

    def _rates_in_heats(self, entrants: Sequence[tuple[Program, int]]) -> list[float]:
        while time.monotonic() < self._cold_until:
            self._heat(*entrants[0])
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
        loaded, scheduler, rival = self._loaded, self._loader.scheduler, copy.copy(program)
        with scheduler.lock:
            loaded.rival, rival.threads, loaded.timings = rival, threads, []
        filler, deadline = Filler(self._job, rival, self._cost), time.monotonic() + _HEAT_SECONDS

        def timings() -> list[Timing]:
            return [timing for timing in loaded.timings if timing.program is rival]

        try:
            if self._eager:
                scheduler.add(filler)
            while len(timings()) < _LAUNCHES:
                self._require_wanted()
                if time.monotonic() > deadline:
                    raise Interrupted
                time.sleep(rival.device.seconds / 2)
        finally:
            filler.cancel()
            with scheduler.lock:
                loaded.rival = None
        time.sleep(rival.device.depth * max(t.seconds for t in timings()))  # For those still in flight.
        own = timings()
        return sum(timing.operations for timing in own) / sum(timing.seconds for timing in own)
