"""What every long-running command shows: rates, temperatures and metrics.

A miner:

    async def main() -> None:
        monitor = Monitor(engine, "powsmith mine", lambda: {"Accepted": str(shares)}, temperature_limit=85)
        metrics = Metrics(engine, monitor)
        metrics.counter("shares", "Shares accepted.", lambda: shares)
        async with metrics.serving(net.parse_address("9100")), monitor.showing():
            await mine()  # `monitor.readings` and `monitor.rate` are refreshed every second.

    net.log_to_stderr()
    net.run_until_stopped(main, time_limit=60)

A server that wants only metrics runs no timer, so it uses no CPU while idle:

    metrics = Metrics(engine)
    waits = prometheus_client.Histogram("powsmith_wait_seconds", "...", registry=metrics.registry)
    response = await metrics.handle(request)

Callbacks run on the event loop. Every field and log message is treated as outside text. rich, aiohttp,
prometheus_client and NVML are each imported when first used.
"""

from powsmith.monitor.meter import Reading
from powsmith.monitor.metrics import Metrics
from powsmith.monitor.watch import Monitor

__all__ = ["Metrics", "Monitor", "Reading"]
