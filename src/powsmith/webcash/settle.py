"""From a solution to a coin, in an order that survives a crash between any two lines.

    1. journal: the preimage and `keep`, the token that it pays      wallet: the MINING depth
    2. server: mining_report
    3. journal: the CHANGE depth                                     wallet: that depth, and `change`,
    4. server: replace `keep`, which the preimage reveals, by `change`       under `unconfirmed`
    5. wallet: `change` among the coins
    6. journal: the entry is removed

Two rules make it safe. A secret is on disk before the server hears of it, and its entry stays until the
money is in the wallet. And nothing is concluded from a failure: after one, as after a restart, the server is
asked about both secrets and `protocol.next_step` says where to go on. Every step can be repeated.

Files are written on the event loop, so cancellation cannot fall inside a write either.
"""

import asyncio
import collections
import contextlib
import itertools
import logging
import time
from collections.abc import Callable

from msgspec.structs import replace

from powsmith.webcash import home
from powsmith.webcash.client import Server, persist
from powsmith.webcash.depths import Frontier
from powsmith.webcash.journal import Entry, Journal
from powsmith.webcash.protocol import Health, Refused, State, Step, Unclear, next_step, why_stale
from powsmith.webcash.tokens import Chain, Token, show_amount
from powsmith.webcash.wallet import Wallet

log = logging.getLogger(__name__)

_MOST_REFUSALS = 3
_WATCH_SECONDS = 86_400  # How long after its timestamp a solution that was set aside is still asked about.


