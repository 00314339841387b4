"""Waking a thread, and a pool of them.

The standard library's `Event` can be wedged by Ctrl-C, and its pool takes no work from an exit handler.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from powsmith.engine.lifetime import in_background

_MOST_THREADS = 256
_IDLE_SECONDS = 10  # After which a thread ends.


class Wakeup:
    """An event for one sleeper. One that is set while it is awake ends its next sleep at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def set(self) -> None:
        if self._lock.locked():
            with suppress(RuntimeError):  # Another thread has just set it.
                self._lock.release()

    def wait(self, seconds: float | None = None) -> bool:
        """Whether it was set."""
        return self._lock.acquire(timeout=-1 if seconds is None else seconds)


class ThreadPool:
    """While work waits, one thread is free or starting. So quick work needs few, and slow work gets more."""

    def __init__(self) -> None:
        self._changed = threading.Condition()  # Only the engine's own threads take it.
        self._work: deque[Callable[[], None]] = deque()
        self._threads = self._free = 0
        self._closed = False

    def run(self, function: Callable[[], None]) -> None:
        with self._changed:
            self._work.append(function)
            self._changed.notify()
            self._grow()
            if self._threads:
                return
            self._work.pop()
        function()  # No thread can be had, and the work must not be lost.

    def _grow(self) -> None:
        if self._work and not self._free and self._threads < _MOST_THREADS:
            with suppress(RuntimeError):  # With no thread to spare, the work waits for a busy one.
                in_background(self._serve, "check")
                self._threads += 1
                self._free = 1

    def _serve(self) -> None:
        while function := self._next():
            function()
            del function
            with self._changed:
                self._free += 1

    def _next(self) -> Callable[[], None] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._work or self._closed, _IDLE_SECONDS)
            self._free -= 1
            if not self._work:
                self._threads -= 1
                return None
            function = self._work.popleft()
            self._grow()
            return function

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
