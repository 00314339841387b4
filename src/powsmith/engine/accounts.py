"""What becomes of one device's outcomes: they are counted, and their hits are checked off its thread."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from powsmith.compiler.graph import Fault
from powsmith.engine.checker import Checker
from powsmith.engine.crew import Crew
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import Filler, Portion, Search, Trial
from powsmith.errors import DeviceError
from powsmith.kernels.launch import Outcome
from powsmith.puzzles import Solution


class Accounts:
    def __init__(
        self, scheduler: Scheduler, checker: Checker, crew: Crew, retire: Callable[[Exception], None]
    ) -> None:
        self._scheduler, self._checker, self._crew, self._retire = scheduler, checker, crew, retire
        self.hashes = 0

    def enter(self, portion: Portion, outcome: Outcome) -> None:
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
            to_check, checking = search.wants_check(outcome), bool(search.checks)
            if to_check:
                search.checks.append(partial(self._check, portion, outcome))
        if not to_check:
            again, overflowed = not outcome.complete, bool(outcome.hits)
            self._scheduler.settle(portion, again=again, in_halves=overflowed, end_on=self._crew.run)
        elif not checking:
            self._start_checks(search)

    def _start_checks(self, search: Search[Any]) -> None:
        work = partial(self._work_through, search)
        if search.check_on:
            with suppress(RuntimeError):  # Its loop has closed.
                search.check_on(work)
                return
        self._crew.run(work)

    def _work_through(self, search: Search[Any]) -> None:
        """A check stays listed while it runs, so no second thread starts on the search's checks."""
        more = True
        while more:
            search.checks[0]()
            with self._scheduler.lock:
                search.checks.popleft()
                more = bool(search.checks)
            if search.todo and not search.done():
                self._scheduler.wake()

    def _check(self, portion: Portion, outcome: Outcome) -> None:
        found: list[Solution] = []
        try:
            found = self._checker.solutions(portion, outcome)
        except Exception as error:
            if type(error) is DeviceError:
                self._retire(error)
            else:
                portion.search.end(error)
        self._scheduler.settle(portion, found, again=not found)
