"""Notice a device that never answers.

It counts its own ticks and reads no clock, so a machine that slept or a process that was stopped is not
taken for a hung device.
"""

from powsmith.engine.feeder import Feeder
from powsmith.errors import DeviceError

TICK_SECONDS = 1.0
LAUNCH_TICKS = 15
COMPILE_TICKS = 300  # For loading, and for a self-test, in which some drivers finish their compiling.


class Watchdog:
    def __init__(self) -> None:
        self._seen: dict[tuple[Feeder, object], int] = {}  # Ticks for which a call has been under way.

    def tick(self, feeders: list[Feeder]) -> None:
        seen, self._seen = self._seen, {}
        for feeder in feeders:
            if feeder.retired or feeder.device.is_host:
                continue
            calls: list[tuple[object, int]] = []
            if flight := feeder.waiting_for:
                launch = id(flight), feeder.landings
                calls.append((launch, LAUNCH_TICKS if flight.loaded else COMPILE_TICKS))
            if call := feeder.shelf.calling:
                calls.append((call, COMPILE_TICKS))
            for call, patience in calls:
                ticks = self._seen[feeder, call] = seen.get((feeder, call), 0) + 1
                if ticks > patience:
                    feeder.retire(DeviceError(f"it has not answered for {patience * TICK_SECONDS:g} s"))
                    feeder.device.abort()