class Settler:
    """Works through the journal one entry at a time, since that is how the server takes reports."""

    def __init__(self, wallet: Wallet, journal: Journal, server: Server) -> None:
        home.require(wallet, server.url)
        self.wallet, self.journal, self.server = wallet, journal, server
        self.mining, self._change = Frontier(wallet, Chain.MINING), Frontier(wallet, Chain.CHANGE)
        self.outcomes = collections.Counter({"credited": 0, "set_aside": 0, "lost": 0})
        self.earned = 0
        self.progress = asyncio.Event()  # Set whenever an entry stops being in flight.
        self.on_outcome: Callable[[str, Entry], None] = lambda outcome, entry: None
        self._work = asyncio.Event()
        self._finishing = self._surveyed = False
        # By depth, for entries in flight. Forgetting these, as a crash does, costs only a few requests.
        self._unsent: set[int] = set()
        self._inherited = set(journal.entries)  # From an earlier run. Version 0.1's may be another server's.
        self._tickets: dict[int, int] = {}  # Their places in the line. One with none goes first.
        self._refusals: collections.Counter[int] = collections.Counter()
        self._next_ticket = itertools.count(1)
        self._review_due = self._review_pause = 0.0

    def add(self, entry: Entry) -> None:
        """Needs a depth that is not in flight. It may be one that was set aside: both watch one secret."""
        self.journal.put(entry)
        self._send_to_back(entry)
        self._unsent.add(entry.depth)
        self._inherited.discard(entry.depth)
        self._work.set()

    def finish(self) -> None:
        """Let `run` return once nothing is in flight."""
        self._finishing, self._review_due = True, 0.0
        self._work.set()

    async def survey(self) -> None:
        await self.mining.survey(self.server)
        await self._change.survey(self.server)
        self._surveyed = True

    async def run(self, tries: int | None = None) -> None:
        while True:
            self._work.clear()
            await persist(self._until_a_coin, tries)
            if self.journal.in_flight or self._work.is_set():
                continue
            if self._finishing:
                return
            wait = self._review_due - time.monotonic() if self.journal.set_aside else None
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._work.wait(), wait)

    async def _until_a_coin(self) -> None:
        """Or until there is no work. Only these reset the back-off, so refusals keep slowing us down."""
        credited = self.outcomes["credited"]
        while self.outcomes["credited"] == credited:
            if self.journal.set_aside and time.monotonic() >= self._review_due:
                await self._review()
            if not self.journal.in_flight:
                return
            if not self._surveyed:
                await self.survey()
            entry = min(self.journal.in_flight, key=lambda entry: self._tickets.get(entry.depth, 0))
            self._send_to_back(entry)
            await self._settle(entry)

    def _send_to_back(self, entry: Entry) -> None:
        """Entries take turns: one that keeps failing holds up no other, and new ones cannot starve it."""
        self._tickets[entry.depth] = next(self._next_ticket)

    async def _settle(self, entry: Entry) -> None:
        if entry.depth in self._unsent:
            self._unsent.remove(entry.depth)
            step, units = Step.REPORT, 0
        else:
            step, units = await self._inquire(entry)
        if step is Step.REPORT:
            if not await self._report(entry):
                return
            step, units = Step.MOVE, entry.token.units
        self.mining.saw(entry.depth)
        if step is Step.MOVE_ELSEWHERE:
            assert entry.change_depth is not None
            self._change.saw(entry.change_depth)
            await self._change.survey(self.server)
            step, entry = Step.MOVE, replace(entry, change_depth=None)
        if step is Step.MOVE:
            step, entry = Step.CREDIT, await self._move(entry, units)
        self._close(entry, step, units)

    async def _inquire(self, entry: Entry) -> tuple[Step, int]:
        """Return the next step, and the amount that the server says is there to move or credit."""

        async def ask() -> tuple[Step, int]:
            if entry.change_depth is None:
                [keep], change = await self.server.health([entry.token.secret]), Health(State.UNKNOWN)
            else:
                destination = self.wallet.secret(Chain.CHANGE, entry.change_depth)
                keep, change = await self.server.health([entry.token.secret, destination])
            return next_step(keep.state, change.state), keep.units or change.units

        answer = await ask()
        # These two give up on `change`. If a delayed `replace` of ours lands between the server's look at
        # one secret and at the other, it looks like either; but it cannot do so twice.
        return await ask() if answer[0] in (Step.MOVE_ELSEWHERE, Step.LOST) else answer

    async def _report(self, entry: Entry) -> bool:
        """Needs an entry that the server calls unpaid. Return True if it now is, False if it is set aside."""
        target = await self.server.current_target()
        reason = why_stale(entry.target, entry.timestamp, target, self.server.now())
        if entry.was_paid:  # So it is money somewhere, and the journal will not keep it for long.
            reason = "it was paid, but the server no longer knows it"
            with self.wallet.edit() as draft:
                draft.add_unconfirmed(entry.token)
        if not reason and self._refusals[entry.depth] >= _MOST_REFUSALS:
            reason = "the server keeps refusing it"
        if not reason:
            with self.wallet.edit() as draft:
                draft.reserve(Chain.MINING, entry.depth)
                if draft.holds()(entry.token.secret):
                    reason = "its secret already holds a coin"
        if reason:
            entry = self.journal.put(replace(entry, set_aside=reason))
            self._review_pause = 1.0
            self._review_due = 0.0 if self._finishing else time.monotonic() + self._review_pause
            self._ended(entry, "set_aside")
            log.warning("a solution is set aside: %s", reason)
            return False
        self._inherited.discard(entry.depth)
        try:
            await self.server.report(entry.preimage)
        except Refused:
            self._refusals[entry.depth] += 1
            raise
        return True

    async def _move(self, entry: Entry, units: int) -> Entry:
        with self.wallet.edit() as draft:  # Chosen under the lock: the reference client uses this chain too.
            depth = entry.change_depth
            if depth is None or draft.secret(Chain.CHANGE, depth) in draft.coins:
                depth = self._change.choose({other.change_depth for other in self.journal.in_flight})
                if depth is None:
                    raise Unclear("too many rewards are waiting to be moved")
                entry = self.journal.put(replace(entry, change_depth=depth))
            change = Token(units, self.wallet.secret(Chain.CHANGE, depth))
            draft.reserve(Chain.CHANGE, depth)
            draft.add_unconfirmed(change)
        await self.server.replace(Token(units, entry.token.secret), change)
        return entry

    def _close(self, entry: Entry, step: Step, units: int) -> None:
        """Needs `keep` to be spent."""
        with self.wallet.edit() as draft:
            draft.reserve(Chain.MINING, entry.depth)
            draft.coins.pop(entry.token.secret, None)  # A `recover` may have put it there meanwhile.
            draft.drop_unconfirmed(entry.token.secret)
            if step is not Step.LOST:
                assert entry.change_depth is not None
                self._change.saw(entry.change_depth)
                change = Token(units, self.wallet.secret(Chain.CHANGE, entry.change_depth))
                draft.reserve(Chain.CHANGE, entry.change_depth)
                draft.drop_unconfirmed(change.secret)
                if step is Step.CREDIT:
                    draft.credit(change)
        self.journal.remove([entry])
        self.earned += units
        if step is Step.CREDIT:
            balance = show_amount(self.wallet.contents.balance)
            log.info("mined e%s; the balance is e%s", show_amount(units), balance)
        if step is not Step.LOST:
            self._ended(entry, "credited")
            return
        self._surveyed = False
        if entry.depth in self._inherited and not entry.was_paid:
            reason = "its secret is already spent on this server"
            self._ended(replace(entry, set_aside=reason), "set_aside")
            log.info("a solution from the journal is dropped: %s", reason)
        else:
            self._ended(entry, "lost")
            log.warning("a reward was spent before it could be moved: is a copy of this wallet in use?")

    def _ended(self, entry: Entry, outcome: str) -> None:
        del self._tickets[entry.depth], self._refusals[entry.depth]
        self.outcomes[outcome] += 1
        self.progress.set()
        self.on_outcome(outcome, entry)

    async def _review(self) -> None:
        """A report that timed out may still be in the server's queue, and be paid after it was set aside."""
        entries = self.journal.set_aside
        healths = await self.server.health([entry.token.secret for entry in entries])
        expired = []
        for entry, health in zip(entries, healths, strict=True):
            if self.journal.entries[entry.depth] is not entry:
                continue  # A new solution has taken its depth while we asked.
            if health.state is not State.UNKNOWN:
                self.journal.put(replace(entry, set_aside=None))
            elif self.server.now() - entry.timestamp > _WATCH_SECONDS:
                expired.append(entry)
        self.journal.remove(expired)
        self._review_pause = min(600.0, 2 * self._review_pause + 1)
        self._review_due = time.monotonic() + self._review_pause
