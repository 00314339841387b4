"""Which devices work: starting them, seeking GPUs, resting the CPU, and failing when none is left."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from powsmith.devices import Device, Fleet, Limits, registry
from powsmith.engine import lifetime
from powsmith.engine.checker import Checker
from powsmith.engine.driver import Driver
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import Key, Search
from powsmith.errors import DeviceError
from powsmith.puzzles import Job

log = logging.getLogger("powsmith")

GPUS_AFTER = 0.3  # Seconds of CPU search, after which it pays to look for GPUs.


class Roster:
    """An engine's threads and all that they share. A forked child, which has none of them, gets a new one."""

    def __init__(
        self,
        asked: Sequence[str | Device | Fleet],
        threads: int | None,
        limits: Callable[[], Limits],
        duty: float,
    ) -> None:
        self._asked, self._threads, self.limits, self.duty = asked, threads, limits, duty
        self.scheduler, self.checker = Scheduler(), Checker(limits)
        self.drivers: list[Driver] = []
        self.cpu: Driver | None = None
        self._cpu_seconds = 0.0
        self._starting = threading.RLock()
        self._gpus_sought = bool(asked)
        self.seeking = 0
        self._hope_until = 0.0  # Until then, a fleet may still replace the last device.
        self._failed: list[tuple[str, int]] = []  # APIs and vendors.

    def start(self) -> None:
        with self._starting:
            if not self.drivers:
                names = [str(name) for name in self._asked or ["cpu"] if not isinstance(name, Device | Fleet)]
                given = [device for device in self._asked if isinstance(device, Device | Fleet)]
                chosen = (*registry.named(names, self._threads), *given)
                for fleet in (fleet for fleet in chosen if isinstance(fleet, Fleet)):
                    self._follow(fleet)  # First, as this may fail.
                for device in (device for device in chosen if isinstance(device, Device)):
                    self.add(device)

    def _follow(self, fleet: Fleet) -> None:
        """Put a fleet's devices to work, now and as they join."""

        def admit() -> None:
            for device in fleet.arrivals():
                self.add(device)
            if not all(driver.retired for driver in self.drivers):
                self._hope_until = time.monotonic() + fleet.patience

        def keep_admitting() -> None:
            try:
                with closing(fleet):
                    while not self.scheduler.closed:
                        admit()
                        self.fail_stranded()
            except Exception as error:  # Whatever its library raises.
                log.warning("no more devices can join: %s", error)
                self._hope_until = 0.0
                self.fail_stranded()

        admit()
        lifetime.in_background(keep_admitting)
        lifetime.close_first()  # Before any exit handler that the fleet's library has just added.

    def add(self, device: Device) -> None:
        """Put one more device to work."""
        driver = Driver(device, self)
        driver.duty = self.duty
        if device.name == "cpu":
            self.cpu = driver
        else:
            lifetime.wait_at_exit(driver.thread)
        with self.scheduler.changed:  # It must not take work before it is listed, nor be joined unstarted.
            driver.thread.start()
            self.drivers = [*self.drivers, driver]

    def submit(self, search: Search[Any]) -> None:
        if not self.drivers:
            self.start()
        self.scheduler.add(search)
        if all(driver.retired for driver in self.drivers):
            self.fail_stranded()

    def working_on(self, job: Job) -> list[Driver]:
        key = (job.puzzle, job.pad_rows)
        return [d for d in self.drivers if key in d.programs and not d.retired and not self.rests(d, key)]

    def throttle(self, duty: float, device: str | None) -> None:
        if device is None:
            self.duty = duty
        for driver in self.drivers:
            if device in (None, driver.device.name):
                driver.duty = duty
        self.scheduler.wake()

    def rests(self, driver: Driver, key: Key) -> bool:
        """Unless it was named, the CPU leaves a puzzle to the GPUs that have proved themselves on it."""
        if self._asked or driver is not self.cpu:
            return False
        return any(
            other is not driver and not other.retired and key in other.programs for other in self.drivers
        )

    def worked(self, driver: Driver, seconds: float) -> None:
        self._cpu_seconds += seconds
        if self._cpu_seconds > GPUS_AFTER:
            self.seek_gpus()

    def lost(self, driver: Driver) -> None:
        """A device was retired, or has no room for a search."""
        device = driver.device
        if driver.retired:
            log.warning("%s is retired: %s", device.name, driver.retired)
        if driver.retired and not self._asked and driver is not self.cpu:
            self._failed.append((device.name.partition(":")[0], device.vendor))
            self._gpus_sought = False  # Another API may still reach the card.
        self.seek_gpus()
        self.fail_stranded()

    def seek_gpus(self) -> None:
        if self._gpus_sought:
            return
        with self.scheduler.changed:
            if self._gpus_sought or self.scheduler.closed:
                return
            self._gpus_sought = True
            self.seeking += 1
        try:
            lifetime.in_background(self._add_gpus)
        except RuntimeError as error:  # No thread can be had, and nobody must wait for this one.
            log.warning("cannot look for GPUs: %s", error)
            self._end_seeking()

    def _add_gpus(self) -> None:
        try:
            if registry.forked_from_gpu_user(real=True):
                log.warning("using the CPU: GPUs do not work in a child forked after one was started")
                return
            with self._starting:
                working = {d.device.vendor for d in self.drivers if not d.retired and d is not self.cpu}
                backends = (name for name in registry.GPU_BACKENDS if not self.scheduler.closed)
                for device in registry.best_gpus(self._failed, working, backends):
                    self.add(device)
        finally:
            self._end_seeking()

    def _end_seeking(self) -> None:
        with self.scheduler.changed:
            self.seeking -= 1
            self.scheduler.changed.notify_all()
        self.fail_stranded()

    def fail_stranded(self) -> None:
        """End the searches that no device is left to run."""
        if time.monotonic() < self._hope_until and all(driver.retired for driver in self.drivers):
            return
        for search in [] if self.seeking else self.scheduler.snapshot():
            errors = [
                DeviceError(f"{d.device.name} is retired: {d.retired}")
                if d.retired
                else d.refused.get(search)
                for d in self.drivers
            ]
            if all(errors):
                search.end(errors[0] if len(errors) == 1 else DeviceError("; ".join(map(str, errors))))

    def close(self) -> None:
        self.scheduler.closed = True
        for search in self.scheduler.snapshot():
            search.cancel()
        self.scheduler.wake()
        self.checker.close()
        for driver in self.drivers:
            if not driver.loading and driver.thread is not threading.current_thread():
                driver.thread.join(1)
