import asyncio
import contextlib

import pytest
from aiohttp import web

from powsmith.errors import PowsmithError
from powsmith.net import Address, http, read_body

HERE = [Address("127.0.0.1", 0)]
GET = b"GET / HTTP/1.1\r\nHost: a\r\n"


def headers(kibibytes):
    return b"".join(b"X-%d: %s\r\n" % (number, b"a" * 1000) for number in range(kibibytes))


async def measure(request):
    return web.Response(text=f"<{len(await read_body(request.content, 1 << 20))}>")


def serve(scenario, handle=measure, **limits):
    async def main():
        async with http.serving(handle, HERE, exposes=None, **limits) as [address]:
            with contextlib.ExitStack() as clients:

                async def connect(data):
                    reader, writer = await asyncio.open_connection(*address)
                    clients.callback(writer.close)
                    writer.write(data)
                    return reader, writer

                await scenario(connect)

    asyncio.run(main())


def test_large_headers_and_bodies_pass_again_and_again_on_one_connection():
    async def scenario(connect):
        reader, writer = await connect(b"")
        for size in (0, 20_000, 500_000, 5, 40_000, 0):
            writer.write(GET + headers(28) + b"Content-Length: %d\r\n\r\n" % size + b"a" * size)
            assert (await reader.readuntil(b">")).endswith(b"<%d>" % size)

    serve(scenario)


@pytest.mark.parametrize("before", [b"", (GET + b"\r\n") * 20])
def test_headers_without_end_are_cut_off(before):
    async def scenario(connect):
        reader, _ = await connect(before + GET + headers(33))
        assert b" 431 " in await reader.read()

    serve(scenario)


def test_silent_callers_make_room_and_a_waiting_one_keeps_its_place():
    waiting, answer = asyncio.Event(), asyncio.Event()

    async def handle(request):
        waiting.set()
        await answer.wait()
        return web.Response(text="<>")

    async def scenario(connect):
        first, _ = await connect(GET + b"\r\n")
        await waiting.wait()
        silent = [(await connect(b""))[0] for _ in range(10)]
        last, _ = await connect(GET + b"\r\n")
        assert [await reader.read() for reader in silent[:8]] == [b""] * 8
        answer.set()
        for reader in first, last:
            assert b" 200 " in await reader.readuntil(b">")

    serve(scenario, handle, max_connections=4)


def test_a_port_in_use_is_named():
    async def main():
        async with http.serving(measure, HERE, exposes=None) as bound:
            with pytest.raises(PowsmithError, match=f"cannot listen on {bound[0]}: .*in use"):
                await http.serving(measure, bound, exposes=None).__aenter__()

    asyncio.run(main())
