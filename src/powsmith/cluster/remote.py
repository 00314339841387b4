"""A worker as a device of the engine, which compiles for it, self-tests it and rehashes its finds."""

import time
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from powsmith.cluster import connection
from powsmith.devices.proxy import Proxy
from powsmith.errors import DeviceError, NotEnoughMemory

# A launch lasts ten round trips, within these bounds. The next is already at the worker when it ends; only a
# memory-hard batch waits for the network, once in each such turn. Cancelling waits for neither.
_ROUND_TRIPS, _SHORTEST, _LONGEST = 10, 0.1, 1.0


class WorkerLost(DeviceError):
    """Its process or its node is gone."""


def result(call: "ray.ObjectRef[Any]") -> Any:
    """Wait for a worker's answer. Its errors come back as the engine knows them, on one line."""
    connection.require()
    try:
        return ray.get(call)
    except RayTaskError as error:
        for kind in (NotEnoughMemory, DeviceError):
            if isinstance(error.cause, kind):
                raise kind(str(error.cause)) from None
        raise DeviceError(f"{type(error.cause).__name__}: {error.cause}") from error
    except RayError as error:
        raise WorkerLost(f"Ray lost it: {str(error).strip().splitlines()[-1].strip()}") from error


class RemoteDevice(Proxy):
    fleet = "ray"

    def __init__(self, number: int, description: str, facts: dict[str, Any], actor: Any) -> None:
        self.name, self.description, self._actor = f"{self.fleet}:{number}", description, actor
        self.target, self.identity, self.iterations = facts["target"], facts["identity"], facts["iterations"]
        self.can_stop = facts["can_stop"]
        self.lost = False
        self._timed = False

    def send(self, group: str, method: str, *arguments: object) -> Callable[[], Any]:
        connection.require()
        call = self._actor.call.options(concurrency_group=group).remote(method, *arguments)

        def answer() -> Any:
            try:
                return result(call)
            except WorkerLost:
                self.lost = True
                raise

        return answer

    def _round_trip(self) -> float:
        started = time.perf_counter()
        self.send("load", "ask", "name")()
        return time.perf_counter() - started

    def open(self) -> None:
        if not self._timed:
            delay = min(self._round_trip() for _ in range(3))
            self.seconds = self.turn_seconds = min(max(_ROUND_TRIPS * delay, _SHORTEST), _LONGEST)
            self._timed = True

    def close(self) -> None:
        connection.require()
        ray.kill(self._actor)

    def abort(self) -> None:
        if ray.is_initialized():
            ray.kill(self._actor)
