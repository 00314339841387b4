"""The Webcash server, over HTTP."""

import asyncio
import contextlib
import email.utils
import functools
import json
import logging
import math
import time
import urllib.parse
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar

import aiohttp

from powsmith import __version__
from powsmith.errors import PowsmithError
from powsmith.net import Address, back_off, read_body
from powsmith.text import show_duration
from powsmith.webcash import protocol
from powsmith.webcash.protocol import Health, State, Target, Unclear
from powsmith.webcash.storage import StorageError
from powsmith.webcash.tokens import Token, public_hash

log = logging.getLogger(__name__)

EXAMINED_AT_ONCE = protocol.HEALTH_BATCH - 1
_LARGEST_REPLY = 1 << 20
_SKEW_SECONDS = 30  # Less than this is the header's rounding and the reply's journey, not a wrong clock.
_T = TypeVar("_T")


async def persist(action: Callable[[], Awaitable[_T]], tries: int | None = None) -> _T:
    """Repeat `action` while the server or the disk fails it: for ever, or `tries` times."""
    failures = 0
    while True:
        try:
            return await action()
        except (Unclear, StorageError) as error:
            failures += 1
            if failures == tries:
                raise
            pause = back_off(failures, first=0.25, longest=60)
            log.warning("%s; next try in %s", error, show_duration(pause))
        await asyncio.sleep(pause)


def site_root(url: str) -> str:
    """One spelling for each server. Errors do not quote `url`, which may hold a password."""
    try:
        parts = urllib.parse.urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.port != 0 and not (parts.query or parts.fragment)
    except ValueError:
        valid = False
    if not valid or not parts.hostname or parts.username is not None:
        raise ValueError("the server must be given as https://HOST[:PORT], or http://HOST[:PORT] for a test")
    if parts.scheme == "http" and not Address(parts.hostname, 0).is_loopback:
        raise ValueError("secrets would cross the network unencrypted: http:// is for loopback, use https://")
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix('/api/v1')}"


def _proxy_for(url: str) -> str | None:
    """The one that the reference client would use. It sees only TLS: plain HTTP goes through none."""
    parts, proxies = urllib.parse.urlsplit(url), urllib.request.getproxies()
    proxy = (proxies.get("https") or proxies.get("all") or "").strip()
    if parts.scheme != "https" or not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    raise ValueError(
        "HTTPS_PROXY or ALL_PROXY must name an HTTP proxy, as http://[USER:PASSWORD@]HOST[:PORT]"
    )


