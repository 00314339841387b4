"""The monitor: samples the engine every second, and shows the result on a terminal or in the log."""

import asyncio
import contextlib
import logging
import math
import os
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from powsmith.devices import cards
from powsmith.monitor.meter import Meter, Reading
from powsmith.monitor.thermostat import Thermostat
from powsmith.text import printable, show_duration, show_rate

if TYPE_CHECKING:
    from powsmith.engine import Engine

log = logging.getLogger(__name__)


class Monitor:
    """`fields` gives the caller's lines, as label to text. `duty` is the share of the time devices work.

    Off a terminal, a status line is logged every `log_seconds`.
    """

    def __init__(
        self,
        engine: "Engine",
        title: str,
        fields: Callable[[], Mapping[str, str]] = dict,
        *,
        duty: float = 1.0,
        temperature_limit: float | None = None,
        log_seconds: float = 10.0,
    ) -> None:
        if not 0 < duty <= 1:
            raise ValueError(f"the duty must be above 0 and at most 1, not {duty:g}")
        if temperature_limit is not None and not 0 < temperature_limit < math.inf:
            raise ValueError(f"the temperature limit must be degrees above 0, not {temperature_limit:g}")
        if duty < 1:
            engine.throttle(duty)
        self._engine, self._title, self._log_seconds = engine, title, log_seconds
        self.fields = fields
        self._thermostat = Thermostat(engine, temperature_limit, duty) if temperature_limit else None
        self._meter = Meter()
        self.readings: list[Reading] = []

    @property
    def rate(self) -> float:
        return sum(reading.rate for reading in self.readings)

    @property
    def average(self) -> float:
        return sum(reading.average for reading in self.readings)

    @property
    def hashes(self) -> int:
        return sum(reading.hashes for reading in self.readings)

    @property
    def elapsed(self) -> float:
        return self._meter.elapsed

    def sample(self) -> None:
        """Refresh `readings`, and apply the temperature limit."""
        devices = self._engine.stats()
        readings = []
        for device, reading in zip(devices, self._meter.sample(time.monotonic(), devices), strict=True):
            degrees = cards.temperature(device.pci)
            cooling = False
            if self._thermostat and (degrees is not None or reading.hashes):
                cooling = self._thermostat.regulate(device.name, degrees)
            readings.append(reading._replace(temperature=degrees, cooling=cooling))
        self.readings = readings

    def status(self) -> str:
        """The present, in one line."""
        devices = ", ".join(_device(reading, reading.rate, reading.state) for reading in self.readings)
        total = [show_rate(self.rate)] if len(self.readings) > 1 else []
        return "; ".join(filter(None, [*total, devices, *self._field_lines()]))

    def summary(self) -> list[str]:
        """The whole run, in a few lines."""
        lines = [
            f"{self.hashes:,} hashes in {show_duration(self.elapsed)}: {show_rate(self.average)} on average"
        ]
        for reading in self.readings:
            lines.append(
                _device(reading, reading.average, "working" if reading.retired is None else reading.state)
            )
        return lines + self._field_lines()

    def _field_lines(self) -> list[str]:
        return [printable(f"{label}: {text}") for label, text in self.fields().items()]

    @contextlib.asynccontextmanager
    async def showing(self) -> AsyncIterator[None]:
        """Sample and show during the block; log the summary after it, however it ends."""
        self.sample()
        try:
            with self._display() as show:
                sampler = asyncio.create_task(self._keep_sampling(show))
                try:
                    yield
                finally:
                    sampler.cancel()
        finally:
            self.sample()
            for line in self.summary():
                log.info("%s", line)

    async def _keep_sampling(self, show: Callable[[], None]) -> None:
        while True:
            try:
                show()
            except Exception:  # A broken display must not switch off the temperature limit.
                log.exception("cannot show the status")
            await asyncio.sleep(min(1.0, self._log_seconds))
            self.sample()

    @contextlib.contextmanager
    def _display(self) -> Iterator[Callable[[], None]]:
        if (
            log.isEnabledFor(logging.INFO)
            and sys.stderr is not None
            and sys.stderr.isatty()
            and os.environ.get("TERM") not in ("dumb", "unknown")
        ):
            from powsmith.monitor.view import live_view

            with live_view(self._title) as draw:
                yield lambda: draw(self.elapsed, self.readings, self.fields())
            return
        due = self._log_seconds

        def log_status() -> None:
            nonlocal due
            if self.elapsed >= due:
                due = (self.elapsed // self._log_seconds + 1) * self._log_seconds
                log.info("%s", self.status())

        yield log_status


def _device(reading: Reading, rate: float, state: str) -> str:
    notes = [
        f"{reading.temperature:.0f} C" if reading.temperature is not None else "",
        f"errors: {reading.errors}" if reading.errors else "",
        state if state != "working" else "",
    ]
    note = ", ".join(filter(None, notes))
    return printable(f"{reading.name} {show_rate(rate)}" + (f" ({note})" if note else ""))
