"""Hash rates from running totals. The caller supplies the time.

A counter may move a hundred times a second or, for a memory-hard puzzle, once a minute. So a rate is
measured from one *move* of the counter to another, never from one sample to the next, and silence is
judged against the device's own rhythm.
"""

from collections import deque
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from powsmith.engine import DeviceStats

WINDOW = 5.0  # A rate covers at least this many seconds, once there are that many.
HISTORY = 60  # Samples kept for the sparkline.


class Reading(NamedTuple):
    """One device at one moment. `hashes` and `average` count from the first sample."""

    name: str
    description: str
    hashes: int
    errors: int
    retired: str | None
    rate: float  # Hashes per second; 0 when retired, idle, or still in its first batch.
    average: float
    history: tuple[float, ...]  # Recent rates, oldest first.
    temperature: float | None = None
    cooling: bool = False  # Paused by the temperature limit.

    @property
    def state(self) -> str:
        if self.retired is not None:
            return f"retired: {self.retired}"
        if self.cooling:
            return "cooling"
        if self.rate:
            return "working"
        return "idle" if self.hashes else "starting"


class _Move(NamedTuple):
    time: float
    hashes: int
    needs: float  # The wait before this move stays in the window until this many seconds follow it.


class _Counter:
    def __init__(self, now: float, hashes: int) -> None:
        self.first = hashes
        self.history: deque[float] = deque(maxlen=HISTORY)
        self._moves = deque([_Move(now, hashes, 0)])

    def rate(self, now: float, hashes: int) -> float:
        moves = self._moves
        if hashes != moves[-1].hashes and now > moves[-1].time:
            # Threads that end their batches together make a burst of moves. Measured without the wait
            # before it, a burst would look many times too fast. A pause, though, is soon forgotten.
            needs = WINDOW if self._has_stopped(now) else max(WINDOW, now - moves[-1].time)
            moves.append(_Move(now, hashes, needs))
            while now - moves[1].time >= moves[1].needs:
                moves.popleft()
        if len(moves) == 1 or self._has_stopped(now):
            return 0.0
        overdue = max(0.0, now - moves[-1].time - self._rhythm())
        return (moves[-1].hashes - moves[0].hashes) / (moves[-1].time - moves[0].time + overdue)

    def _rhythm(self) -> float:
        return max(later.time - earlier.time for earlier, later in pairwise(self._moves))

    def _has_stopped(self, now: float) -> bool:
        return len(self._moves) > 1 and now - self._moves[-1].time > 2 * self._rhythm() + 1


class Meter:
    def __init__(self) -> None:
        self._counters: dict[str, _Counter] = {}
        self._start: float | None = None
        self._previous = 0.0
        self.elapsed = 0.0

    def sample(self, now: float, devices: Iterable["DeviceStats"]) -> list[Reading]:
        devices = list(devices)
        if self._start is None:
            self._start = now
            self._counters = {device.name: _Counter(now, device.hashes) for device in devices}
        self.elapsed = now - self._start
        readings = [self._read(now, device) for device in devices]
        self._counters = {device.name: self._counters[device.name] for device in devices}
        self._previous = now
        return readings

    def _read(self, now: float, device: "DeviceStats") -> Reading:
        if device.name not in self._counters:  # It has joined since the previous sample.
            self._counters[device.name] = _Counter(self._previous, 0)
        counter = self._counters[device.name]
        rate = counter.rate(now, device.hashes) if device.retired is None else 0.0
        counter.history.append(rate)
        hashes = device.hashes - counter.first
        return Reading(
            device.name,
            device.description,
            hashes,
            device.errors,
            device.retired,
            rate,
            average=hashes / self.elapsed if self.elapsed else 0.0,
            history=tuple(counter.history),
        )
