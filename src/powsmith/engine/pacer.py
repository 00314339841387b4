"""How much work to put in a launch, so that it takes as long as it should."""

import time

_LONGEST_LAUNCH = 0.25  # Seconds, however slow the host is.
_SECONDS_PER_BYTE = 1e-8  # Several times what the host takes to copy one.


def _wait_for_gil() -> float:
    asked = time.perf_counter()
    time.sleep(0)
    return time.perf_counter() - asked


class Pacer:
    def __init__(self, budget: float) -> None:
        self.budget = budget  # Operations in the next launch.
        self._recent_operations = self._recent_seconds = self._lag = 0.0

    @property
    def rate(self) -> float:
        """Operations a second, or 0 before the first launch."""
        return self._recent_operations / self._recent_seconds if self._recent_seconds else 0

    def learn(self, operations: float, seconds: float, wanted_seconds: float, carried: int = 0) -> None:
        """A launch must outlast the copying of the bytes that it has `carried`."""
        wanted_seconds = max(wanted_seconds, min(carried * _SECONDS_PER_BYTE, _LONGEST_LAUNCH))
        # A launch gives up the GIL several times. Were the wait for busy Python threads taken for the
        # device's time, launches would shrink to nothing; they must outlast that wait instead.
        if seconds > 2 * wanted_seconds:
            self._lag = (self._lag + _wait_for_gil()) / 2
        else:
            self._lag *= 0.95
        wanted_seconds = max(wanted_seconds, min(8 * self._lag, _LONGEST_LAUNCH))
        self._recent_operations = 0.7 * self._recent_operations + operations
        self._recent_seconds = 0.7 * self._recent_seconds + seconds
        self.budget = max(1, min(self.rate * wanted_seconds, 16 * self.budget))
