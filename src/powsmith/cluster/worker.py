"""One device of a node, inside a Ray actor. It sees puzzles and slices, and never a job."""

import pickle
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import ray

from powsmith.devices import Device, Launch, Limits, Outcome, Program, Slice, registry
from powsmith.errors import DeviceError

# Each group has one thread. So `stop` is answered while `run` waits, and the default group, which has all
# other calls in the order that they were made, is the one thread that a device asks for.
GROUPS = {"stop": 1, "tune": 1}


class Geometry(NamedTuple):
    """As in `Program`."""

    max_rows: int
    lanes: int
    max_nonces: int


def _granted_gpu() -> Device:
    found = list(registry.best_gpus())
    if not found:
        raise DeviceError("it has no GPU that powsmith can use: run powsmith doctor there")
    # Ray hides the other cards from CUDA and ROCm, but not from every API.
    cards = [card for card in found if card.vendor == found[0].vendor]
    [granted] = map(str, ray.get_gpu_ids())
    return cards[int(granted) % len(cards) if granted.isdecimal() else 0]


class Worker:
    """The coordinator numbers programs and launches, so that it can name them before they exist."""

    def __init__(self) -> None:
        self._programs: dict[int, Program] = {}
        self._launches: dict[int, Launch] = {}  # The one that runs, and memory-hard batches between turns.
        self._batches: dict[int, int] = {}  # Each program's latest launch.
        self._stopped: dict[int, set[int]] = {}  # By launch. A stop may overtake the launch that it is for.
        self._latest = -1
        self._lock = threading.Lock()

    def open(self, cpus: int) -> str:
        """Take so many threads of the CPU, or with 0 the GPU that Ray has granted. Gives its description."""
        self._device = registry.discover("cpu", cpus)[0] if cpus else _granted_gpu()
        return self._device.description

    def ping(self) -> None:
        """For timing the round trip."""

    def load(self, program: int, puzzle: bytes, pad_rows: int, limits: Limits) -> Geometry:
        loaded = self._programs[program] = self._device.load(pickle.loads(puzzle), pad_rows, limits)
        return Geometry(loaded.max_rows, loaded.lanes, loaded.max_nonces)

    def unload(self, program: int) -> None:
        self._forget(self._batches.pop(program, -1))
        self._programs.pop(program).close()

    @ray.method(concurrency_group="tune")
    def tune(self, program: int) -> None:
        self._programs[program].tune()

    def run(self, program: int, number: int, slices: Sequence[Slice], seconds: float) -> list[Outcome] | None:
        """None: a memory-hard batch has had its `seconds`, and the same call resumes it."""
        deadline = time.monotonic() + seconds
        with self._lock:
            self._latest = max(self._latest, number)
        while len(self._stopped.get(number, ())) < len(slices):
            outcomes = (self._launches.get(number) or self._launch(program, number, slices)).wait()
            if outcomes is not None:
                self._forget(number)
                return outcomes
            if time.monotonic() > deadline:
                return None
        self._forget(number)
        return [Outcome([], False, 0)] * len(slices)

    def _launch(self, program: int, number: int, slices: Sequence[Slice]) -> Launch:
        self._forget(self._batches.get(program, -1))  # A paused batch loses its scratchpad to the next.
        self._batches[program] = number
        launch = self._programs[program].launch(slices)
        with self._lock:
            self._launches[number] = launch
            for index in self._stopped.get(number, ()):
                launch.stop(index)
        return launch

    def _forget(self, number: int) -> None:
        with self._lock:
            self._launches.pop(number, None)
            self._stopped.pop(number, None)

    @ray.method(concurrency_group="stop")
    def stop(self, number: int, index: int) -> None:
        with self._lock:
            if number >= self._latest or number in self._launches:
                self._stopped.setdefault(number, set()).add(index)
            if launch := self._launches.get(number):
                launch.stop(index)
