"""One HTTP request from start to end: who asks, what for, the reply, its log line and its metrics."""

import asyncio
import logging
import os
import time
from collections import Counter
from typing import assert_never, cast

import msgspec
from aiohttp import web
from prometheus_client import Histogram

from powsmith.engine import Engine
from powsmith.monitor import Metrics
from powsmith.nano.server import rpc
from powsmith.nano.server.access import Access
from powsmith.nano.server.rpc import Refusal, Reply
from powsmith.nano.server.scheduler import FAILED, Scheduler
from powsmith.nano.server.status import Status
from powsmith.nano.server.store import Store
from powsmith.net import TooLarge, read_body
from powsmith.text import printable

log = logging.getLogger(__name__)

MAX_BODY = 64 * 1024  # A request that carries a whole block is about 1 KiB.
BODY_SECONDS = 10

_POLLS = ("health", "metrics", "preflight", "status")  # They reach the log only when they fail.
_WAIT_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Max-Age": "7200",
}


def _json(reply: Reply, status: int = 200) -> web.Response:
    response = web.Response(body=msgspec.json.encode(reply), status=status, content_type="application/json")
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _body(request: web.BaseRequest) -> bytes:
    stream = request.content
    if stream.is_eof() and stream.total_bytes <= MAX_BODY:
        return stream.read_nowait()  # Nearly every request, which is spared a timer.
    too_large = Refusal(413, "Request too large", f"The limit is {MAX_BODY} bytes")
    if (request.content_length or 0) > MAX_BODY:
        raise too_large
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await read_body(stream, MAX_BODY)
    except TooLarge:
        raise too_large from None
    except TimeoutError:
        raise Refusal(408, "Request timed out", f"Send the body within {BODY_SECONDS} s") from None


def _subject(command: rpc.Command | None) -> str:
    match command:
        case rpc.Generate(root, threshold) | rpc.Precache([root], threshold):
            return f" {root.hex().upper()} {threshold:016x}"
        case rpc.Precache(roots, threshold):
            return f" of {len(roots)} roots {threshold:016x}"
        case rpc.Cancel() | rpc.Validate():
            return f" {command.root.hex().upper()}"
    return ""


def _verdict(reply: Reply) -> str:
    if reply.get("valid", reply["valid_all"]) == "1":
        return "valid"
    return "enough only to receive" if "valid" not in reply and reply["valid_receive"] == "1" else "invalid"


class Service:
    def __init__(
        self, engine: Engine, scheduler: Scheduler, store: Store, protocol: rpc.Protocol, access: Access
    ) -> None:
        self._engine, self._scheduler, self._store = engine, scheduler, store
        self._protocol, self._access = protocol, access
        self.status = Status(engine, scheduler)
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

    async def handle(self, request: web.BaseRequest) -> web.Response:
        started = time.perf_counter()
        action, command, error, outcome, grant = "other", None, None, "", None
        try:
            if (origin := request.headers.get("Origin")) is not None:
                self._access.check_origin(origin)
                grant = origin
            reading = request.path if request.method in ("GET", "HEAD") else None
            # Neither a browser's preflight nor a load balancer's probe carries the token.
            if request.method == "OPTIONS" and grant:
                action, response = "preflight", web.Response(status=204, headers=_PREFLIGHT)
            elif reading == "/health":
                action = "health"
                response = self._health()
            else:
                self._access.check_token(request.headers.get("Authorization", ""))
                if reading == "/metrics":
                    action, response = "metrics", await self._metrics.handle(cast(web.Request, request))
                elif request.method == "POST":
                    command = self._protocol.parse(await _body(request))
                    action = command.action
                    reply, outcome = await self._execute(command)
                    response = _json(reply)
                else:
                    raise Refusal(405, "Can only POST requests")
        except Refusal as refusal:
            error, response = refusal.reply["error"], _json(refusal.reply, refusal.status)
            outcome = refusal.reply.get("hint", "")
            if action == "other":
                action = refusal.action
            if origin is not None and grant is None:
                outcome = f"{outcome} {printable(origin, 100)}"
        except BaseException as failure:
            error = "Hung up" if isinstance(failure, asyncio.CancelledError | ConnectionError) else "Failed"
            raise
        finally:
            # After the reply has been written, so that the caller does not wait for the log.
            wait = time.perf_counter() - started
            asyncio.get_running_loop().call_soon(self._record, request, action, command, error, outcome, wait)
        if grant:
            response.headers.update({"Access-Control-Allow-Origin": grant, "Vary": "Origin"})
        return response

    def _record(
        self,
        request: web.BaseRequest,
        action: str,
        command: rpc.Command | None,
        error: str | None,
        outcome: str,
        wait: float,
    ) -> None:
        self._requests[action] += 1
        if error:
            self._errors[error] += 1
            outcome = f"{error} ({outcome})" if outcome else error
        elif isinstance(command, rpc.Generate):
            self._waits.observe(wait)
        elif action in _POLLS:
            return
        log.info("%s %s%s: %s, %.1f ms", request.remote, action, _subject(command), outcome, wait * 1000)

    def _health(self) -> web.Response:
        if all(device.retired is not None for device in self._engine.stats()):
            raise Refusal(503, "No device works")
        return _json({"status": "ok"})

    async def _execute(self, command: rpc.Command) -> tuple[Reply, str]:
        """The reply, and the outcome for the log."""
        protocol, scheduler = self._protocol, self._scheduler
        match command:
            case rpc.Generate(root, threshold):
                if (work := scheduler.recall(root, threshold)) is not None:
                    return protocol.generated(root, work), "cached"
                return protocol.generated(root, await scheduler.generate(root, threshold)), "ok"
            case rpc.Precache(roots, threshold):
                queued = scheduler.precache(roots, threshold)
                await self._store.written()
                return {}, f"{queued} queued, {len(roots) - queued} cached"
            case rpc.Cancel(root):
                if scheduler.cancel(root):
                    await self._store.written()
                return {}, "ok"
            case rpc.Validate():
                reply = protocol.validated(command)
                return reply, _verdict(reply)
            case rpc.Benchmark():
                return protocol.benchmarked(command, await self._benchmark(command)), "ok"
            case rpc.Status():
                return self.status.reply(), "ok"
        assert_never(command)

    async def _benchmark(self, command: rpc.Benchmark) -> float:
        started = time.perf_counter()
        for _ in range(command.count):
            root = os.urandom(32)
            try:
                await self._scheduler.generate(root, command.threshold)
            except Refusal as refusal:
                if refusal.reply["error"] == FAILED:
                    raise Refusal(500, "Benchmark failed", "Work generation failure") from None
                raise
            self._scheduler.forget(root)
            await asyncio.sleep(0)  # Trivial work never waits, and would keep the loop from everyone else.
        return time.perf_counter() - started
