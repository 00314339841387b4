"""Rate, elapsed and expected time for long work: on a terminal, and never in a pipe."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from powsmith.text import show_duration, show_rate

if TYPE_CHECKING:
    from powsmith.engine import Engine

_QUIET_SECONDS = 0.5  # Work that ends sooner shows nothing, and does not pay for importing rich.


def _show(engine: "Engine", expected: float, started: float, before: int, done: threading.Event) -> None:
    if done.wait(_QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner, samples = Spinner("dots"), [(started, before)]
    # Results that are printed meanwhile go above the line, if they go to the terminal at all.
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()):
        while True:
            now, hashes = time.monotonic(), sum(device.hashes for device in engine.stats())
            if hashes != samples[-1][1]:
                samples = [*samples[-8:], (now, hashes)]
            parts = [f"{show_duration(now - started)} elapsed"]
            if len(samples) > 1:
                rate = (samples[-1][1] - samples[0][1]) / (samples[-1][0] - samples[0][0])
                parts = [show_rate(rate), *parts, f"{show_duration(expected / rate)} expected"]
            spinner.update(text=", ".join(parts))
            if done.wait(0.25):
                return


@contextmanager
def watch(engine: "Engine", expected_hashes: float) -> Iterator[None]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    done, before = threading.Event(), sum(device.hashes for device in engine.stats())
    thread = threading.Thread(target=_show, args=(engine, expected_hashes, time.monotonic(), before, done))
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
