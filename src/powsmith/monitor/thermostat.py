"""The limit on a GPU's temperature."""

import logging
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from powsmith.engine import Engine

log = logging.getLogger(__name__)

COOL_BY = 5  # Degrees below the limit at which a paused device works again.


class Thermostat:
    """Pauses a device at the limit, and gives it back its duty once it has cooled."""

    def __init__(self, engine: "Engine", limit: float, duty: float) -> None:
        self._engine, self._limit, self._duty = engine, limit, duty
        self._cooling: set[str] = set()
        self._unreadable: set[str] = set()

    def regulate(self, device: str, degrees: float | None) -> bool:
        """Return whether the device is now paused. One whose sensor fails while it is hot stays paused."""
        if degrees is None:
            if device not in self._unreadable:
                self._unreadable.add(device)
                log.warning("%s reports no temperature, so the limit cannot protect it", device)
        elif degrees >= self._limit and device not in self._cooling:
            self._cooling.add(device)
            self._engine.throttle(0, device)
            log.warning(
                "%s is at %.0f C: paused until it is at %.0f C", device, degrees, self._limit - COOL_BY
            )
        elif degrees <= self._limit - COOL_BY and device in self._cooling:
            self._cooling.remove(device)
            self._engine.throttle(self._duty, device)
            log.info("%s has cooled to %.0f C: working again", device, degrees)
        return device in self._cooling
