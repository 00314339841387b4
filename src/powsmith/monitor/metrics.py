"""Prometheus metrics: the devices', plus the caller's own. Values are read when they are scraped."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from powsmith.devices import cards
from powsmith.net import Address

if TYPE_CHECKING:
    from aiohttp import web
    from prometheus_client import Metric

    from powsmith.engine import Engine
    from powsmith.monitor.watch import Monitor

log = logging.getLogger(__name__)

# A number, or numbers by the value of the metric's label. None is left out.
Read = Callable[[], float | Mapping[str, float | None] | None]


class Metrics:
    """Names get the prefix `powsmith_`, and counters the suffix `_total`.

    prometheus_client's own instruments, such as histograms, can be added to `registry`.
    """

    def __init__(self, engine: "Engine", monitor: "Monitor | None" = None) -> None:
        from prometheus_client import CollectorRegistry, ProcessCollector

        self._families: list[tuple[str, str, str, Read, str]] = []
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        stats = engine.stats
        self.counter("hashes", "Hashes computed.", lambda: {d.name: d.hashes for d in stats()}, "device")
        self.counter(
            "device_errors",
            "Wrong results and failures.",
            lambda: {d.name: d.errors for d in stats()},
            "device",
        )
        self.gauge(
            "device_retired",
            "1 if the device is no longer used.",
            lambda: {d.name: d.retired is not None for d in stats()},
            "device",
        )
        self.gauge(
            "device_temperature_celsius",
            "Temperature, where NVML reports one.",
            lambda: {d.name: cards.temperature(d.pci) for d in stats()},
            "device",
        )
        if monitor is not None:
            self.gauge(
                "hashes_per_second",
                "The current rate.",
                lambda: {reading.name: reading.rate for reading in monitor.readings},
                "device",
            )

    def counter(self, name: str, meaning: str, read: Read, label: str = "") -> None:
        self._families.append(("counter", name, meaning, read, label))

    def gauge(self, name: str, meaning: str, read: Read, label: str = "") -> None:
        self._families.append(("gauge", name, meaning, read, label))

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import Metric

        for kind, name, meaning, read, label in self._families:
            family = Metric(f"powsmith_{name}", meaning, kind)
            sample = family.name + ("_total" if kind == "counter" else "")
            values = read()
            by_label = values if isinstance(values, Mapping) else {"": values}
            for key, value in by_label.items():
                if value is not None:
                    family.add_sample(sample, {label: key} if label else {}, float(value))
            yield family

    async def handle(self, _request: "web.BaseRequest") -> "web.Response":
        """An aiohttp handler for `GET /metrics`."""
        from aiohttp import web
        from prometheus_client import generate_latest

        kind = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=generate_latest(self.registry), headers={"Content-Type": kind})

    @contextlib.asynccontextmanager
    async def serving(self, address: Address | None) -> AsyncIterator[Address | None]:
        """Serve `/metrics` during the block, and yield the address bound. None serves nothing."""
        if address is None:
            yield None
            return
        from powsmith.net import http

        async with http.serving(self._route, [address], exposes="read the metrics") as bound:
            log.info("metrics are at http://%s/metrics", bound[0])
            yield bound[0]

    async def _route(self, request: "web.BaseRequest") -> "web.Response":
        from aiohttp import web

        if request.path != "/metrics":
            raise web.HTTPNotFound
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        return await self.handle(request)
