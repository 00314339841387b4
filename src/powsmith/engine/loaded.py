"""A program that has passed its self-test, and how fast it runs."""

import time

from powsmith.compiler.cost import Cost, CostModel
from powsmith.engine.programs import Program
from powsmith.puzzles import Job

_LONGEST_LAUNCH = 0.25  # Seconds, however slow the host is.
_WHILE_BUILDING = 0.1
_TUNE_AFTER = 1.0  # Seconds of work on one program.


class Loaded:
    def __init__(self, program: Program, costs: CostModel, cost: Cost, tuned: bool) -> None:
        self.program = program
        self.rival: Program | None = None  # While the tuner times it, it does the work. The tuner closes it.
        self.timings: list[tuple[Program, float, float]] = []  # The rival's launches: operations and seconds.
        self.tuned, self.tuning, self.dropped = tuned, False, False
        self.building = False  # Whether the tuner is compiling, which holds the GIL and a driver's locks.
        self.tune_at = _TUNE_AFTER
        self._costs = costs
        # Operations in a launch. It grows to fit.
        self.budget = float(program.capacity(cost).lanes * min(cost.operations, 1 << 16))
        self.seconds = 0.0  # In all.
        self.used = time.monotonic()
        self._recent_operations = self._recent_seconds = self._lag = 0.0

    def cost(self, job: Job) -> Cost:
        return self._costs.of(lambda count: job.interpret([count])[0])

    @property
    def rate(self) -> float:
        """Operations a second, or 0 before the first launch."""
        return self._recent_operations / self._recent_seconds if self._recent_seconds else 0

    def learn(self, operations: float, seconds: float, wanted: float) -> None:
        if seconds > 2 * wanted:
            # A launch gives up the GIL several times. Were the wait for busy Python threads taken for the
            # device's time, launches would shrink to nothing; they must outlast that wait instead.
            asked = time.perf_counter()
            time.sleep(0)
            self._lag = (self._lag + time.perf_counter() - asked) / 2
        else:
            self._lag *= 0.95
        wanted = max(wanted, min(8 * self._lag, _LONGEST_LAUNCH), _WHILE_BUILDING if self.building else 0)
        self._recent_operations = 0.7 * self._recent_operations + operations
        self._recent_seconds = 0.7 * self._recent_seconds + seconds
        self.budget = max(1, min(self.rate * wanted, 16 * self.budget))
