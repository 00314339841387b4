"""One device of a node, inside a Ray actor. It sees compiled kernels and slices, and never a job."""

from typing import Any

import ray

from powsmith.devices import Device, registry
from powsmith.devices.proxy import Served
from powsmith.errors import DeviceError

FACTS = ("description", "target", "identity", "iterations", "can_stop")  # That the coordinator needs.


def _granted(cpus: int) -> Device:
    """So many threads of the CPU, or with 0 the GPU that Ray has granted."""
    if cpus:
        return registry.discover("cpu", cpus)[0]
    found = list(registry.best_gpus())
    if not found:
        raise DeviceError("it has no GPU that powsmith can use: run powsmith doctor there")
    # Ray hides the other cards from CUDA and ROCm, but not from every API.
    cards = [card for card in found if card.vendor == found[0].vendor]
    [granted] = map(str, ray.get_gpu_ids())
    return cards[int(granted) % len(cards) if granted.isdecimal() else 0]


class Worker:
    def __init__(self) -> None:
        self._served = Served()

    def open(self, cpus: int) -> dict[str, Any]:
        self._served.open(_granted, cpus)
        return {name: self._served.ask(name) for name in FACTS}

    def call(self, method: str, *arguments: object) -> Any:
        return getattr(self._served, method)(*arguments)
