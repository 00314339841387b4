"""A future that Ctrl-C cannot wedge.

`concurrent.futures.Future` takes its lock in Python code. An interrupt there leaves the lock taken, and the
thread that delivers the result then waits for ever. Python raises nothing between taking a lock of C's and
entering its `with` block, so this one has only such locks, and sleeps on one of them.
`SimpleQueue.get` will not do: in Python 3.11 it waits for ever if its timeout passes while it is awake.
"""

import _thread
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, TypeVar

from powsmith.engine.lifetime import signals_strike_here
from powsmith.engine.threads import Wakeup

Result = TypeVar("Result")
_SIGNAL_SECONDS = 0.1  # On Windows, Ctrl-C does not interrupt a wait for a lock.


class _Guard(_thread.RLock):  # type: ignore[misc]
    """In the place of the future's condition. Nobody waits on it."""

    def wait(self, timeout: float | None = None) -> None:
        pass

    def notify_all(self) -> None:
        pass


class SafeFuture(Future[Result]):
    def __init__(self) -> None:
        super().__init__()
        self._condition = _Guard()  # type: ignore[assignment]
        self._for_waiter: deque[Callable[[], None]] = deque()
        self._wakeup = Wakeup()
        self.add_done_callback(SafeFuture._wake_waiters)  # type: ignore[arg-type]

    def hand_to_waiter(self, function: Callable[[], None]) -> None:
        """Have it called by a thread that waits for the result, unless the result comes first."""
        self._for_waiter.append(function)
        self._wakeup.set()

    def _wake_waiters(self) -> None:
        self._wakeup.set()
        if self.cancelled():  # `concurrent.futures.wait` wakes only once an executor has taken note.
            self.set_running_or_notify_cancel()

    def done(self) -> bool:
        return self._state != "PENDING"

    def ends_within(self, timeout: float | None) -> bool:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not self.done() and (left := deadline - time.monotonic()) > 0:
            function = None
            with suppress(IndexError):
                function = self._for_waiter.popleft()
            if function:
                function()
            elif self._wakeup.wait(min(left, _SIGNAL_SECONDS)) and self.done():
                self._wakeup.set()  # For the next waiter.
        return self.done()

    def result(self, timeout: float | None = None) -> Result:
        self.ends_within(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self.ends_within(timeout)
        return super().exception(0)

    def end(self, result: Any) -> None:
        """Deliver a result or an exception, unless it has just been cancelled."""
        try:
            if isinstance(result, BaseException):
                self.set_exception(result)
            else:
                self.set_result(result)
        except InvalidStateError:
            pass
        except SystemExit:  # A callback's would end a thread of the engine.
            if signals_strike_here():
                raise

    def disown(self, error: Exception) -> None:
        """In a forked child: end it with no callback, and with none of the locks of the parent's threads."""
        vars(self).update(_condition=_Guard(), _waiters=[], _done_callbacks=[])
        self.end(error)
