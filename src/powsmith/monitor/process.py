"""The frame of a command that runs until it is stopped: its log and its signals."""

import asyncio
import logging
import math
import signal
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from powsmith.text import printable

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Lines(logging.Handler):
    """One line a record, whatever the record holds."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = record.getMessage()
            if record.exc_info and record.exc_info[1]:
                message += f": {record.exc_info[1]!r}"
            level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
            time = logging.Formatter().formatTime(record, "%Y-%m-%d %H:%M:%S")
            # The bound leaves room for a whole block in hex. The stream is looked up each time, because
            # the live view replaces it in order to print above itself.
            sys.stderr.write(f"{time} {level}{printable(message, 1 << 24)}\n")
        except Exception:
            self.handleError(record)


def log_to_stderr(level: int = logging.INFO) -> None:
    """Log powsmith's records from `level` up, and other libraries' warnings, as timestamped lines."""
    logging.basicConfig(handlers=[_Lines()], level=max(level, logging.WARNING), force=True)
    logging.getLogger("powsmith").setLevel(level)


class _Resolvers(ThreadPoolExecutor):
    """asyncio looks names up on threads, and waits for them at its end. With DNS down, that takes long."""

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=True)


def run_until_stopped(
    main: Callable[[], Coroutine[Any, Any, object]], time_limit: float | None = None
) -> signal.Signals | None:
    """Run `main()` until it returns, or cancel it at SIGINT, SIGTERM or the time limit.

    Its clean-up runs to the end, unless a further signal cancels that too. Return the first signal, if
    there was one. Call this from the main thread.
    """
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise ValueError(f"the time limit must be a positive number of seconds, not {time_limit:g}")
    received: list[signal.Signals] = []

    async def supervise() -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(_Resolvers())
        task = loop.create_task(main())

        def stop(number: int) -> None:
            received.append(signal.Signals(number))
            task.cancel()

        for number in _STOP_SIGNALS:
            if sys.platform == "win32":
                signal.signal(number, lambda number, _: loop.call_soon_threadsafe(stop, number))
            else:
                loop.add_signal_handler(number, stop, number)
        await asyncio.wait([task], timeout=time_limit)
        if not received:
            task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    try:
        asyncio.run(supervise())
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return received[0] if received else None
