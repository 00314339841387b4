"""Running until a signal or a time limit.

asyncio's `add_signal_handler` is no use here. It learns of a signal through the pipe that also wakes the
loop for other threads, and a flood of solutions fills that pipe, so the signal is lost. Python's own handlers
cannot be lost. They only need the main thread to wake, and signals get a socket of their own for that.
"""

import asyncio
import contextlib
import math
import os
import signal
import socket
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from powsmith.net.logs import flush_log
from powsmith.net.output import JsonLines

STUCK_SECONDS = 10.0  # A loop that has not turned this long after a signal never will: the process just ends.


class _Resolvers(ThreadPoolExecutor):
    """asyncio looks names up on threads, and waits for them at its end. With DNS down, that takes long."""

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=True)


def _stop_signals() -> list[signal.Signals]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # Not under nohup.
        numbers.append(signal.SIGHUP)
    return numbers


def _wake_loop(alarms: socket.socket, loop: asyncio.AbstractEventLoop, numbers: list[signal.Signals]) -> None:
    with alarms, contextlib.suppress(RuntimeError):  # The loop has closed.
        while alarm := alarms.recv(1):
            turned = threading.Event()
            loop.call_soon_threadsafe(turned.set)
            if alarm[0] in numbers and not turned.wait(STUCK_SECONDS) and loop.is_running():
                os._exit(128 + alarm[0])


@contextlib.contextmanager
def _catching_signals(stop: Callable[[signal.Signals], None]) -> Iterator[None]:
    loop, numbers = asyncio.get_running_loop(), _stop_signals()
    alarms, bell = socket.socketpair()
    bell.setblocking(False)
    threading.Thread(target=_wake_loop, args=(alarms, loop, numbers), daemon=True).start()
    earlier_bell = signal.set_wakeup_fd(bell.fileno(), warn_on_full_buffer=False)
    handlers = {n: signal.signal(n, lambda number, _: stop(signal.Signals(number))) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(earlier_bell)
        bell.close()


def run_until_stopped(
    main: Callable[[], Coroutine[Any, Any, object]],
    time_limit: float | None = None,
    results: JsonLines | None = None,
) -> signal.Signals | None:
    """Run `main()` until it returns, or cancel it at SIGINT, SIGTERM, SIGHUP or the time limit.

    Its clean-up runs to the end, unless a further signal cancels that too. Return the first signal, if
    there was one. Call this from the main thread.

    Given the `results` that it prints, wait for their reader at the end. If they cannot be written, stop as
    at the time limit, and raise the cause.
    """
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise ValueError(f"the time limit must be a positive number of seconds, not {time_limit:g}")
    received: list[signal.Signals] = []

    async def supervise() -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(_Resolvers())
        task = loop.create_task(main())
        ends = [task, loop.create_task(results.until_failure())] if results else [task]

        def stop(number: signal.Signals) -> None:
            # A terminal that closes sends SIGHUP twice, and neither is someone losing patience.
            if not received or number.name != "SIGHUP":
                received.append(number)
                loop.call_soon_threadsafe(task.cancel)

        with _catching_signals(stop):
            await asyncio.wait(ends, timeout=time_limit, return_when=asyncio.FIRST_COMPLETED)
            if not received:
                task.cancel()
            await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    try:
        asyncio.run(supervise())
    finally:
        flush_log()
        if results:  # Only someone who says stop would rather lose results than wait for their reader.
            results.flush(patience=1 if received else None)
    if received:
        return received[0]
    if results and results.failure:
        raise results.failure
    return None
