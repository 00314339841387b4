"""A pool: a Stratum session on a TCP or TLS socket."""

import asyncio
import contextlib
import functools
import hashlib
import logging
import ssl
import time
from collections import deque

from powsmith.mining import network
from powsmith.mining.coins import coins_of
from powsmith.mining.endpoint import Endpoint, is_ip_address, parse_host
from powsmith.mining.stratum.messages import Job, Reconnect
from powsmith.mining.stratum.quirks import Quirks
from powsmith.mining.stratum.session import (
    HANDSHAKE_SECONDS,
    Ignored,
    Judged,
    NewWork,
    Said,
    Session,
    Terms,
)
from powsmith.mining.work import Block, Offer, Result, Share, Source, Unavailable, Verdict, Work
from powsmith.net import Address
from powsmith.puzzles import header

log = logging.getLogger(__name__)

LONGEST_RECONNECT_WAIT = 300.0
RECONNECTS, RECONNECT_SECONDS = 3, 60.0  # At most so many are followed in so long.
PARTING_SECONDS = 2.0  # How long a miner that is leaving waits for its last verdicts.


def same_operator(host: str, other: str) -> bool:
    """Whether two hosts are one, or lie in one registered domain. `co.uk` and `duckdns.org` are none."""
    if host == other or is_ip_address(host) or is_ip_address(other):
        return host == other
    from publicsuffixlist import PublicSuffixList

    suffixes = PublicSuffixList()
    domain = suffixes.privatesuffix(host)
    return domain is not None and domain == suffixes.privatesuffix(other)


def _is_block(share: Share) -> bool:
    try:
        return share.value <= header.target(share.header)
    except ValueError:  # The pool's nbits mean nothing; its shares still count.
        return False


class Pool(Source):
    def __init__(self, endpoint: Endpoint, terms: Terms) -> None:
        super().__init__(endpoint)
        self._terms, self._coin, self._quirks = terms, coins_of(terms.algorithm)[0], Quirks()
        self.tally.unit = self._coin.share_unit
        self._followed: deque[float] = deque(maxlen=RECONNECTS)
        self._session_id: str | None = None
        self._address = endpoint.address
        self._redirect: Address | None = None  # Good for one attempt, so that a dead end is not for ever.

    async def run(self, offer: Offer) -> None:
        self._address, self._redirect = self._redirect or self.endpoint.address, None
        try:
            reader, writer = await self._connect()
            session = Session(self._terms, time.monotonic(), self._session_id, self._quirks)
            try:
                while True:
                    await self._exchange(session, reader, writer, offer)
            except asyncio.CancelledError:
                with contextlib.suppress(OSError, Unavailable):
                    async with asyncio.timeout(PARTING_SECONDS):
                        while session.owes_verdicts:
                            await self._exchange(session, reader, writer, lambda _: None)
                raise
            finally:
                writer.transport.abort()  # An orderly close would wait on a pool that may be gone.
                self._session_id = session.id
                for lost in session.close():
                    self._record(lost)
        except OSError as error:
            raise network.explain(error) from None

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext | None:
        if not self.endpoint.uses_tls:
            return None
        context = ssl.create_default_context()
        if self.endpoint.fingerprint is not None:  # The pin stands in for the authority and the name.
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        seconds = min(self._terms.timeout, HANDSHAKE_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                reader, writer = await asyncio.open_connection(
                    *self._address, ssl=self._tls, happy_eyeballs_delay=0.25
                )
        except TimeoutError:
            raise Unavailable(f"no connection within {seconds:g} s") from None
        if self.endpoint.fingerprint is not None:
            certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
            if (fingerprint := hashlib.sha256(certificate).digest()) != self.endpoint.fingerprint:
                writer.transport.abort()
                raise network.wrong_certificate(fingerprint)
        return reader, writer

    async def _exchange(
        self, session: Session, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, offer: Offer
    ) -> None:
        """Send what is due, then act on the next bytes that the pool sends."""
        session.wake(time.monotonic())
        deadline, overdue = session.deadline()
        try:
            async with asyncio.timeout(min(deadline, session.wake_at) - time.monotonic()):
                writer.write(session.take_outgoing())
                await writer.drain()
                await asyncio.sleep(0)  # Reading never yields while a pool floods us.
                data = await reader.read(1 << 16)
        except TimeoutError:
            if session.wake_at < deadline:
                return
            raise Unavailable(overdue) from None
        except ConnectionError:
            data = b""
        if not data:
            blamed = session.hung_up(time.monotonic())
            raise Unavailable("it closed the connection" + (f", perhaps at {blamed}" if blamed else ""))
        for event in session.receive(data, time.monotonic()):
            match event:
                case NewWork(job, mask, clean):
                    submit = functools.partial(self._submit, session, writer, job)
                    offer(Work(self._terms.algorithm, job, job.target, submit, clean, mask))
                case Judged():
                    self._record(event)
                case Said(text):
                    log.info("%s says: %s", self.endpoint, text)
                case Ignored(reason):
                    log.warning("%s: ignored %s", self.endpoint, reason)
                case Reconnect():
                    self._follow(event)

    def _follow(self, request: Reconnect) -> None:
        """A forged `client.reconnect` is the classic way to steal a miner, so it may not lead far."""
        try:
            host = parse_host(request.host) if request.host else self._address.host
        except ValueError:
            host = None
        if host is None or not same_operator(self.endpoint.address.host, host):
            stranger = self.endpoint.quote(request.host)
            log.warning("%s: ignored client.reconnect to %s, outside its domain", self.endpoint, stranger)
            return
        if len(self._followed) == RECONNECTS and time.monotonic() - self._followed[0] < RECONNECT_SECONDS:
            log.warning("%s: ignored client.reconnect, which it sends too often", self.endpoint)
            return
        self._followed.append(time.monotonic())
        self._redirect = Address(host, request.port or self._address.port)
        raise Unavailable(
            f"it sent us to {self.endpoint.quote(self._redirect)}",
            min(request.wait or 0, LONGEST_RECONNECT_WAIT),
        )

    def _submit(self, session: Session, writer: asyncio.StreamWriter, job: Job, share: Share) -> None:
        if verdict := session.submit(job, share, time.monotonic()):
            self._record(verdict)
        elif not writer.is_closing():
            writer.write(session.take_outgoing())
        if _is_block(share):
            log.info("found a block for %s; its header is %s", self.endpoint, share.header.hex())

    def _record(self, judged: Judged) -> None:
        job, share, verdict, reason = judged
        block = (
            Block(job.height, self._coin.block_id(share.header, share.value)) if _is_block(share) else None
        )
        self.record(Result(verdict, reason, share, job.target, block))
        level = logging.WARNING if verdict is Verdict.REJECTED else logging.DEBUG
        log.log(level, "%s: share %s%s", self.endpoint, verdict, reason and f": {reason}")
