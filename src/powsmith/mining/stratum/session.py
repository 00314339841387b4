"""One connection's Stratum V1, with no socket and no clock: bytes and the time in, events and bytes out.

Pools send things in any order, so nothing here waits for a particular message. Each one updates what is
known, and there is work as soon as the pool has subscribed us, authorized us and named a job.

A message that makes no sense is reported and changes nothing. The session ends, with `Unavailable`, only
when no share could count any more. Whatever text it passes on is fit for a log.

Pools rebuild a rolled version in three ways: by replacing the bits under the mask (BIP 310; Miningcore), by
OR (ckpool, DATUM) or by XOR (public-pool). All three agree on bits that the job leaves at zero, so only those
are rolled. They still differ on whether a share must repeat the job's own bits under the mask: BIP 310 needs
them, and XOR would cancel them. So we ask for a mask without the commonest such bit, regtest's bit 28. A
pool that grants it anyway is not following BIP 310. If that guess is wrong, a rejection corrects it.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from powsmith import __version__
from powsmith.mining import headers
from powsmith.mining.coins import coins_of
from powsmith.mining.stratum import messages
from powsmith.mining.stratum.messages import Extranonce, Job, Message, Notify, Reconnect
from powsmith.mining.stratum.quirks import EXTRANONCE, Extra, Quirks
from powsmith.mining.work import Refused, Share, Unavailable, Verdict
from powsmith.net import Lines, TooLarge, quote
from powsmith.puzzles.algorithms import BIP_320_MASK

AGENT = f"powsmith/{__version__}"
MAX_LINE = 1 << 20
MAX_JOBS = 32  # Pools forget older ones anyway.
MAX_UNANSWERED = 2048
MAX_REJECTED_IN_A_ROW = 50
HANDSHAKE_SECONDS = 15.0
BLAME_SECONDS = 5.0  # A pool that hangs up this soon after a request may have choked on it.
LISTEN_SECONDS = 0.25  # For a difficulty that follows the subscription, if there is one to suggest.
WANTED_MASK = BIP_320_MASK & ~(1 << 28)

_CONFIGURE, _SUGGEST = "mining.configure", "mining.suggest_difficulty"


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
    has_job_bits: bool | None  # None if the job has none under the mask, so that all pools agree.
    is_second_try: bool


class Session:
    def __init__(
        self, terms: Terms, now: float, resume: str | None = None, quirks: Quirks | None = None
    ) -> None:
        self.id: str | None = None  # The pool's name for the session, with which the next can resume it.
        self.wake_at = math.inf  # When to call `wake`.
        self._terms, self._quirks = terms, quirks or Quirks()
        self._began = self._heard = self._now = self._last_extra = now
        self._incoming, self._outgoing = Lines(MAX_LINE), bytearray()
        self._numbers = itertools.count(1)
        self._asked: dict[str, str] = {}  # Request id -> method.
        self._extras: dict[str, Extra] = {}  # Those of them that are optional and unanswered, oldest first.
        self._unanswered: dict[str, _Sent] = {}  # Request id -> share, oldest first.
        self._rejected_in_a_row = 0
        self._subscribed_bare = self._authorized = self._may_roll = False
        self._has_difficulty = self._suggestion_heard = self._has_verdicts = self._has_accepted = False
        self._granted_mask = 0
        self._extranonce: Extranonce | None = None
        self._unit = self._target = coins_of(terms.algorithm)[0].share_unit
        self._early: tuple[Notify, int] | None = None  # A job and its target, awaiting the extranonce.
        self._jobs: dict[str | int, Job] = {}  # Those whose shares still count, oldest first.
        self._offered: NewWork | None = None
        self._configure(after_login=False)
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
        self._now = now
        try:
            lines = self._incoming.feed(data)
        except TooLarge as error:
            raise Unavailable(str(error)) from None
        for line in filter(bytes.strip, lines):
            subject = "a line"
            try:
                message = messages.read_message(line)
                subject = message.method or "a reply"
                yield from self._handle(message)
                self._heard = now
            except ValueError as error:
                yield Ignored(self._quote(f"{subject}: {error}"))

    def wake(self, now: float) -> None:
        if now >= self.wake_at:
            self._now = now
            self._suggest(after_login=False)
            self._log_in()

    def hung_up(self, now: float) -> Extra | None:
        """The pool has closed the connection. Return the request that is blamed for that, if any."""
        if self._has_verdicts or now - self._last_extra > BLAME_SECONDS:
            return None
        return self._quirks.blame(list(self._extras.values()))

    def submit(self, job: Job, share: Share, now: float, is_second_try: bool = False) -> Judged | None:
        """Send the share, or return its verdict if the pool could not accept it any more."""
        known = self._jobs.get(job.notify.id)  # The pool may have given the id a new meaning.
        if known is None or (known.notify, known.extranonce) != (job.notify, job.extranonce):
            return Judged(job, share, Verdict.STALE, "its job has ended")
        if share.value > known.target:
            return Judged(job, share, Verdict.STALE, "the difficulty has risen")
        version = int.from_bytes(share.header[:4], "little")
        if (version ^ job.notify.version) & ~self._mask:
            return Judged(job, share, Verdict.STALE, "the version mask has changed")
        if len(self._unanswered) >= MAX_UNANSWERED:
            return Judged(job, share, Verdict.STALE, "the pool is not keeping up")
        params, has_job_bits = job.submission(share), None
        if self._may_roll:  # Then Miningcore and DATUM insist on the bits, even if there are none to roll.
            if job.notify.version & self._mask:
                has_job_bits = self._wants_job_bits
            bits = version & self._mask if has_job_bits else version ^ job.notify.version
            params.append(f"{bits:08x}")
        number = self._request("mining.submit", self._terms.user, *params)
        self._unanswered[number] = _Sent(job, share, now, has_job_bits, is_second_try)
        return None

    def close(self) -> list[Judged]:
        """End every job, and write off the shares that were never answered."""
        lost = [Judged(s.job, s.share, Verdict.STALE, "never answered") for s in self._unanswered.values()]
        self._unanswered.clear()
        self._jobs.clear()
        if self._has_verdicts:
            self._quirks.pardon()
        return lost

    @property
    def _mask(self) -> int:
        return self._granted_mask if self._may_roll else 0

    @property
    def _wants_job_bits(self) -> bool:
        shown = self._quirks.wants_job_bits
        return not self._granted_mask & ~WANTED_MASK if shown is None else shown

    def _quote(self, text: object) -> str:
        return quote(text, self._terms.password)

    def _send(self, **message: object) -> None:
        self._outgoing += msgspec.json.encode(message) + b"\n"

    def _request(self, method: str, *params: object) -> str:
        number = next(self._numbers)
        self._send(id=number, method=method, params=params)
        return str(number)

    def _ask(self, method: str, *params: object) -> None:
        self._asked[self._request(method, *params)] = method

    def _ask_extra(self, extra: Extra, *params: object) -> None:
        if extra not in self._quirks.shunned:
            number = self._request(extra.method, *params)
            self._asked[number], self._extras[number], self._last_extra = extra.method, extra, self._now

    def _configure(self, after_login: bool) -> None:
        if self._terms.version_rolling:
            wish = {"version-rolling.mask": f"{WANTED_MASK:08x}", "version-rolling.min-bit-count": 2}
            self._ask_extra(Extra(_CONFIGURE, after_login), ["version-rolling"], wish)

    def _suggest(self, after_login: bool) -> None:
        """public-pool and yiimp want it before the login, and yiimp reads only a fraction.

        ckpool wants it after, as an integer. Before, it drops it, or in some builds obeys without saying so.
        It shows itself by naming a difficulty before the login. Others are told again unless they heard.
        """
        if (difficulty := self._terms.suggested_difficulty) is not None and not self._suggestion_heard:
            whole = after_login and difficulty % 1 == 0
            self._ask_extra(Extra(_SUGGEST, after_login), int(difficulty) if whole else float(difficulty))

    def _handle(self, message: Message) -> Iterator[Event]:
        clean = False
        match message.method:
            case "mining.notify":
                notify, clean = messages.read_notify(message.params)
                self._add_job(notify, self._target, clean)
            case "mining.set_difficulty":
                self._set_difficulty(messages.read_difficulty(message.params))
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
                yield Said(self._quote(messages.read_text(message.params)))
            case "client.reconnect":
                yield messages.read_reconnect(message.params)
            case method if method and message.params is not None:  # A reply may echo the method.
                if message.id is not None:
                    self._send(id=message.id, result=None, error=[20, "Unknown method", None])
                raise ValueError("unknown method")
            case _:
                yield from self._answered(message)
        if self._authorized and self._jobs:
            yield from self._offer_newest_job(clean)

    def _offer_newest_job(self, clean: bool) -> Iterator[NewWork]:
        before, job = self._offered, next(reversed(self._jobs.values()))
        mask = self._mask & WANTED_MASK & ~job.notify.version
        if before is not None and before.job is job and before.version_mask == mask:
            return
        moved_on = before is None or before.job.notify.parent != job.notify.parent
        raised = before is not None and before.job.notify is job.notify and before.job is not job
        self._offered = NewWork(job, mask, clean or moved_on or raised)
        yield self._offered

    def _set_difficulty(self, difficulty: float) -> None:
        """By the book it starts with the next job. Miningcore and yiimp enforce it at once, and send none.

        Meeting a higher difficulty early is right for all, but most pools pay the job's own. So that is done
        at the login, where little is lost, and later only for a pool that has shown that it must be.
        """
        self._target = headers.target_of(difficulty, self._unit)
        self._suggestion_heard |= difficulty == self._terms.suggested_difficulty
        self._has_difficulty = True
        if self.wake_at < math.inf:
            self._log_in()
        if self._quirks.difficulty_at_once or not self._has_accepted:
            self._raise_jobs()

    def _raise_jobs(self) -> None:
        for job in list(self._jobs.values()):
            if job.target > self._target:
                self._jobs[job.notify.id] = replace(job, target=self._target)
        if self._early is not None:
            self._early = self._early[0], min(self._early[1], self._target)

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
        self._extras.pop(str(reply.id), None)
        match self._asked.pop(str(reply.id), None):
            case "mining.configure":
                if isinstance(reply.result, dict) and reply.result.get("version-rolling") is True:
                    if (mask := reply.result.get("version-rolling.mask")) is not None:
                        self._granted_mask = messages.read_mask([mask])
                    self._may_roll = True
            case "mining.subscribe":
                self._subscribed(reply)
            case "mining.suggest_difficulty":
                self._suggestion_heard |= bool(reply.result) and not reply.error
            case "mining.authorize":
                self._logged_in(reply)

    def _logged_in(self, reply: Message) -> None:
        if reply.error or not (reply.result or reply.result is None):  # p2pool's yes is null.
            raise Refused(f"it refused the user or the password: {self._reason(reply)}")
        self._authorized = True
        if Extra(_CONFIGURE, False) in self._quirks.shunned:  # The pool may merely have been restarting.
            self._configure(after_login=True)
        self._suggest(after_login=True)
        self._ask_extra(EXTRANONCE)

    def _subscribed(self, reply: Message) -> None:
        if reply.error or not reply.result:
            if self._subscribed_bare:
                raise Unavailable(f"it refused the subscription: {self._reason(reply)}")
            self._subscribed_bare = True
            self._ask("mining.subscribe")
            return
        try:
            self.id, self._extranonce = messages.read_subscription(reply.result)
        except ValueError as error:
            raise Unavailable(f"bad reply to mining.subscribe: {self._quote(error)}") from None
        if self._early is not None:
            self._add_job(*self._early, clean=True)
        if self._terms.suggested_difficulty is None or self._has_difficulty:
            self._log_in()
        else:
            self.wake_at = self._now + LISTEN_SECONDS

    def _log_in(self) -> None:
        self.wake_at = math.inf
        self._ask("mining.authorize", self._terms.user, self._terms.password)

    def _reason(self, reply: Message) -> str:
        return self._quote(messages.read_refusal(reply).reason)

    def _judged(self, sent: _Sent, reply: Message) -> Iterator[Event]:
        self._has_verdicts = True
        if reply.result is True and not reply.error:
            self._rejected_in_a_row, self._has_accepted = 0, True
            yield Judged(sent.job, sent.share, Verdict.ACCEPTED)
            return
        refusal, reason = messages.read_refusal(reply), self._reason(reply)
        if not refusal.is_stale and not refusal.ends_session:
            if sent.share.value > self._target:
                self._quirks.difficulty_at_once = True
                self._raise_jobs()
            elif self._sent_with_other_bits(sent):
                return
            else:
                self._rejected_in_a_row += 1
        yield Judged(sent.job, sent.share, Verdict.STALE if refusal.is_stale else Verdict.REJECTED, reason)
        if refusal.ends_session:
            raise Unavailable(f"it no longer knows this session: {reason}")
        if self._rejected_in_a_row >= MAX_REJECTED_IN_A_ROW:
            raise Unavailable(f"it rejected {self._rejected_in_a_row} shares in a row; is --algo right?")

    def _sent_with_other_bits(self, rejected: _Sent) -> bool:
        """If the rejection had another cause, the next share is rejected once too, and that turns us back."""
        if rejected.has_job_bits is None or rejected.is_second_try:
            return False
        self._quirks.wants_job_bits = not rejected.has_job_bits
        return self.submit(rejected.job, rejected.share, self._now, is_second_try=True) is None
