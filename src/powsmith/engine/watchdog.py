"""Notice a device that never answers.

It counts its own ticks and reads no clock, so a machine that slept or a process that was stopped is not
taken for a hung device.
"""

from powsmith.engine.worker import Worker
from powsmith.errors import DeviceError

TICK_SECONDS = 1.0
LAUNCH_TICKS = 15
DISCOVERY_TICKS = 120
COMPILE_TICKS = 300  # For loading, and for a self-test, in which some drivers finish their compiling.


class Watchdog:
    def __init__(self) -> None:
        self._before: dict[object, int] = {}  # For each call that was under way at the last tick, its age.
        self._now: dict[object, int] = {}

    def age(self, call: object) -> int:
        """In ticks. A call that is not asked about after each tick is forgotten."""
        self._now[call] = self._before.get(call, 0) + 1
        return self._now[call]

    def tick(self, workers: list[Worker]) -> None:
        self._before, self._now = self._now, {}
        for worker in workers:
            if worker.retired or worker.device.is_host:
                continue
            if batch := worker.waiting_for:
                patience = LAUNCH_TICKS if batch.loaded else COMPILE_TICKS
                self._watch(worker, (batch, worker.launches), patience)
            for call in worker.loader.calls[:1]:  # Later ones may only be waiting for their turn.
                self._watch(worker, call, COMPILE_TICKS)

    def _watch(self, worker: Worker, call: object, patience: int) -> None:
        if self.age(call) > patience:
            worker.retire(DeviceError(f"it has not answered for {patience * TICK_SECONDS:g} s"))
            worker.device.abort()
