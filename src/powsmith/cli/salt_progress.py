"""How long a search for salts should take, and on a terminal how it is going. All on stderr."""

import math
import sys
from typing import TYPE_CHECKING

from powsmith.cli.progress import hashes_of
from powsmith.text import show_duration, show_rate

if TYPE_CHECKING:
    from powsmith.engine import Engine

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
        self._rate = self._rate_announced = 0.0

    def note(self, address: str, expected: float) -> None:
        """A find, and the hashes that the next should take."""
        self.found += 1
        self._latest, self._hashes_at_latest, self._expected = address, hashes_of(self._engine), expected

    def tick(self, seconds: float, rate: float) -> str:
        """Gives the status line. It announces the wait at once, and again if devices come or go."""
        steady = 0.9 * self._rate < rate < 1.1 * self._rate
        changed = not 0.7 * self._rate_announced < rate < 1.4 * self._rate_announced
        self._rate = rate
        if rate and (not self._rate_announced or (steady and changed)):
            self._announce()
        return self._status(seconds)

    def shortfall(self) -> str:
        finds = f"{self.found} of {self._count} were" if self.found else "nothing was"
        return f"{finds} found within the time limit" + (f": {self._estimate()}" if self._rate else "")

    def _estimate(self) -> str:
        mean = self._expected / self._rate
        estimate = f"at {show_rate(self._rate)} a find takes {_show_time(mean)} on average"
        unlucky = mean * math.log(10)
        if unlucky < _BILLION_YEARS:
            estimate += f", and 1 in 10 takes over {show_duration(unlucky)}"
        return estimate

    def _announce(self) -> None:
        left = self._count - self.found if self._count else 1
        if (seconds := left * self._expected / self._rate) > _LONG_SECONDS:
            self._rate_announced = self._rate
            total = f"; {left:,} more take {_show_time(seconds)}" if left > 1 else ""
            print(f"powsmith: {self._estimate()}{total}", file=sys.stderr, flush=True)

    def _status(self, seconds: float) -> str:
        parts = [show_duration(seconds)]
        if self._rate:
            chance = -math.expm1((self._hashes_at_latest - hashes_of(self._engine)) / self._expected)
            parts += show_rate(self._rate), f"{chance:.0%} chance so far"
            parts.append(f"{_show_time(self._expected / self._rate)} expected")
        if self.found and self._count:
            parts.append(f"{self.found} of {self._count} found")
        best = f"\n  best {self._latest}" if self.found and not self._count else ""
        return ", ".join(parts) + best
