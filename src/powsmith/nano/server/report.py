"""What requests leave behind: a line in the log, and metrics."""

import asyncio
import logging
from collections import Counter
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import Histogram

from powsmith.engine import Engine
from powsmith.monitor import Metrics
from powsmith.nano.server import rpc
from powsmith.nano.server.scheduler import Scheduler

log = logging.getLogger(__name__)

_POLLS = ("health", "metrics", "preflight", "status")  # They reach the log only when they fail.
_WAIT_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)


@dataclass(slots=True)
class Visit:
    """One request, filled in as it is answered."""

    caller: str | None
    action: str = "other"
    command: rpc.Command | None = None
    error: str | None = None
    outcome: str = ""  # After an error, its hint.
    seconds: float = 0


def _subject(command: rpc.Command | None) -> str:
    match command:
        case rpc.Generate(root, threshold) | rpc.Precache([root], threshold):
            return f" {root.hex().upper()} {threshold:016x}"
        case rpc.Precache(roots, threshold):
            return f" of {len(roots)} roots {threshold:016x}"
        case rpc.Cancel() | rpc.Validate():
            return f" {command.root.hex().upper()}"
    return ""


class Report:
    def __init__(self, engine: Engine, scheduler: Scheduler) -> None:
        self._visits: list[Visit] = []
        # Both are keyed by our own words and never by the request's, so they cannot grow.
        self._requests: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._metrics = metrics = Metrics(engine)
        metrics.counter("nano_requests", "Requests that have ended.", lambda: self._requests, "action")
        metrics.counter("nano_errors", "Requests refused or abandoned.", lambda: self._errors, "error")
        metrics.counter("nano_cache_hits", "Work answered from the cache.", lambda: scheduler.cache_hits)
        metrics.gauge("nano_cache_entries", "Results in the cache.", lambda: scheduler.cached)
        metrics.gauge("nano_searches", "Searches under way, precaches too.", lambda: scheduler.searches)
        self._waits = Histogram(
            "powsmith_nano_work_seconds",
            "How long callers waited for the work that they got.",
            buckets=_WAIT_BUCKETS,
            registry=metrics.registry,
        )

    def add(self, visit: Visit) -> None:
        """It is recorded after the replies of this turn have been written, so that none waits for the log."""
        if not self._visits:
            asyncio.get_running_loop().call_soon(self._flush)
        self._visits.append(visit)

    def _flush(self) -> None:
        visits, self._visits = self._visits, []
        for visit in visits:
            self._record(visit)

    async def metrics(self, request: web.BaseRequest) -> web.Response:
        return await self._metrics.handle(request)

    def _record(self, visit: Visit) -> None:
        self._requests[visit.action] += 1
        outcome = visit.outcome
        if visit.error:
            self._errors[visit.error] += 1
            outcome = f"{visit.error} ({outcome})" if outcome else visit.error
        elif visit.action in _POLLS:
            return
        elif isinstance(visit.command, rpc.Generate):
            self._waits.observe(visit.seconds)
        subject = _subject(visit.command)
        log.info("%s %s%s: %s, %.1f ms", visit.caller, visit.action, subject, outcome, visit.seconds * 1000)