class Server:
    """Every request either succeeds or raises `Unclear`, with a message that holds no secret."""

    _session: aiohttp.ClientSession

    def __init__(self, url: str, timeout: float) -> None:
        if not 0 < timeout < math.inf:
            raise ValueError(f"the timeout must be a positive number of seconds, not {timeout:g}")
        self.url, self._timeout = site_root(url), timeout
        self._proxy = _proxy_for(self.url)
        self.target: Target | None = None  # The latest one fetched.
        self._target_holds = False
        self.skew = 0.0  # How far the server's clock is ahead of this machine's.
        self._epoch = time.time() - time.monotonic()
        self.on_target: Callable[[], None] = lambda: None

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        headers = {"User-Agent": f"powsmith/{__version__}", "Content-Type": "application/json"}
        timeout = aiohttp.ClientTimeout(total=self._timeout)
        async with aiohttp.ClientSession(
            headers=headers, timeout=timeout, proxy=self._proxy
        ) as self._session:
            yield

    def now(self) -> float:
        """The server's time. Setting this machine's clock does not move it."""
        return self._epoch + time.monotonic()

    async def fetch_target(self) -> Target:
        target, date = await self._call("target", None, protocol.read_target)
        self._set_clock(date)
        self.target, self._target_holds = target, True
        self.on_target()
        return target

    async def current_target(self) -> Target:
        """The latest one fetched, unless a report since then suggests that it has changed."""
        return self.target if self.target and self._target_holds else await self.fetch_target()

    async def report(self, preimage: str) -> None:
        try:
            bits, _ = await self._call(
                "mining_report", protocol.report_request(preimage), protocol.read_report
            )
        except Unclear:
            self._target_holds = False
            raise
        if self.target and bits not in (None, self.target.bits):
            self._target_holds = False

    async def replace(self, old: Token, new: Token) -> None:
        await self._call("replace", protocol.replace_request(old, new), protocol.read_success)

    async def health(self, secrets: Sequence[str], tries: int | None = 1) -> list[Health]:
        """One answer for each secret, in order. Only hashes are sent. Each batch gets `tries`."""
        answers = []
        for start in range(0, len(secrets), protocol.HEALTH_BATCH):
            batch = secrets[start : start + protocol.HEALTH_BATCH]
            read = functools.partial(protocol.read_health, batch)
            ask = functools.partial(self._call, "health_check", protocol.health_request(batch), read)
            healths, _ = await persist(ask, tries)
            answers += healths
        return answers

    async def cross_examine(self, secrets: Sequence[str], tries: int | None = 1) -> list[Health]:
        """As `health`, but a server that claims to know what it cannot is found out.

        Each batch is filled up with at least one decoy, a secret that nobody has ever used, and sorted by
        hash. The decoys come from a secret of the batch, so asking twice does not show which they are.
        """
        answers = []
        for start in range(0, len(secrets), EXAMINED_AT_ONCE):
            real = secrets[start : start + EXAMINED_AT_ONCE]
            decoys = [
                public_hash(f"decoy {n} for {real[0]}") for n in range(len(real), protocol.HEALTH_BATCH)
            ]
            batch = sorted({*real, *decoys}, key=public_hash)
            healths = dict(zip(batch, await self.health(batch, tries), strict=True))
            if any(healths[decoy].state is not State.UNKNOWN for decoy in decoys):
                raise PowsmithError(
                    f"{self.url} claims to know a secret that was never used: it is not believed"
                )
            answers += [healths[secret] for secret in real]
        return answers

    def _set_clock(self, date: str) -> None:
        try:
            theirs = email.utils.parsedate_to_datetime(date).timestamp()
        except (ValueError, OverflowError):
            theirs = 0
        skew = theirs - time.time() if 0 < theirs < 2**33 else 0.0
        skew = skew if abs(skew) >= _SKEW_SECONDS else 0.0
        if skew and abs(skew - self.skew) >= _SKEW_SECONDS:
            log.warning("the server's clock is %s; timestamps follow the server", show_skew(skew))
        self.skew, self._epoch = skew, time.time() + skew - time.monotonic()

    async def _call(self, name: str, request: object, read: Callable[[int, bytes], _T]) -> tuple[_T, str]:
        """Return the reply's meaning and its Date header."""
        method, data = ("GET", None) if request is None else ("POST", json.dumps(request).encode())
        try:
            # A redirect would hand the secrets to whatever it names.
            url = f"{self.url}/api/v1/{name}"
            async with self._session.request(method, url, data=data, allow_redirects=False) as reply:
                body = await read_body(reply.content, _LARGEST_REPLY, "it")
            return read(reply.status, body), reply.headers.get("Date", "")
        except Unclear as error:
            raise type(error)(f"{name}: {error}") from None
        except TimeoutError:
            raise Unclear(f"{name}: no answer in {self._timeout:g} s") from None
        except aiohttp.ClientHttpProxyError as error:  # Its own message quotes the proxy's password.
            raise Unclear(f"{name}: the proxy answered HTTP {error.status}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Unclear(f"{name}: {protocol.redacted(str(error) or type(error).__name__)}") from None
        except (ValueError, RecursionError) as error:
            raise Unclear(f"{name}: the reply makes no sense: {protocol.redacted(str(error))}") from None


def show_skew(skew: float) -> str:
    return f"{show_duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'} this machine's"
