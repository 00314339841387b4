"""The read-only part of cgminer's API, which rig monitors speak: `summary`, `devs` and `pools`."""

import asyncio
import contextlib
import logging
import re
import statistics
import time
from collections.abc import AsyncIterator, Sequence

import msgspec

from powsmith import __version__
from powsmith.mining import report
from powsmith.mining.work import Source, State, Tally, Verdict
from powsmith.monitor import Monitor, Reading
from powsmith.net import Address, listening

log = logging.getLogger(__name__)

MAX_REQUEST = 8192
MAX_COMMANDS = 16  # Joined with `+`. Each costs a reply, and a request has room for a thousand.
REQUEST_SECONDS = 5.0
_INVALID_COMMAND, _INVALID_JSON = 14, 23

Row = dict[str, object]


class _Request(msgspec.Struct):
    command: str


class Api:
    def __init__(self, monitor: Monitor, sources: Sequence[Source]) -> None:
        self._monitor, self._sources = monitor, sources

    @contextlib.asynccontextmanager
    async def serving(self, address: Address | None) -> AsyncIterator[None]:
        """Answer requests during the block. None serves nothing."""
        if address is None:
            yield
            return
        exposes = "read the pools' addresses and users"
        async with listening(lambda: _Client(self), [address], exposes=exposes) as bound:
            log.info("the cgminer API is at %s", bound[0])
            yield

    def answer(self, request: bytes, ended: bool) -> bytes | None:
        """The reply, in the request's own format, or None if the request may go on."""
        request = request.strip(b" \t\r\n\0")
        if not request and not ended:
            return None
        if not request.startswith(b"{"):
            return _as_text(self._sections(request.decode(errors="replace").partition("|")[0])) + b"\0"
        try:
            commands = msgspec.json.decode(request, type=_Request).command.split("+")[:MAX_COMMANDS]
        except (ValueError, RecursionError):
            if not ended and request.count(b"{") > request.count(b"}"):
                return None
            return msgspec.json.encode({**_status("E", _INVALID_JSON, "Invalid JSON"), "id": 1}) + b"\0"
        replies = {command: [{**self._sections(command), "id": 1}] for command in commands}
        reply = replies[commands[0]][0] if len(commands) == 1 else {**replies, "id": 1}
        return msgspec.json.encode(reply) + b"\0"

    def _sections(self, command: str) -> dict[str, list[Row]]:
        match command:
            case "summary":
                return _status("S", 11, "Summary") | {"SUMMARY": [self._summary()]}
            case "devs":
                devices = [self._device(*numbered) for numbered in enumerate(self._monitor.readings)]
                return _status("S", 9, f"{len(devices)} ASC(s)") | {"DEVS": devices}
            case "pools":
                pools = [_pool(*numbered) for numbered in enumerate(self._sources)]
                return _status("S", 7, f"{len(pools)} Pool(s)") | {"POOLS": pools}
        return _status("E", _INVALID_COMMAND, "Invalid command")

    def _summary(self) -> Row:
        monitor, whole = self._monitor, report.total(self._sources)
        return {
            "Elapsed": int(monitor.elapsed),
            **_rates(monitor.readings),
            "Found Blocks": whole.blocks,
            **_shares(whole),
            "Hardware Errors": sum(reading.errors for reading in monitor.readings),
        }

    def _device(self, number: int, reading: Reading) -> Row:
        # Searches do not say which device found a share, so each is credited by its part of the hashing.
        part, shares = reading.hashes / max(1, self._monitor.hashes), report.total(self._sources).shares
        return {
            "ASC": number,
            "Name": reading.name,
            "ID": number,
            "Enabled": "Y" if reading.retired is None else "N",
            "Status": "Alive" if reading.retired is None else "Dead",
            "Temperature": reading.temperature or 0.0,
            **_rates([reading]),
            "Accepted": round(part * shares[Verdict.ACCEPTED]),
            "Rejected": round(part * shares[Verdict.REJECTED]),
            "Hardware Errors": reading.errors,
        }


class _Client(asyncio.Protocol):
    """One request, with no terminator; one reply; then the connection closes."""

    def __init__(self, api: Api) -> None:
        self._api, self._request = api, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self._transport = transport
        self._timer = asyncio.get_running_loop().call_later(REQUEST_SECONDS, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._request = (self._request + data)[:MAX_REQUEST]
        self._reply(ended=len(self._request) == MAX_REQUEST)

    def eof_received(self) -> None:
        self._reply(ended=True)

    def _reply(self, ended: bool) -> None:
        if (reply := self._api.answer(self._request, ended)) is not None:
            self._transport.write(reply)
            self._transport.close()


def _status(letter: str, code: int, message: str) -> dict[str, list[Row]]:
    when, description = int(time.time()), f"powsmith {__version__}"
    return {
        "STATUS": [{"STATUS": letter, "When": when, "Code": code, "Msg": message, "Description": description}]
    }


def _rates(readings: Sequence[Reading]) -> Row:
    return {
        "MHS av": sum(reading.average for reading in readings) / 1e6,
        "MHS 5s": sum(reading.rate for reading in readings) / 1e6,
        "MHS 1m": sum(statistics.fmean(reading.history) for reading in readings) / 1e6,
        "Total MH": sum(reading.hashes for reading in readings) / 1e6,
    }


def _shares(tally: Tally) -> Row:
    counts: Row = {verdict.capitalize(): tally.shares[verdict] for verdict in Verdict}
    return counts | {"Difficulty Accepted": tally.accepted_difficulty, "Best Share": tally.best_share}


def _pool(number: int, source: Source) -> Row:
    endpoint, tally = source.endpoint, source.tally
    return {
        "POOL": number,
        "URL": str(endpoint),
        "Status": "Dead" if tally.state is State.DOWN else "Alive",
        "Priority": number,
        "User": endpoint.user if endpoint.is_pool else "",  # A node's user is half of its secret.
        **_shares(tally),
        "Last Share Time": int(tally.last_share_time),
        "Stratum Active": endpoint.is_pool and tally.state is State.MINING,
        "Stratum Difficulty": (tally.difficulty or 0.0) if endpoint.is_pool else 0.0,
    }


def _as_text(sections: dict[str, list[Row]]) -> bytes:
    """cgminer's other format: `Key=value,Key=value|`, a row at a time."""

    def shown(value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else re.sub(r"([,|=\\])", r"\\\1", str(value))

    text = ""
    for name, rows in sections.items():
        for row in rows:
            heading = ["SUMMARY"] if name == "SUMMARY" else []  # Other rows begin with their kind anyway.
            text += ",".join([*heading, *(f"{key}={shown(value)}" for key, value in row.items())]) + "|"
    return text.encode()
