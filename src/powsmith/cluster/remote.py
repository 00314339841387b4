"""A worker as a device of the engine, which self-tests it and rehashes its finds like any other's."""

import inspect
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from powsmith.cluster import connection
from powsmith.devices import Device, Launch, Limits, Outcome, Program, Slice
from powsmith.errors import DeviceError, NotEnoughMemory, PuzzleError
from powsmith.puzzles import Puzzle

# A launch lasts ten round trips, within these bounds. The next is already at the worker when it ends; only a
# memory-hard batch waits for the network, once in each such turn. Cancelling waits for neither.
_ROUND_TRIPS, _SHORTEST, _LONGEST = 10, 0.1, 1.0
_pickling = threading.Lock()


class WorkerLost(DeviceError):
    """Its process or its node is gone."""


def result(call: "ray.ObjectRef[Any]") -> Any:
    """Wait for a worker's answer. Its errors come back as the engine knows them, on one line."""
    connection.require()
    try:
        return ray.get(call)
    except RayTaskError as error:
        for kind in (PuzzleError, NotEnoughMemory, DeviceError):
            if isinstance(error.cause, kind):
                raise kind(str(error.cause)) from None
        raise DeviceError(f"{type(error.cause).__name__}: {error.cause}") from error
    except RayError as error:
        raise WorkerLost(f"Ray lost it: {str(error).strip().splitlines()[-1].strip()}") from error


def _pickled(puzzle: Puzzle) -> bytes:
    """With the code of a user's own hash function, whose module the other nodes do not have."""
    function: object = puzzle.hash
    while isinstance(function, partial):
        function = function.func
    module = inspect.getmodule(function) or sys.modules["__main__"]
    with _pickling:
        registered = module.__name__ in cloudpickle.list_registry_pickle_by_value()
        if send_code := not registered and module.__name__.partition(".")[0] != "powsmith":
            cloudpickle.register_pickle_by_value(module)
        try:
            return bytes(cloudpickle.dumps(puzzle))
        except Exception as error:
            raise PuzzleError(
                f"the hash of {puzzle.name} cannot be sent to other machines: {error}. "
                "Let it use only functions and constants, and put all else in the job's data"
            ) from error
        finally:
            if send_code:
                cloudpickle.unregister_pickle_by_value(module)


class RemoteDevice(Device):
    fleet = "ray"

    def __init__(self, number: int, description: str, actor: Any) -> None:
        self.name, self.description, self._actor = f"{self.fleet}:{number}", description, actor
        self.numbers = count()
        self.lost = False
        self._timed = False

    def send(self, method: str, *arguments: object) -> "ray.ObjectRef[Any]":
        connection.require()
        call: ray.ObjectRef[Any] = getattr(self._actor, method).remote(*arguments)
        return call

    def receive(self, call: "ray.ObjectRef[Any]") -> Any:
        try:
            return result(call)
        except WorkerLost:
            self.lost = True
            raise

    def _round_trip(self) -> float:
        started = time.perf_counter()
        self.receive(self.send("ping"))
        return time.perf_counter() - started

    def load(self, puzzle: Puzzle, pad_rows: int, limits: Limits) -> Program:
        if not self._timed:
            delay = min(self._round_trip() for _ in range(3))
            self.seconds, self._timed = min(max(_ROUND_TRIPS * delay, _SHORTEST), _LONGEST), True
        return _RemoteProgram(self, puzzle, pad_rows, limits)

    def close(self) -> None:
        connection.require()
        ray.kill(self._actor)


class _RemoteProgram(Program):
    def __init__(self, device: RemoteDevice, puzzle: Puzzle, pad_rows: int, limits: Limits) -> None:
        self._device, self._number = device, next(device.numbers)
        loading = device.send("load", self._number, _pickled(puzzle), pad_rows, limits)
        self.max_rows, self.lanes, self.max_nonces = device.receive(loading)

    def launch(self, slices: Sequence[Slice]) -> Launch:
        return _RemoteLaunch(self._device, self._number, slices)

    def tune(self) -> None:
        with suppress(WorkerLost):  # The device's own thread reports that.
            self._device.receive(self._device.send("tune", self._number))

    def close(self) -> None:
        self._device.send("unload", self._number)


class _RemoteLaunch(Launch):
    def __init__(self, device: RemoteDevice, program: int, slices: Sequence[Slice]) -> None:
        self._device, self._number = device, next(device.numbers)
        self._run = partial(device.send, "run", program, self._number, slices, device.seconds)
        self._call: ray.ObjectRef[Any] | None = self._run()

    def wait(self) -> list[Outcome] | None:
        call, self._call = self._call or self._run(), None
        outcomes: list[Outcome] | None = self._device.receive(call)
        return outcomes

    def stop(self, index: int) -> None:
        with suppress(DeviceError, RayError):  # Errors are `wait`'s to report.
            self._device.send("stop", self._number, index)
