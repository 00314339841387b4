"""Searches in a line, which keep the devices fed."""

from collections.abc import Callable
from itertools import count
from typing import Any

from powsmith.engine.calls import Calls
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import Search

_numbers = count()


class Queue(Calls):
    """Each search goes behind the earlier ones, and gets what they leave of the devices.

    So a device passes from one to the next without waiting for the caller. Towards other searches of its
    priority, the whole queue counts as one. Its length is the number of searches that have not ended.
    """

    def __init__(self, submit: Callable[[Search[Any]], None], scheduler: Scheduler) -> None:
        self._submit, self._scheduler = submit, scheduler
        self._pending: dict[Search[Any], None] = {}

    def submit(self, search: Search[Any]) -> None:
        search.queue, search.place = self, next(_numbers)
        self._pending[search] = None
        search.add_done_callback(self._pending.pop)  # type: ignore[arg-type]
        self._submit(search)

    def __len__(self) -> int:
        return len(self._pending)

    def cancel(self) -> None:
        for search in reversed(list(self._pending)):  # The last first, so that none gets a turn meanwhile.
            search.cancel()

    def wind_down(self) -> None:
        """Let the slices that are under way finish, and start no more."""
        for search in reversed(list(self._pending)):
            with self._scheduler.lock:
                search.todo.clear()
            self._scheduler.conclude(search, here=True)
