"""How long a search for salts should take, and on a terminal how it is going. All on stderr."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from powsmith.text import show_duration, show_rate

if TYPE_CHECKING:
    from powsmith.engine import Engine

_TICK = 0.25
_LONG_SECONDS = 5  # A search that should take less gets no estimate.
_BILLION_YEARS = 3.2e16


def _show_time(seconds: float) -> str:
    return show_duration(seconds) if seconds < _BILLION_YEARS else "over a billion years"


class Progress:
    def __init__(self, engine: "Engine", expected: float, count: int | None) -> None:
        """Without a `count`, each find is better than the last."""
        self.found = 0
        self._engine, self._expected, self._count = engine, expected, count
        self._latest, self._hashes_at_latest = "", 0
        self._started = time.monotonic()
        self._rate = self._rate_announced = 0.0
        self._done = threading.Event()

    def note(self, address: str, expected: float) -> None:
        """A find, and the hashes that the next should take."""
        self.found += 1
        self._latest, self._hashes_at_latest, self._expected = address, self._hashes(), expected

    def shortfall(self) -> str:
        finds = f"{self.found} of {self._count} were" if self.found else "nothing was"
        return f"{finds} found within the time limit" + (f": {self._estimate()}" if self._rate else "")

    @contextmanager
    def showing(self, quiet: bool) -> Iterator[None]:
        thread = threading.Thread(target=self._show, args=(quiet,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._done.set()
            thread.join()

    def _hashes(self) -> int:
        return sum(device.hashes for device in self._engine.stats())

    def _estimate(self) -> str:
        mean = self._expected / self._rate
        odds = (
            f", and 1 in 10 takes over {_show_time(mean * math.log(10))}" if mean < _BILLION_YEARS / 3 else ""
        )
        return f"at {show_rate(self._rate)} a find takes {_show_time(mean)} on average{odds}"

    def _ticks(self) -> Iterator[None]:
        """Keep the rate fresh. Say what it means at once, and again if devices come or go."""
        from powsmith.monitor.meter import Meter

        meter = Meter()
        while True:
            if self._hashes():  # Until then it is compiling.
                before, announced = self._rate, self._rate_announced
                self._rate = sum(one.rate for one in meter.sample(time.monotonic(), self._engine.stats()))
                steady = 0.9 * before < self._rate < 1.1 * before
                if self._rate and (not announced or (steady and not 0.7 < self._rate / announced < 1.4)):
                    self._announce()
            yield
            if self._done.wait(_TICK):
                return

    def _announce(self) -> None:
        left = self._count - self.found if self._count else 1
        if (seconds := left * self._expected / self._rate) > _LONG_SECONDS:
            self._rate_announced = self._rate
            total = f"; {left:,} more take {_show_time(seconds)}" if left > 1 else ""
            print(f"powsmith: {self._estimate()}{total}", file=sys.stderr, flush=True)

    def _status(self) -> str:
        parts = [show_duration(time.monotonic() - self._started)]
        if self._rate:
            chance = -math.expm1((self._hashes_at_latest - self._hashes()) / self._expected)
            parts += show_rate(self._rate), f"{chance:.0%} chance so far"
            parts.append(f"{_show_time(self._expected / self._rate)} expected")
        if self.found and self._count:
            parts.append(f"{self.found} of {self._count} found")
        best = f"\n  best {self._latest}" if self.found and not self._count else ""
        return ", ".join(parts) + best

    def _show(self, quiet: bool) -> None:
        if quiet or self._done.wait(_TICK):  # Work that ends sooner does not pay for the imports.
            return
        if not sys.stderr.isatty():
            for _ in self._ticks():
                pass
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        spinner = Spinner("dots")
        console = Console(stderr=True, soft_wrap=True)  # A salt that is printed meanwhile stays on one line.
        with Live(spinner, console=console, transient=True, redirect_stdout=sys.stdout.isatty()):
            for _ in self._ticks():
                spinner.update(text=self._status())
