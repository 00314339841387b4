"""Which searches one device runs, and on what: it has their programs loaded and tuned, or refuses them."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from powsmith.devices import Device
from powsmith.engine import tuner
from powsmith.engine.checker import Checker
from powsmith.engine.loaded import Loaded
from powsmith.engine.programs import Program, Uncompilable
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import Search, Warming
from powsmith.engine.shelf import Shelf
from powsmith.errors import DeviceError, NotEnoughMemory, PuzzleError
from powsmith.kernels.plan import Limits
from powsmith.puzzles import Job


class Owner(Protocol):
    scheduler: Scheduler
    checker: Checker

    def limits(self) -> Limits: ...
    def rests(self, device: Device, search: Search[Any]) -> bool: ...
    def reassign(self) -> None: ...


class Intake:
    def __init__(self, device: Device, owner: Owner, retire: Callable[[Exception], None]) -> None:
        self._device, self._owner, self._scheduler, self._retire = device, owner, owner.scheduler, retire
        self.shelf = Shelf(device, owner.scheduler, owner.checker, owner.limits, self._failed)
        self.refused: dict[Search[Any], Exception] = {}  # Searches that this device cannot run.

    def wants(self, search: Search[Any]) -> bool:
        return search not in self.refused and not self._owner.rests(self._device, search)

    def program(self, search: Search[Any]) -> Program | None:
        """The one that would run the search's next slice, if this device has it."""
        if pinned := search.pinned:
            return pinned if pinned.device is self._device and not pinned.released else None
        loaded = self.shelf.loaded.get(search.key)
        if not loaded or not search.cost or not self.shelf.allows(search.cost):
            return None
        return loaded.rival or loaded.program

    def attend(self) -> None:
        """Before each of the device's steps."""
        searches = self._scheduler.snapshot()
        for search in searches:
            if search.done():  # Ctrl-C struck its cancelling.
                self._scheduler.remove(search)
            elif not search.pinned and search not in self.refused:
                self._attend_to(search, searches)

    def _attend_to(self, search: Search[Any], searches: Sequence[Search[Any]]) -> None:
        if not (loaded := self.shelf.loaded.get(search.key)):
            if search.key not in self.shelf.loading and self.wants(search):
                self.shelf.request(search, {other.key for other in searches})
            return
        try:
            search.cost = search.cost or loaded.cost(search.job)
            self.shelf.require_iterations(search.cost)
        except Exception as error:  # The job's data count its loops.
            self._failed(search, error)
        if isinstance(search, Warming) and self.wants(search):
            self.begin_tuning(loaded, search.job, eager=True)

    def _failed(self, search: Search[Any], error: Exception) -> None:
        """Whose failure it is: that of the puzzle on this device, the device's, or else the search's."""
        if isinstance(error, Uncompilable):
            name = search.job.puzzle.name
            self._refuse(search, PuzzleError(f"{name} cannot be compiled for {self._device.name}: {error}"))
        elif isinstance(error, NotEnoughMemory):
            self._refuse(search, error)
        elif isinstance(error, DeviceError):
            self._retire(error)
        else:
            search.end(error)

    def _refuse(self, search: Search[Any], error: Exception) -> None:
        self.refused[search] = error
        search.add_done_callback(lambda _: self.refused.pop(search, None))
        self._owner.reassign()

    def begin_tuning(self, loaded: Loaded, job: Job, eager: bool) -> None:
        if loaded.tuned or loaded.tuning:
            return
        loaded.tuning = True
        try:
            self.shelf.in_background(partial(self._tune, loaded, job, eager))
        except RuntimeError:  # With no thread to spare, it stays untuned.
            loaded.tuned = True

    def _tune(self, loaded: Loaded, job: Job, eager: bool) -> None:
        try:
            if memory := loaded.program.memory:
                for buffer in memory:
                    self._device.touch(buffer)
            else:
                tuner.Race(self.shelf, loaded, job, eager).run()
            loaded.tuned = True
        except tuner.Interrupted:
            loaded.tune_at = 2 * loaded.seconds
            loaded.tuned = eager  # Whoever waits for it would wait for ever.
        except Exception as error:  # The form that passed the self-test is still there.
            if not self._scheduler.closed and not loaded.dropped:
                logging.getLogger("powsmith").warning("a kernel stays untuned: %s", error)
            loaded.tuned = True  # Only now may `warm` return, and its caller exit.
        finally:
            loaded.tuning = False
            self._scheduler.wake()
