"""The reply to `status`. Clients read it as a flat map of strings, so what we add is that too."""

import asyncio
import time
from collections import deque
from typing import NoReturn

from powsmith.engine import Engine
from powsmith.nano.server.rpc import Reply
from powsmith.nano.server.scheduler import Scheduler

_RATE_SECONDS = 3


class Status:
    def __init__(self, engine: Engine, scheduler: Scheduler) -> None:
        self._engine, self._scheduler = engine, scheduler
        self._samples = deque([self._sample()], maxlen=_RATE_SECONDS)

    def _sample(self) -> tuple[float, int]:
        return time.perf_counter(), sum(device.hashes for device in self._engine.stats())

    async def keep_sampling(self) -> NoReturn:
        while True:
            await asyncio.sleep(1)
            self._samples.append(self._sample())

    def reply(self) -> Reply:
        (then, before), (now, hashes), scheduler = self._samples[0], self._sample(), self._scheduler
        fields = {
            "queue_size": max(scheduler.searches - 1, 0),  # The original leaves out its one running job.
            "generating": min(scheduler.searches, 1),
            "hashes_per_second": round((hashes - before) / (now - then)),
            "devices": ",".join(device.name for device in self._engine.stats() if device.retired is None),
            "precaching": scheduler.precaches,
            "cache_entries": scheduler.cached,
            "cache_hits": scheduler.cache_hits,
        }
        return {name: str(value) for name, value in fields.items()}
