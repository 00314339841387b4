"""One connection's Stratum V1, with no socket and no clock: bytes and the time in, events and bytes out.

Pools send things in any order, so nothing here waits for a particular message. Each one updates what is
known, and there is work as soon as the pool has subscribed us, authorized us and named a job.

A message that makes no sense is reported and changes nothing. The session ends, with `Unavailable`, only
when no share could count any more. Whatever text it passes on is fit for a log.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from powsmith import __version__
from powsmith.mining import headers
from powsmith.mining.endpoint import quote
from powsmith.mining.stratum import messages
from powsmith.mining.stratum.messages import Extranonce, Job, Message, Notify, Reconnect
from powsmith.mining.work import Refused, Share, Unavailable, Verdict
from powsmith.puzzles.algorithms import BIP_320_MASK

AGENT = f"powsmith/{__version__}"
MAX_LINE = 1 << 20
MAX_JOBS = 32  # Pools forget older ones anyway.
MAX_UNANSWERED = 2048
MAX_REJECTED_IN_A_ROW = 50
HANDSHAKE_SECONDS = 15.0

_STALE, _UNAUTHORIZED, _NOT_SUBSCRIBED = 21, 24, 25
_STALE_WORDS = ("stale", "job not found", "invalid jobid")  # From pools that send no code.


class NewWork(NamedTuple):
    job: Job
    version_mask: int
    clean: bool


class Judged(NamedTuple):
    job: Job
    share: Share
    verdict: Verdict
    reason: str = ""


class Said(NamedTuple):
    """The pool has a message for the user."""

    text: str


class Ignored(NamedTuple):
    reason: str


Event = NewWork | Judged | Said | Ignored | Reconnect


@dataclass(frozen=True)
class Terms:
    """What we ask of the pool."""

    algorithm: str
    user: str
    password: str = field(repr=False)
    timeout: float
    version_rolling: bool = False
    suggested_difficulty: float | None = None


class _Sent(NamedTuple):
    job: Job
    share: Share
    time: float


class Session:
    def __init__(self, terms: Terms, now: float, resume: str | None = None) -> None:
        self.id: str | None = None  # The pool's name for the session, with which the next can resume it.
        self._terms, self._began, self._heard = terms, now, now
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._numbers = itertools.count(1)
        self._asked: dict[str, str] = {}  # Request id -> method.
        self._unanswered: dict[str, _Sent] = {}  # Request id -> share, oldest first.
        self._rejected_in_a_row = 0
        self._subscribed_bare = self._authorized = self._may_roll = False
        self._granted_mask = 0
        self._extranonce: Extranonce | None = None
        self._unit = self._target = headers.share_unit(terms.algorithm)
        self._early: tuple[Notify, int] | None = None  # A job and its target, awaiting the extranonce.
        self._jobs: dict[str | int, Job] = {}  # Those whose shares still count, oldest first.
        self._offered: NewWork | None = None
        if terms.version_rolling:
            mask = f"{BIP_320_MASK:08x}"
            wish = {"version-rolling.mask": mask, "version-rolling.min-bit-count": 2}
            self._ask("mining.configure", ["version-rolling"], wish)
        self._ask("mining.subscribe", AGENT, *([resume] if resume else []))

    @property
    def owes_verdicts(self) -> bool:
        return bool(self._unanswered)

    def deadline(self) -> tuple[float, str]:
        """When to give the pool up unless it says more, and why. Submitting never brings this forward."""
        timeout = self._terms.timeout
        if self._offered is None:
            timeout = min(timeout, HANDSHAKE_SECONDS)
            return self._began + timeout, f"no job within {timeout:g} s"
        oldest = next(iter(self._unanswered.values()), None)
        if oldest is not None and oldest.time < self._heard:
            return oldest.time + timeout, f"no answer to a share for {timeout:g} s"
        return self._heard + timeout, f"silent for {timeout:g} s"

    def take_outgoing(self) -> bytes:
        data = bytes(self._outgoing)
        self._outgoing.clear()
        return data

    def receive(self, data: bytes, now: float) -> Iterator[Event]:
        self._incoming += data
        lines: list[bytearray] = []
        if b"\n" in data:
            *lines, self._incoming = self._incoming.split(b"\n")
        if max(map(len, [*lines, self._incoming])) > MAX_LINE:
            raise Unavailable(f"it sent a line of over {MAX_LINE:,} bytes")
        for line in filter(bytearray.strip, lines):
            subject = "a line"
            try:
                message = messages.read_message(bytes(line))
                subject = quote(message.method or "a reply", self._terms.password)
                yield from self._handle(message)
                self._heard = now
            except ValueError as error:
                yield Ignored(f"{subject}: {error}")

    def submit(self, job: Job, share: Share, now: float) -> Judged | None:
        """Send the share, or return its verdict if the pool could not accept it any more."""
        known = self._jobs.get(job.notify.id)  # The pool may have given the id a new meaning.
        if known is None or (known.notify, known.extranonce) != (job.notify, job.extranonce):
            return Judged(job, share, Verdict.STALE, "its job has ended")
        if share.value > known.target:
            return Judged(job, share, Verdict.STALE, "its job came again at a higher difficulty")
        if (params := job.submission(share, self._mask)) is None:
            return Judged(job, share, Verdict.STALE, "the version mask has changed")
        if len(self._unanswered) >= MAX_UNANSWERED:
            return Judged(job, share, Verdict.STALE, "the pool is not keeping up")
        self._unanswered[self._request("mining.submit", self._terms.user, *params)] = _Sent(job, share, now)
        return None

    def close(self) -> list[Judged]:
        """End every job, and write off the shares that were never answered."""
        lost = [Judged(s.job, s.share, Verdict.STALE, "never answered") for s in self._unanswered.values()]
        self._unanswered.clear()
        self._jobs.clear()
        return lost

    @property
    def _mask(self) -> int:
        return self._granted_mask & BIP_320_MASK if self._may_roll else 0

    def _send(self, **message: object) -> None:
        self._outgoing += msgspec.json.encode(message) + b"\n"

    def _request(self, method: str, *params: object) -> str:
        number = next(self._numbers)
        self._send(id=number, method=method, params=params)
        return str(number)

    def _ask(self, method: str, *params: object) -> None:
        self._asked[self._request(method, *params)] = method

    def _handle(self, message: Message) -> Iterator[Event]:
        clean = False
        match message.method:
            case "mining.notify":
                notify, clean = messages.read_notify(message.params)
                self._add_job(notify, self._target, clean)
            case "mining.set_difficulty":
                self._target = headers.target_of(messages.read_difficulty(message.params), self._unit)
            case "mining.set_extranonce":
                try:
                    self._extranonce = messages.read_extranonce(message.params)
                except ValueError as error:
                    raise Unavailable(f"bad mining.set_extranonce: {error}") from None
            case "mining.set_version_mask":
                self._granted_mask = messages.read_mask(message.params)
            case "mining.ping":
                self._send(id=message.id, result="pong", error=None)
            case "client.get_version":
                self._send(id=message.id, result=AGENT, error=None)
            case "client.show_message":
                yield Said(quote(messages.read_text(message.params), self._terms.password))
            case "client.reconnect":
                yield messages.read_reconnect(message.params)
            case method if method and message.params is not None:  # A reply may echo the method.
                if message.id is not None:
                    self._send(id=message.id, result=None, error=[20, "Unknown method", None])
                raise ValueError("unknown method")
            case _:
                yield from self._answered(message)
        if self._authorized and self._jobs:
            job = next(reversed(self._jobs.values()))
            before = self._offered
            if before is None or before.job is not job or before.version_mask != self._mask:
                moved_on = before is None or before.job.notify.parent != job.notify.parent
                self._offered = NewWork(job, self._mask, clean or moved_on)
                yield self._offered

    def _add_job(self, notify: Notify, target: int, clean: bool) -> None:
        if self._extranonce is None:
            self._early = notify, target
            return
        if clean:
            self._jobs.clear()
        self._jobs.pop(notify.id, None)
        self._jobs[notify.id] = Job(notify, self._extranonce, target)
        if len(self._jobs) > MAX_JOBS:
            del self._jobs[next(iter(self._jobs))]

    def _answered(self, reply: Message) -> Iterator[Event]:
        if sent := self._unanswered.pop(str(reply.id), None):
            yield from self._judged(sent, reply)
            return
        match self._asked.pop(str(reply.id), None):
            case "mining.configure":
                if isinstance(reply.result, dict) and reply.result.get("version-rolling") is True:
                    if (mask := reply.result.get("version-rolling.mask")) is not None:
                        self._granted_mask = messages.read_mask([mask])
                    self._may_roll = True
            case "mining.subscribe":
                self._subscribed(reply)
            case "mining.authorize":
                if reply.result is not True:
                    raise Refused(f"it refused the user or the password: {self._refusal(reply)[1]}")
                self._authorized = True
                self._request("mining.extranonce.subscribe")

    def _subscribed(self, reply: Message) -> None:
        if reply.error or not reply.result:
            if self._subscribed_bare:
                raise Unavailable(f"it refused the subscription: {self._refusal(reply)[1]}")
            self._subscribed_bare = True
            self._ask("mining.subscribe")
            return
        try:
            self.id, self._extranonce = messages.read_subscription(reply.result)
        except ValueError as error:
            raise Unavailable(f"bad reply to mining.subscribe: {error}") from None
        if self._early is not None:
            self._add_job(*self._early, clean=True)
        self._ask("mining.authorize", self._terms.user, self._terms.password)
        if (difficulty := self._terms.suggested_difficulty) is not None:
            # Some pools read only integers here.
            self._request("mining.suggest_difficulty", difficulty if difficulty % 1 else int(difficulty))

    def _refusal(self, reply: Message) -> tuple[int | None, str]:
        code, reason = messages.read_refusal(reply)
        return code, quote(reason, self._terms.password)

    def _judged(self, sent: _Sent, reply: Message) -> Iterator[Event]:
        if reply.result is True and not reply.error:
            self._rejected_in_a_row = 0
            yield Judged(sent.job, sent.share, Verdict.ACCEPTED)
            return
        code, reason = self._refusal(reply)
        stale = code == _STALE or any(words in reason.lower() for words in _STALE_WORDS)
        yield Judged(sent.job, sent.share, Verdict.STALE if stale else Verdict.REJECTED, reason)
        self._rejected_in_a_row += not stale
        if code in (_UNAUTHORIZED, _NOT_SUBSCRIBED):
            raise Unavailable(f"it no longer knows this session: {reason}")
        if self._rejected_in_a_row >= MAX_REJECTED_IN_A_ROW:
            raise Unavailable(f"it rejected {self._rejected_in_a_row} shares in a row; is --algo right?")
