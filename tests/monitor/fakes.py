"""An engine whose statistics a test writes by hand."""

from typing import NamedTuple


class Stats(NamedTuple):
    name: str = "cpu"
    description: str = "a processor"
    hashes: int = 0
    errors: int = 0
    retired: str | None = None
    pci: str | None = None


class ScriptedEngine:
    def __init__(self, *devices):
        self.devices = list(devices)
        self.throttles = []

    def stats(self):
        return list(self.devices)

    def throttle(self, duty, device=None):
        self.throttles.append((duty, device))
