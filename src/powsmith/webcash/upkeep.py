"""Bringing a wallet into line with the server, deleting no secret."""

import collections
import contextlib

from powsmith.webcash.client import Server, persist
from powsmith.webcash.depths import scan
from powsmith.webcash.journal import Journal
from powsmith.webcash.protocol import State
from powsmith.webcash.settle import Settler
from powsmith.webcash.tokens import Chain, Token
from powsmith.webcash.wallet import Contents, Wallet

_TRIES = 5

Findings = dict[str, list[int]]  # Amounts, by what was found out about them.


async def reconcile(wallet: Wallet, journal: Journal, server: Server, gap: int | None = None) -> Findings:
    """Finish the journal and check the coins. Given a `gap` limit, also recover from the master secret."""
    if journal.entries:
        await persist(server.fetch_target, _TRIES)  # For the server's clock.
        settler = Settler(wallet, journal, server)
        settler.finish()
        await settler.run(_TRIES)
    findings: Findings = collections.defaultdict(list)
    with wallet.edit() as draft:  # Locked throughout, so that nothing is spent between answer and write.
        await _check_coins(draft, server, findings)
        if gap:
            await _recover(wallet, draft, server, gap, findings)
        await _check_unconfirmed(draft, server, findings)
    return findings


async def _check_coins(draft: Contents, server: Server, findings: Findings) -> None:
    coins = [Token(units, secret) for secret, units in draft.coins.items()]
    for coin, health in zip(coins, await server.health([coin.secret for coin in coins], _TRIES), strict=True):
        if health.state is not State.UNSPENT:
            findings[f"{health.state.name.lower()} coins, moved to unconfirmed"].append(coin.units)
            del draft.coins[coin.secret]
            draft.add_unconfirmed(coin)
        elif health.units != coin.units:
            findings["coins whose amount was corrected"].append(health.units)
            draft.coins[coin.secret] = health.units


async def _recover(wallet: Wallet, draft: Contents, server: Server, gap: int, findings: Findings) -> None:
    for chain in Chain:
        for depth, health in (
            await scan(wallet, server, chain, 0, draft.depths[chain.name], gap, _TRIES)
        ).items():
            draft.reserve(chain, depth)
            token = Token(health.units, wallet.secret(chain, depth))
            if health.state is not State.UNSPENT or token.secret in draft.coins:
                continue
            if chain is Chain.PAY:  # Payments to others, and the reference miner's subsidies to the server.
                findings["unclaimed payments, left alone"].append(token.units)
            else:
                findings["recovered coins"].append(token.units)
                draft.credit(token)


async def _check_unconfirmed(draft: Contents, server: Server, findings: Findings) -> None:
    """These are only counted. Someone else may know them: a payer, or a payee."""
    secrets = set()
    for text in draft.unconfirmed:
        with contextlib.suppress(ValueError):
            secrets.add(Token.parse(text).secret)
    for health in await server.health(sorted(secrets - draft.coins.keys()), _TRIES):
        if health.state is State.UNSPENT:
            findings["unspent tokens under unconfirmed, not in the balance"].append(health.units)
