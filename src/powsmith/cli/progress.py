"""Rate, elapsed and expected time for long work: on a terminal, and never in a pipe."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from powsmith.text import show_duration, show_rate

if TYPE_CHECKING:
    from powsmith.engine import Engine

_TICK = 0.25
_QUIET_SECONDS = 0.5  # Work that ends sooner shows nothing, and does not pay for importing rich.


def hashes_of(engine: "Engine") -> int:
    return sum(device.hashes for device in engine.stats())


def _on_a_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def _status_line() -> Iterator[Callable[[str], None]]:
    """Gives a function that sets the line's text."""
    if not _on_a_terminal():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    # Results that are printed meanwhile go above the line, unwrapped, if they go to the terminal at all.
    spinner, console = Spinner("dots"), Console(stderr=True, soft_wrap=True)
    with Live(spinner, console=console, transient=True, redirect_stdout=sys.stdout.isatty()):
        yield lambda text: spinner.update(text=text)


@contextmanager
def ticking(engine: "Engine", status: Callable[[float, float], str]) -> Iterator[None]:
    """A thread calls `status(seconds, rate)` a few times a second, and a terminal shows what that gives.

    The rate is 0 until it is known.
    """
    started, before, done = time.monotonic(), hashes_of(engine), threading.Event()

    def tick() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        from powsmith.monitor.meter import Meter

        meter, rate = Meter(), 0.0
        with _status_line() as show:
            while not done.is_set():
                now = time.monotonic()
                if hashes_of(engine) > before:  # Until then it is compiling.
                    rate = sum(reading.rate for reading in meter.sample(now, engine.stats()))
                show(status(now - started, rate))
                done.wait(_TICK)

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def watch(engine: "Engine", expected_hashes: float) -> AbstractContextManager[None]:
    def status(seconds: float, rate: float) -> str:
        elapsed = f"{show_duration(seconds)} elapsed"
        if not rate:
            return elapsed
        return f"{show_rate(rate)}, {elapsed}, {show_duration(expected_hashes / rate)} expected"

    return ticking(engine, status) if _on_a_terminal() else nullcontext()
