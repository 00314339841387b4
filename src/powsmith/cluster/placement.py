"""Keep a worker on every GPU of the cluster, and one on the free CPUs of every node."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import ray
from ray._private.state import available_resources_per_node
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from powsmith.cluster import connection, remote, worker
from powsmith.devices import Device, Fleet
from powsmith.devices.proxy import GROUPS
from powsmith.errors import DeviceError
from powsmith.text import printable

log = logging.getLogger("powsmith")

_SURVEY_SECONDS = 1.0
_SLEEP_SECONDS = 0.1
_STRAGGLER_SECONDS = 10  # The first search waits this long for all workers, so that it starts at full speed.
_EMPTY_SECONDS = 5  # What another engine has just given back shows as free only after a moment.
_REPLACEMENTS = 3  # For each node's workers that crash. One that gives wrong results is never replaced.

_Actor: Any = ray.remote(concurrency_groups=dict.fromkeys(GROUPS, 1))(worker.Worker)  # type: ignore[call-overload]


class _Reservation(NamedTuple):
    """What a worker has reserved."""

    node: str
    host: str
    resource: str  # CPU or GPU.
    amount: int


class RayFleet(Fleet):
    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        self._held: Counter[tuple[str, str]] = Counter()  # By node and resource.
        self._crashes: Counter[str] = Counter()
        self._starting: dict[ray.ObjectRef[Any], tuple[_Reservation, Any]] = {}
        self._working: dict[remote.RemoteDevice, _Reservation] = {}
        self._failures: list[str] = []
        self._numbers = count()
        self._surveyed: float | None = None

    def arrivals(self) -> list[Device]:
        if self._surveyed is not None:
            found = self._poll()
        else:
            connection.connect()
            try:
                found = self._await_first_workers()
            except BaseException:
                self.close()
                raise
        while self._failures:
            log.warning("%s", self._failures.pop(0))
        return found

    def _await_first_workers(self) -> list[Device]:
        found: list[Device] = []
        started = time.monotonic()
        while True:
            found += self._poll()
            waited = time.monotonic() - started
            if found and (not self._starting or waited > _STRAGGLER_SECONDS):
                return found
            if self._starting:
                given_up = waited > self.patience
            else:
                given_up = bool(self._failures) or waited > _EMPTY_SECONDS
            if given_up:
                reason = self._failures[0] if self._failures else "the cluster has no free CPU or GPU"
                raise DeviceError(f"ray is not available: {reason}")

    def _poll(self) -> list[Device]:
        connection.require()
        if self._surveyed is None or time.monotonic() > self._surveyed + _SURVEY_SECONDS:
            self._release_lost()
            for reservation in self._free_resources():
                self._start_worker(reservation)
            self._surveyed = time.monotonic()
        if not self._starting:
            time.sleep(_SLEEP_SECONDS)
            return []
        answered, _ = ray.wait(list(self._starting), num_returns=len(self._starting), timeout=_SLEEP_SECONDS)
        return [device for call in answered if (device := self._device_from(call))]

    def _release_lost(self) -> None:
        for device in [device for device in self._working if device.lost]:
            reservation = self._working.pop(device)
            self._crashes[reservation.node] += 1
            if self._crashes[reservation.node] <= _REPLACEMENTS:
                self._held[reservation.node, reservation.resource] -= reservation.amount

    def _free_resources(self) -> Iterator[_Reservation]:
        """What other jobs hold is left to them. Ray's figures lag, so what we asked for is counted here."""
        free = available_resources_per_node()
        for node in ray.nodes():
            name, host = node["NodeID"], printable(node["NodeManagerHostname"])
            for resource, most in ("GPU", None), ("CPU", self._threads):
                total = node["Resources"].get(resource, 0) if node["Alive"] else 0
                unasked = min(total, most or total) - self._held[name, resource]
                amount = int(min(unasked, free.get(name, {}).get(resource, 0)))
                if resource == "GPU":
                    yield from [_Reservation(name, host, resource, 1)] * amount
                elif amount > 0:
                    yield _Reservation(name, host, resource, amount)

    def _start_worker(self, reservation: _Reservation) -> None:
        cpus, gpus = (reservation.amount, 0) if reservation.resource == "CPU" else (0, reservation.amount)
        there = NodeAffinitySchedulingStrategy(reservation.node, soft=False)
        actor = _Actor.options(num_cpus=cpus, num_gpus=gpus, scheduling_strategy=there).remote()
        self._held[reservation.node, reservation.resource] += reservation.amount
        self._starting[actor.open.remote(cpus)] = reservation, actor

    def _device_from(self, call: "ray.ObjectRef[Any]") -> Device | None:
        reservation, actor = self._starting.pop(call)
        try:
            facts = remote.result(call)
        except DeviceError as error:
            unused = f"a {reservation.resource} of {reservation.host} is not used"
            self._failures.append(f"{unused}: {printable(str(error))}")
            ray.kill(actor)
            return None
        description = f"{reservation.host}: {printable(facts['description'])}"
        device = remote.RemoteDevice(next(self._numbers), description, facts, actor)
        self._working[device] = reservation
        return device

    def close(self) -> None:
        while self._starting and ray.is_initialized():
            _, (_, actor) = self._starting.popitem()
            ray.kill(actor)
        self._working.clear()  # Ray ends an actor that nothing refers to.
