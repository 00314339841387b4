"""The work server under load and under abuse, as a real process with its log on."""

import asyncio
import contextlib
import http.client
import itertools
import os
import sqlite3
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks import Figure
from benchmarks._timing import WORK_BITS, mean, needed, one_thread, plain_rate, sweep, threshold
from powsmith.nano.server import store
from tests.nano.facts import IMPOSSIBLE, ROOT_A, TRIVIAL
from tests.nano.serving import Server, post_bytes, serving, unfinished_headers
from tests.support import wait_until

_RECEIVE_BITS = 23


def _generate(difficulty: str, root: str | None = None) -> Callable[[], bytes]:
    """Requests for `root`, or each for a new one, which no cache can answer."""
    before, after = post_bytes({"action": "work_generate", "hash": ROOT_A, "difficulty": difficulty}).split(
        ROOT_A.encode()
    )
    return lambda: before + (root or os.urandom(32).hex()).encode() + after


def _require_work(reply: bytes) -> None:
    if b'"work"' not in reply:
        raise RuntimeError(f"the server answered {reply!r}")


def _load(server: Server, request: Callable[[], bytes], callers: int, seconds: float) -> list[float]:
    """The time of each request that ends within `seconds`. A light client leaves the cores to the server."""
    times = []

    async def call() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        with contextlib.closing(writer):
            while True:
                started = time.perf_counter()
                writer.write(request())
                _require_work(await reader.readuntil(b"}"))
                times.append(time.perf_counter() - started)

    async def main() -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(call() for _ in range(callers))), seconds)

    asyncio.run(main())
    server.await_searches(0)
    return times


@contextlib.contextmanager
def _serving(device: str, *options: str) -> Iterator[Server]:
    with serving(*options, devices=one_thread(device)) as server:
        server.await_line("is ready")
        yield server


def difficulties(device: str) -> Iterator[Figure]:
    plain, requests = plain_rate("nano", device), {bits: _generate(threshold(bits)) for bits in WORK_BITS}
    with _serving(device) as server, server.connect() as connection:

        def ask(bits: int) -> None:
            connection.sendall(requests[bits]())
            reply = connection.recv(4096)
            while not reply.endswith(b"}"):
                reply += connection.recv(4096)
            _require_work(reply)

        yield from sweep("one caller", ask, WORK_BITS, plain, lambda: server.metric("hashes_total"))


def callers(device: str) -> Iterator[Figure]:
    """The server and the device work side by side, so a request should take only the longer of the two."""
    plain, fixed = plain_rate("nano", device), None
    with _serving(device) as server:
        for bits, count in [(3, 64), (3, 512), *itertools.product((15, 19), (4, 64)), (_RECEIVE_BITS, 64)]:
            seconds, before = 2 if bits == _RECEIVE_BITS else 0.7, server.metric("hashes_total")
            if done := len(_load(server, _generate(threshold(bits)), count, seconds)):
                hashing = needed(2**bits, server.metric("hashes_total") - before, done) / plain
                fixed = fixed or seconds / done
                slower = seconds / done / max(fixed, hashing)
                yield Figure(f"{count} callers, 2^{bits}", done / seconds, "/s", f"{done:,} in all", slower)
        server.call("work_generate", hash=ROOT_A, difficulty=TRIVIAL)
        yield mean("a cached answer", _load(server, _generate(TRIVIAL, ROOT_A), 1, 0.3))


def _abuse(server: Server, abandoned: int) -> None:
    """Abandon requests, and send a bad one beside every tenth, while stalled connections stay open."""
    impossible = _generate(IMPOSSIBLE)
    head = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
    bodies = [b"{", b'{"hash":' + b"[" * 60_000, b" " * 100_000]
    bad = itertools.cycle([b"\x16\x03\x01 not HTTP\r\n\r\n", *(head % len(body) + body for body in bodies)])
    with contextlib.ExitStack() as stalled:
        for length in range(200):
            stalled.enter_context(server.connect(impossible()[: length % 150]))
        for _ in range(abandoned // 10):
            callers = [server.connect(impossible()) for _ in range(10)]
            with server.connect(next(bad)) as connection:
                connection.recv(1000)  # By now the ten have their searches.
            for caller in callers:
                caller.close()
    server.await_searches(0)


def _flood(server: Server, abandoned: int) -> None:
    """Abandon requests as fast as connections open, never waiting for the server."""
    impossible = _generate(IMPOSSIBLE)
    for _ in range(abandoned):
        server.connect(impossible()).close()
    server.await_searches(0)


def _status_during(
    name: str, server: Server, trouble: Callable[[], None], keep_alive: bool = False
) -> Figure:
    waits, done = [], threading.Event()

    def watch_status() -> None:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            while not done.wait(0.01):
                started = time.perf_counter()
                connection.request("POST", "/", b'{"action":"status"}')
                connection.getresponse().read()
                waits.append(time.perf_counter() - started)
                if not keep_alive:
                    connection.close()

    watcher = threading.Thread(target=watch_status)
    watcher.start()
    try:
        trouble()
    finally:
        done.set()
        watcher.join()
    note = f"worst of {len(waits)}; median {statistics.median(waits) * 1000:.1f} ms"
    return Figure(name, max(waits) * 1000, "ms", note)


def _under_abuse(server: Server) -> Iterator[Figure]:
    process = psutil.Process(server.process.pid)
    _abuse(server, 1000)  # The heap grows once, to hold this many connections.
    before = process.memory_info().rss
    yield _status_during("status amid 10,000 abandoned requests", server, lambda: _abuse(server, 10_000))
    growth = (process.memory_info().rss - before) / 2**20
    yield Figure(
        "memory gained over 10,000 abandoned requests", growth, "MiB", "1,000 bad and 200 stalled too"
    )
    for name, keep_alive in [("an open connection", True), ("new connections", False)]:
        yield _status_during(
            f"status amid a flood, on {name}", server, lambda: _flood(server, 2000), keep_alive
        )
    yield Figure("load when idle", process.cpu_percent(2), "% of a core")


def _stalling(server: Server) -> Figure:
    memory = psutil.Process(server.process.pid).memory_info
    before = memory().rss
    with server.stalled(2000, unfinished_headers(32)):
        _load(server, _generate(TRIVIAL), 1, 1)  # Real requests are answered, and by now all has been read.
        growth = (memory().rss - before) / 2**20
    return Figure("memory for 2,000 unfinished headers", growth, "MiB", "each just within the limit")


def _fill_store(folder: str, count: int) -> None:
    """Precache trivial work, which is stored like any other."""
    with _serving("cpu", "--state-dir", folder) as server:
        for _ in range(count // 500):
            server.call(
                "work_precache", hashes=[os.urandom(32).hex() for _ in range(500)], difficulty=TRIVIAL
            )
            server.await_searches(0)
        with contextlib.closing(sqlite3.connect(Path(folder, store.FILE))) as stored:
            wait_until(lambda: stored.execute("SELECT count(*) FROM results").fetchone() == (count,))


def endurance(device: str) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        _fill_store(folder, 50_000)
        with _serving(device, "--no-persist") as server:  # It also tunes the kernel.
            yield _stalling(server)
        started = time.perf_counter()
        with _serving(device, "--state-dir", folder) as server:
            yield Figure("start with 50,000 stored results", time.perf_counter() - started, "s")
            yield from _under_abuse(server)


def run(device: str) -> Iterator[Figure]:
    for part in difficulties, callers, endurance:
        yield from part(device)
