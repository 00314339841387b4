"""Reading what someone else supplies, up to a limit. Past it, nothing more is read."""

import io
from pathlib import Path
from typing import Protocol

from powsmith.text import show_size


class TooLarge(ValueError):
    def __init__(self, what: object, limit: int) -> None:
        super().__init__(f"{what} is over the limit of {show_size(limit)}")


def read_file(path: Path, limit: int) -> bytes:
    """A whole file, pipe or device. Raises `TooLarge` or `OSError`."""
    with path.open("rb") as stream:
        data = stream.read(limit + 1)
    if len(data) > limit:
        raise TooLarge(path, limit)
    return data


def read_text(path: Path, limit: int) -> str:
    """A whole UTF-8 file, with any line ends and byte order mark. Raises `ValueError` or `OSError`."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_file(path, limit)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise ValueError(f"{path} must be saved as UTF-8 (PowerShell's > writes UTF-16)") from None


class Stream(Protocol):
    """Such as asyncio's `StreamReader`, or the `content` of aiohttp's requests and responses."""

    async def read(self, n: int, /) -> bytes: ...


async def read_body(stream: Stream, limit: int, what: str = "the reply") -> bytes:
    """All that the stream has left. Raises `TooLarge`; the time limit is the caller's."""
    body = bytearray()
    while piece := await stream.read(1 << 16):
        body += piece
        if len(body) > limit:
            raise TooLarge(what, limit)
    return bytes(body)


class Lines:
    """Cuts a stream into lines, however it arrives."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes, without their line feeds. Raises `TooLarge`."""
        self._unfinished += data
        lines: list[bytearray] = []
        if b"\n" in data:
            *lines, self._unfinished = self._unfinished.split(b"\n")
        if max(map(len, [*lines, self._unfinished])) > self._limit:
            raise TooLarge("a line", self._limit)
        return list(map(bytes, lines))
