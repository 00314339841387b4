"""A slot is what one launch in flight needs. Making one takes long, so they are used again."""

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

from powsmith.errors import NotEnoughMemory

_SPARE_BYTES = 1 << 20  # A new slot has up to so many more than it needs, for a slightly larger launch.
_KEPT_BYTES = 16 << 20  # A larger slot is given up when a much smaller launch follows.


class _Closable(Protocol):
    size: int

    def close(self) -> None: ...


Slot = TypeVar("Slot", bound=_Closable)


class FreeSlots(Generic[Slot]):
    def __init__(self, make: Callable[[int], Slot], least_size: int) -> None:
        self._make, self._least_size = make, least_size
        self._slots: list[Slot] = []

    def take(self, size: int) -> Slot:
        while self._slots:
            free = self._slots[-1].size  # No variable may keep a slot that is given up, and so its memory.
            wasteful = free > _KEPT_BYTES and free > 4 * size
            if free >= size and not wasteful:
                return self._slots.pop()
            self._slots.pop().close()
        spare = min(size, _SPARE_BYTES)
        with suppress(NotEnoughMemory):
            return self._make(max(size + spare, self._least_size))
        return self._make(size)

    def put(self, slot: Slot) -> None:
        self._slots.append(slot)

    def close(self) -> None:
        while self._slots:
            self._slots.pop().close()
