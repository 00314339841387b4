"""Faults that cannot be caused from outside, so the server runs in this process."""

import asyncio
import contextlib
import socket
from concurrent.futures import Future

import aiohttp
import pytest

from powsmith.engine import Engine
from powsmith.errors import DeviceError
from powsmith.nano import server
from powsmith.nano.server import service
from powsmith.net import Address, http
from powsmith.puzzles import nano as puzzle
from tests.engine.fakes import Fake
from tests.nano.facts import EASY, IMPOSSIBLE, ROOT_A, solves
from tests.nano.serving import post_bytes
from tests.support import free_port


class BrokenDevice(Fake):
    def open(self):
        raise OSError("it fell off the bus")


def serve(engine, warming, address, access=None):
    settings = server.Protocol(), access or server.Access(), server.Limits(queue=8, seconds=60, cache=8)
    return server.serve(engine, warming, [address], *settings)


@contextlib.asynccontextmanager
async def server_on(device, access=None):
    """Its tuning never ends."""
    address = Address("127.0.0.1", free_port())
    with Engine([device], threads=1) as engine:
        task = asyncio.create_task(serve(engine, Future(), address, access))
        await asyncio.sleep(0)  # It binds before it first waits.
        yield address
        task.cancel()
        await asyncio.wait([task])


def broken_server(access=None):
    return server_on(BrokenDevice("broken"), access)


def test_work_is_served_before_tuning_ends():
    async def main():
        async with server_on("cpu") as address, aiohttp.ClientSession(f"http://{address}") as client:
            request = {"action": "work_generate", "hash": ROOT_A, "difficulty": EASY}
            return await (await client.post("/", json=request)).json()

    assert solves(ROOT_A, asyncio.run(main())["work"], EASY)


def test_a_server_that_starts_with_no_working_device_ends():
    with Engine([BrokenDevice("broken")]) as engine, pytest.raises(DeviceError, match="fell off the bus"):
        warming = engine.warming(puzzle.job(bytes(32), int(IMPOSSIBLE, 16)))
        asyncio.run(serve(engine, warming, Address("127.0.0.1", 0)))


def test_with_no_device_left_work_fails_and_so_does_health(caplog):
    async def main():
        async with broken_server() as address, aiohttp.ClientSession(f"http://{address}") as client:

            async def call(action, **fields):
                async with client.post("/", json={"action": action, "difficulty": EASY, **fields}) as reply:
                    return reply.status, await reply.json()

            for _ in ("as it fails", "once it has"):
                failed = {"error": "Work generation failed (see logs for details)"}
                assert await call("work_generate", hash=ROOT_A) == (200, failed)
            failed = {"error": "Benchmark failed", "hint": "Work generation failure"}
            assert await call("benchmark", count=1) == (500, failed)
            assert (await call("status"))[1]["generating"] == "0"
            assert (await client.get("/health")).status == 503

    asyncio.run(main())
    assert f"no work for {ROOT_A}: broken is retired: it fell off the bus" in caplog.text


@pytest.mark.parametrize(("sent", "answer"), [(0, b""), (20, b""), (-1, b"HTTP/1.1 408")])
def test_a_stalled_connection_is_ended(monkeypatch, sent, answer):
    monkeypatch.setattr(http, "IDLE_SECONDS", 60 if answer else 0.1)
    monkeypatch.setattr(service, "BODY_SECONDS", 0.1)

    async def main():
        async with broken_server() as address:
            connection = socket.create_connection(address)  # It sends before the server's clock starts.
            connection.sendall(post_bytes({"action": "status"})[:sent])
            reader, writer = await asyncio.open_connection(sock=connection)
            with contextlib.closing(writer):
                assert await reader.read(12) == answer

    asyncio.run(main())


def test_an_open_bind_with_no_token_is_warned_of(monkeypatch, caplog):
    monkeypatch.setattr(Address, "is_loopback", False)  # So that the test opens nothing to the network.

    async def warnings(token):
        caplog.clear()
        async with broken_server(access=server.Access(token)) as address:
            while not caplog.messages or "listening" not in caplog.messages[-1]:
                await asyncio.sleep(0)
        return [message.replace(str(address), "it") for message in caplog.messages[:-1]]

    caplog.set_level("INFO")
    assert asyncio.run(warnings(None)) == ["anyone who can reach it can use the devices: there is no token"]
    assert asyncio.run(warnings("secret")) == []
