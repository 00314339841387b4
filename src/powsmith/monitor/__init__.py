"""What every long-running command shows: rates, temperatures, logs and metrics.

A miner:

    async def main() -> None:
        monitor = Monitor(engine, "powsmith mine", lambda: {"Accepted": str(shares)}, temperature_limit=85)
        metrics = Metrics(engine, monitor)
        metrics.counter("shares", "Shares accepted.", lambda: shares)
        async with metrics.serving(parse_address("9100")), monitor.showing():
            await mine()  # `monitor.readings` and `monitor.rate` are refreshed every second.

    log_to_stderr()
    run_until_stopped(main, time_limit=60)

A server that wants only metrics runs no timer, so it uses no CPU while idle:

    metrics = Metrics(engine)
    waits = prometheus_client.Histogram("powsmith_wait_seconds", "...", registry=metrics.registry)
    application.router.add_get("/metrics", metrics.handle)

Callbacks run on the event loop. Every field and log message is treated as outside text. rich, aiohttp,
prometheus_client and NVML are each imported when first used.
"""

from powsmith.monitor.address import Address, parse_address
from powsmith.monitor.meter import Reading
from powsmith.monitor.metrics import Metrics
from powsmith.monitor.process import log_to_stderr, run_until_stopped
from powsmith.monitor.watch import Monitor

__all__ = ["Address", "Metrics", "Monitor", "Reading", "log_to_stderr", "parse_address", "run_until_stopped"]
