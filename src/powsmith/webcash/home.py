"""A wallet belongs to one server, its *home*.

Secrets come from the master secret and a depth, and from nothing about the server. So a wallet that mined
on a second server would spell out to it, depth by depth, the coins that it holds on the first.

The wallet records its home's URL. One that has no record, or is to get another, takes a server for its home
once that server has shown that it knows the wallet's past. Only public hashes are sent until then.
"""

import itertools
import logging
from collections.abc import Iterator

from powsmith.webcash.client import Server
from powsmith.webcash.contents import Contents
from powsmith.webcash.depths import GAP, locate
from powsmith.webcash.journal import Entry, Journal
from powsmith.webcash.protocol import State
from powsmith.webcash.tokens import Chain, public_hash
from powsmith.webcash.wallet import Wallet

log = logging.getLogger(__name__)

_SAMPLE = 96  # Secrets asked about at a time.
_FAILED_PAYMENTS = 8  # As many as may have left their change, which no server has seen, under `unconfirmed`.


def require(wallet: Wallet, url: str) -> None:
    """Refuse a server other than the one on record. This asks nobody."""
    if (home := wallet.contents.server) not in (None, url):
        raise ValueError(
            f"{wallet.path} belongs to {home}, and {url} would learn how to spend its coins. Leave out "
            f"--server, or give this server another --wallet. If it is the same server at a new address, "
            f"run `powsmith webcash set-server {url}`"
        )


async def enter(
    wallet: Wallet,
    journal: Journal,
    server: Server,
    tries: int | None,
    *,
    mining: bool = False,
    gap: int = GAP,
) -> None:
    """Once this returns, the wallet is synced to disk, and `server` is its home if a secret is to be sent."""
    require(wallet, server.url)
    home = wallet.contents.server
    if home is None:
        entries = list(journal.entries.values())
        if not (doubt := await _find_doubt(wallet.contents, entries, server, tries, gap)):
            home = server.url
        elif _has_a_past(wallet.contents, entries):
            raise _refusal(wallet, server, doubt)
        elif mining or entries:
            home = server.url
        # What is left may be an early backup, which a look at the wrong server must not tie to that one.
    _record(wallet, home)


async def change(wallet: Wallet, journal: Journal, server: Server, tries: int, force: bool) -> None:
    """Make `server` the home, whatever is on record. A wallet that shows no past may be a backup of one."""
    if wallet.contents.server != server.url:
        doubt = await _find_doubt(wallet.contents, list(journal.entries.values()), server, tries)
        if doubt and not force:
            raise _refusal(wallet, server, doubt)
    _record(wallet, server.url)


async def require_known(master: bytes, server: Server, tries: int, gap: int) -> None:
    """Before a wallet is restored. Tied to the wrong server, it would go on to use its secrets there."""
    if await _find_doubt(Contents.new(server.url, master), [], server, tries, gap):
        raise ValueError(
            f"{server.url} knows nothing of this master secret, so no wallet was made. Check the secret and "
            f"--server, or raise --gap-limit"
        )


async def _find_doubt(
    contents: Contents, entries: list[Entry], server: Server, tries: int | None, gap: int = GAP
) -> str | None:
    """Why `server` does not seem to be where this wallet has been used. None if it does."""

    async def count_known(secrets: list[str]) -> int:
        healths = await server.cross_examine(secrets, tries)
        return sum(health.state is not State.UNKNOWN for health in healths)

    # To know a few is not enough: a stranger on which the wallet has mined knows the first depths too. To
    # ask for all would lock a wallet out over one false coin.
    if sample := sorted(_confirmed(contents, entries), key=public_hash)[:_SAMPLE]:
        known = await count_known(sample)
        if 2 * known >= len(sample):
            return None
        return f"it knows {known} of the {len(sample)} coins asked about"
    traces = _traces(contents, entries, gap)
    while secrets := list(itertools.islice(traces, _SAMPLE)):
        if await count_known(secrets):
            return None
    return "it knows none of its secrets"


def _confirmed(contents: Contents, entries: list[Entry]) -> set[str]:
    """Secrets that the home has once called money, including those that a stranger has denied since."""
    places = locate(contents, contents.unconfirmed_secrets)
    on_change = {secret for secret, place in places.items() if place.chain is Chain.CHANGE}
    denied = on_change if len(on_change) > _FAILED_PAYMENTS else set()
    return contents.coins.keys() | denied | {entry.token.secret for entry in entries if entry.was_paid}


def _traces(contents: Contents, entries: list[Entry], gap: int) -> Iterator[str]:
    """Secrets that the home may or may not have seen, the likeliest first."""
    yield from (entry.token.secret for entry in entries)
    yield from sorted(contents.unconfirmed_secrets)
    for chain in Chain:
        recorded = contents.depths[chain.name]
        yield from (contents.secret(chain, depth) for depth in range(max(gap, recorded - GAP), recorded))
    for depth in range(gap):
        yield from (contents.secret(chain, depth) for chain in Chain)


def _has_a_past(contents: Contents, entries: list[Entry]) -> bool:
    """A solution is no past until it is sent, and its depth is recorded before that."""
    used = any(contents.depths.values()) or any(entry.was_paid for entry in entries)
    return bool(used or contents.coins or contents.unconfirmed_secrets)


def _refusal(wallet: Wallet, server: Server, doubt: str) -> ValueError:
    return ValueError(
        f"{server.url} does not seem to be the server of {wallet.path}: {doubt}. No secret was sent and "
        f"nothing was changed. Name the server that the wallet was used with, or give this one another "
        f"--wallet. If the wallet holds nothing of worth on any other, run "
        f"`powsmith webcash set-server --force {server.url}`"
    )


def _record(wallet: Wallet, home: str | None) -> None:
    with wallet.edit() as draft:
        before, draft.server = draft.server, home
    if home != before:
        log.info("%s now belongs to %s", wallet.path, home)
