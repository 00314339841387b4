"""Bringing a wallet into line with its server, deleting no secret."""

import collections
import enum

from powsmith.webcash import home
from powsmith.webcash.client import Server, persist
from powsmith.webcash.contents import Contents
from powsmith.webcash.depths import GAP, locate, scan
from powsmith.webcash.journal import Entry, Journal
from powsmith.webcash.protocol import State
from powsmith.webcash.settle import Settler
from powsmith.webcash.tokens import Chain, Token
from powsmith.webcash.wallet import Wallet

TRIES = 5


class Finding(enum.StrEnum):
    """The name is for programs, and the value for people."""

    SPENT = "spent coins, moved to unconfirmed"
    UNKNOWN = "unknown coins, moved to unconfirmed"
    CORRECTED = "coins whose amount was corrected"
    RECOVERED = "recovered coins"
    RESTORED = "unspent coins, brought back from unconfirmed"
    UNCLAIMED = "unclaimed payments, left alone"
    UNCONFIRMED = "unspent tokens under unconfirmed, not in the balance"


Findings = dict[Finding, list[int]]  # Amounts, by what was found out about them.


async def reconcile(wallet: Wallet, journal: Journal, server: Server, gap: int | None = None) -> Findings:
    """Finish the journal and check the coins. Given a `gap` limit, also recover from the master secret."""
    await _finish_journal(wallet, journal, server, gap or GAP)
    with wallet.edit() as draft:  # Locked throughout, so that nothing is spent between answer and write.
        audit = _Audit(draft, server)
        await audit.check_coins()
        await audit.check_unconfirmed()
        await audit.search_chains(gap)
    if audit.revealed:
        for depth, reward in audit.revealed.items():
            journal.put(Entry.for_reward(depth, reward))
        await _finish_journal(wallet, journal, server, gap or GAP)
    return audit.findings


async def _finish_journal(wallet: Wallet, journal: Journal, server: Server, gap: int) -> None:
    await home.enter(wallet, journal, server, TRIES, gap=gap)
    if journal.entries:
        await persist(server.fetch_target, TRIES)  # For the server's clock.
        settler = Settler(wallet, journal, server)
        settler.finish()
        await settler.run(TRIES)


class _Audit:
    """Corrects a draft of the wallet by what the server says of public hashes."""

    def __init__(self, draft: Contents, server: Server) -> None:
        self._draft, self._server = draft, server
        self.findings: Findings = collections.defaultdict(list)
        # By depth, rewards that are still on the secret that their preimage shows.
        self.revealed: dict[int, Token] = {}

    async def check_coins(self) -> None:
        draft = self._draft
        coins = [Token(units, secret) for secret, units in draft.coins.items()]
        healths = await self._server.cross_examine(list(draft.coins), TRIES)
        doubted = []
        for coin, health in zip(coins, healths, strict=True):
            if health.state is not State.UNSPENT:
                self.findings[Finding[health.state.name]].append(coin.units)
                doubted.append(coin)
            elif health.units != coin.units:
                self.findings[Finding.CORRECTED].append(health.units)
                draft.coins[coin.secret] = health.units
        draft.doubt(doubted)

    async def check_unconfirmed(self) -> None:
        """Only our own come back. Any other is known to someone else: a payer, or a payee."""
        draft = self._draft
        secrets = sorted(draft.unconfirmed_secrets - draft.coins.keys())
        healths = zip(secrets, await self._server.cross_examine(secrets, TRIES), strict=True)
        unspent = {secret: health.units for secret, health in healths if health.state is State.UNSPENT}
        places, logged = locate(draft, unspent), draft.logged_as_ours()
        for secret, units in unspent.items():
            place = places.get(secret)
            ours = place.chain is not Chain.PAY if place else secret in logged
            if not ours:
                self.findings[Finding.UNCONFIRMED].append(units)
                continue
            self._credit(Token(units, secret), Finding.RESTORED)
            if place:
                self._note_place(*place, Token(units, secret))

    async def search_chains(self, gap: int | None) -> None:
        """Whole, given a `gap` limit. Otherwise only past the recorded depths: an old copy lacks that."""
        draft = self._draft
        for chain in Chain:
            recorded = draft.depths[chain.name]
            start = 0 if gap else recorded
            used = await scan(draft, self._server, chain, start, recorded, gap or GAP, TRIES)
            for depth, health in used.items():
                draft.reserve(chain, depth)
                if health.state is not State.UNSPENT:
                    continue
                token = Token(health.units, draft.secret(chain, depth))
                if token.secret in draft.coins:
                    self._note_place(chain, depth, token)
                elif chain is Chain.PAY:  # Payments to others, and the reference miner's subsidies.
                    self.findings[Finding.UNCLAIMED].append(token.units)
                else:
                    self._credit(token, Finding.RECOVERED)
                    self._note_place(chain, depth, token)

    def _credit(self, token: Token, finding: Finding) -> None:
        self.findings[finding].append(token.units)
        self._draft.credit(token)

    def _note_place(self, chain: Chain, depth: int, coin: Token) -> None:
        self._draft.reserve(chain, depth)
        if chain is Chain.MINING:
            self.revealed[depth] = coin
