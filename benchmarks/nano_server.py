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
from powsmith.nano.server import store
from tests.nano.facts import IMPOSSIBLE, ROOT_A, TRIVIAL
from tests.nano.serving import Server, post_bytes, serving, unfinished_headers

RECEIVE = "fffffe0000000000"


def _generate(difficulty: str, root: str | None = None) -> Callable[[], bytes]:
    """Requests for `root`, or each for a new one, which no cache can answer."""
    before, after = post_bytes({"action": "work_generate", "hash": ROOT_A, "difficulty": difficulty}).split(
        ROOT_A.encode()
    )
    return lambda: before + (root or os.urandom(32).hex()).encode() + after


def _load(server: Server, request: Callable[[], bytes], callers: int, seconds: float) -> list[float]:
    """The time of each request that ends within `seconds`. A light client leaves the cores to the server."""
    times = []

    async def call() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        with contextlib.closing(writer):
            while True:
                started = time.perf_counter()
                writer.write(request())
                if b'"work"' not in (reply := await reader.readuntil(b"}")):
                    raise RuntimeError(f"the server answered {reply!r}")
                times.append(time.perf_counter() - started)

    async def main() -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(call() for _ in range(callers))), seconds)

    asyncio.run(main())
    server.await_searches(0)
    return times


def _speed(server: Server) -> Iterator[Figure]:
    for name, difficulty, seconds in [("trivial requests", TRIVIAL, 2), ("receive works", RECEIVE, 3)]:
        count = len(_load(server, _generate(difficulty), 64, seconds))
        yield Figure(f"{name}, 64 callers", count / seconds, "/s", f"{count:,} in all")
    server.call("work_generate", hash=ROOT_A, difficulty=RECEIVE)
    for name, root, seconds in [("receive work", None, 2), ("a cached answer", ROOT_A, 0.5)]:
        while not (times := _load(server, _generate(RECEIVE, root), 1, seconds)):
            seconds *= 2  # A slow device found none.
        yield Figure(f"{name}, one caller", statistics.mean(times) * 1000, "ms", f"mean of {len(times):,}")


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


def _endurance(server: Server) -> Iterator[Figure]:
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


def fill_store(folder: str, count: int) -> None:
    """Precache trivial work, which is stored like any other."""
    with serving("--state-dir", folder) as server:
        for _ in range(count // 500):
            server.call(
                "work_precache", hashes=[os.urandom(32).hex() for _ in range(500)], difficulty=TRIVIAL
            )
    with contextlib.closing(sqlite3.connect(Path(folder, store.FILE))) as stored:
        if stored.execute("SELECT count(*) FROM results").fetchone() != (count,):
            raise RuntimeError("the store was not filled")


def run(device: str) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        fill_store(folder, 50_000)
        with serving("--no-persist", devices=("--device", device)) as server:  # It also tunes the kernel.
            yield _stalling(server)
        started = time.perf_counter()
        with serving("--state-dir", folder, devices=("--device", device)) as server:
            yield Figure("start with 50,000 stored results", time.perf_counter() - started, "s")
            yield from _speed(server)
            yield from _endurance(server)
