"""One HTTP request from start to end: who asks, what for, and the reply."""

import asyncio
import os
import time
from typing import assert_never

import msgspec
from aiohttp import web

from powsmith.engine import Engine
from powsmith.nano.server import rpc
from powsmith.nano.server.access import Access
from powsmith.nano.server.report import Report, Visit
from powsmith.nano.server.rpc import Refusal, Reply
from powsmith.nano.server.scheduler import FAILED, Scheduler
from powsmith.nano.server.status import Status
from powsmith.nano.server.store import Store
from powsmith.net import TooLarge, read_body
from powsmith.text import printable

MAX_BODY = 64 * 1024  # A request that carries a whole block is about 1 KiB.
BODY_SECONDS = 10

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
        self._report = Report(engine, scheduler)

    async def handle(self, request: web.BaseRequest) -> web.Response:
        started, visit, grant = time.perf_counter(), Visit(request.remote), None
        origin = request.headers.get("Origin")
        try:
            if origin is not None:
                self._access.check_origin(origin)
                grant = origin
            response = await self._answer(request, visit)
        except Refusal as refusal:
            response = _json(refusal.reply, refusal.status)
            visit.action = refusal.action or visit.action
            visit.error, visit.outcome = refusal.reply["error"], refusal.reply.get("hint", "")
            if origin is not None and grant is None:
                visit.outcome += f" {printable(origin, 100)}"
        except BaseException as failure:
            gone = isinstance(failure, asyncio.CancelledError | ConnectionError)
            visit.error = "Hung up" if gone else "Failed"
            raise
        finally:
            visit.seconds = time.perf_counter() - started
            self._report.add(visit)
        if grant:
            response.headers.update({"Access-Control-Allow-Origin": grant, "Vary": "Origin"})
        return response

    async def _answer(self, request: web.BaseRequest, visit: Visit) -> web.Response:
        reading = request.path if request.method in ("GET", "HEAD") else None
        # Neither a browser's preflight nor a load balancer's probe carries the token.
        if request.method == "OPTIONS" and request.headers.get("Origin"):
            visit.action = "preflight"
            return web.Response(status=204, headers=_PREFLIGHT)
        if reading == "/health":
            visit.action = "health"
            return self._health()
        self._access.check_token(request.headers.get("Authorization", ""))
        if reading == "/metrics":
            visit.action = "metrics"
            return await self._report.metrics(request)
        if request.method != "POST":
            raise Refusal(405, "Can only POST requests")
        visit.command = self._protocol.parse(await _body(request))
        visit.action = visit.command.action
        reply, visit.outcome = await self._execute(visit.command)
        return _json(reply)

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
