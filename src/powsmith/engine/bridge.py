"""From the engine's threads to asyncio."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

Result = TypeVar("Result")


async def result_of(future: Future[Result]) -> Result:
    """Cancelling the task cancels the future at once, and not on the loop's next turn."""
    try:
        return future.result() if future.done() else await asyncio.wrap_future(future)
    finally:
        future.cancel()


class Bridge:
    """Make it on the running loop. Its callbacks run there, and are dropped once the loop has closed."""

    def __init__(self) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self.check_on = self._loop.call_soon_threadsafe  # For `Engine.solve`.

    def soon(self, callback: Callable[..., object], *arguments: object) -> None:
        """From any thread. On the loop's own, it is called at once."""
        if threading.get_ident() == self._thread:
            callback(*arguments)
        else:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(callback, *arguments)

    def when_ended(self, future: Future[Any], callback: Callable[..., object], *arguments: object) -> None:
        """Call back once it has a result or an error, and not if it is cancelled."""

        def ended(_: object) -> None:
            if not future.cancelled():
                self.soon(callback, *arguments)

        future.add_done_callback(ended)
