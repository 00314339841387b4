"""`powsmith webcash`: mine into a wallet, and look after it."""

import logging
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from powsmith.cli.options import (
    DUTY,
    Devices,
    Json,
    TempLimit,
    Threads,
    TimeLimit,
    duration,
    open_engine,
    option,
    print_json,
)
from powsmith.text import hex_bytes, printable, unwrapped
from powsmith.webcash.tokens import RECOVERY_GAP, show_amount

if TYPE_CHECKING:
    from powsmith.net.output import JsonLines
    from powsmith.webcash.client import Server
    from powsmith.webcash.wallet import Wallet

log = logging.getLogger(__name__)

app = typer.Typer()
webcash = typer.Typer(no_args_is_help=True, help="Mine Webcash into a wallet, and look after the wallet.")
app.add_typer(webcash, name="webcash")

WALLET = Path("default_wallet.webcash")
PUBLIC_SERVER = "https://webcash.org"
TIMEOUT = 120.0

_ACCOUNT = "The wallet and its server"

WalletPath = Annotated[
    Path, option("PATH", f"The wallet file. Default: {WALLET}.", "--wallet", subject=_ACCOUNT)
]
ServerUrl = Annotated[
    str | None,
    option("URL", f"The site root. Default: the wallet's, or {PUBLIC_SERVER}.", "--server", subject=_ACCOUNT),
]
Timeout = Annotated[float, duration("How long to wait for each reply. Default: 2m.", subject=_ACCOUNT)]


@webcash.command(
    epilog="""
    powsmith webcash mine --accept-terms --duty 50% --time-limit 8h
    powsmith webcash mine --wallet test.webcash --server http://127.0.0.1:8000 --json
    """
)
def mine(
    path: WalletPath = WALLET,
    url: ServerUrl = None,
    accept_terms: Annotated[
        bool,
        option(
            None, "Accept the server's terms. The wallet remembers it.", "--accept-terms", subject=_ACCOUNT
        ),
    ] = False,
    timeout: Timeout = TIMEOUT,
    devices: Devices = None,
    threads: Threads = None,
    duty: Annotated[float, DUTY] = 1.0,
    temp_limit: TempLimit = None,
    time_limit: TimeLimit = None,
    metrics_address: Annotated[
        str | None, option("[HOST:]PORT", "Serve Prometheus metrics.", "--metrics")
    ] = None,
    as_json: Json = False,
) -> None:
    """Mine, creating the wallet if it is missing."""
    from powsmith.monitor import Monitor
    from powsmith.net import log_to_stderr, parse_address
    from powsmith.net.output import JsonLines
    from powsmith.webcash import service

    log_to_stderr()
    found, server = _open(path, url, timeout, may_be_missing=True)
    address = parse_address(metrics_address) if metrics_address is not None else None
    if not (accept_terms or (found and found.contents.terms_accepted)):
        _ask_about_terms(server.url)
    results = JsonLines() if as_json else None

    async def main() -> None:
        await service.mine(engine, found or _create(path, server), server, monitor, address, results)

    with open_engine(devices, threads) as engine:
        monitor = Monitor(engine, "powsmith webcash mine", duty=duty, temperature_limit=temp_limit)
        _run(server, main, time_limit, results)


@webcash.command(epilog="powsmith webcash info --wallet test.webcash --json")
def info(path: WalletPath = WALLET, as_json: Json = False) -> None:
    """Show the balance. This changes nothing and asks no server, so it also works while mining."""
    from powsmith.webcash.journal import Journal
    from powsmith.webcash.wallet import Wallet

    wallet = Wallet(path)
    journal, contents = Journal(wallet), wallet.contents
    facts = {
        "wallet": str(wallet.path),
        "server": contents.server,
        "balance": show_amount(contents.balance),
        "coins": len(contents.coins),
        "unconfirmed": len(contents.unconfirmed),
        "solutions_waiting": len(journal.in_flight),
        "solutions_set_aside": len(journal.set_aside),
        "terms_accepted": contents.terms_accepted,
        "depths": contents.depths,
    }
    if as_json:
        print_json(facts)
        return
    facts |= {
        "server": contents.server or "none on record",
        "balance": f"e{facts['balance']}",
        "terms_accepted": "yes" if contents.terms_accepted else "no",
        "depths": ", ".join(f"{chain} {depth}" for chain, depth in contents.depths.items()),
    }
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):21}{printable(str(value))}")


@webcash.command(epilog="powsmith webcash check --wallet test.webcash")
def check(
    path: WalletPath = WALLET, url: ServerUrl = None, timeout: Timeout = TIMEOUT, as_json: Json = False
) -> None:
    """Finish the journal, and check every coin with the server."""
    _reconcile(path, url, timeout, as_json, gap=None)


@webcash.command(epilog="powsmith webcash recover --wallet restored.webcash < master-secret.txt")
def recover(
    path: WalletPath = WALLET,
    url: ServerUrl = None,
    gap: Annotated[
        int,
        option(
            "N", f"Stop after N unused secrets. Default: {RECOVERY_GAP}.", "--gap-limit", min=1, max=100_000
        ),
    ] = RECOVERY_GAP,
    timeout: Timeout = TIMEOUT,
    as_json: Json = False,
) -> None:
    """Check, then find every coin of the master secret.

    If the wallet is missing, the master secret is read from a prompt or from standard input.
    """
    _reconcile(path, url, timeout, as_json, gap)


@webcash.command(epilog="powsmith webcash set-server https://new.example --wallet test.webcash")
def set_server(
    url: Annotated[str, typer.Argument(metavar="URL", help="The server's new site root.")],
    path: WalletPath = WALLET,
    force: Annotated[
        bool, option(None, "Even if the server does not know the wallet's past.", "--force")
    ] = False,
    timeout: Timeout = TIMEOUT,
    as_json: Json = False,
) -> None:
    """Follow the wallet's server to a new address. Only public hashes are sent."""
    from powsmith.net import log_to_stderr
    from powsmith.webcash import home, upkeep
    from powsmith.webcash.client import Server
    from powsmith.webcash.journal import Journal
    from powsmith.webcash.wallet import Wallet

    log_to_stderr()
    wallet, server = Wallet(path), Server(url, timeout)

    async def main() -> None:
        with Journal(wallet).owned() as journal:
            await home.change(wallet, journal, server, upkeep.TRIES, force)
        if as_json:
            print_json({"wallet": str(wallet.path), "server": server.url})
        else:
            print(f"server: {server.url}")

    _run(server, main)


def _reconcile(path: Path, url: str | None, timeout: float, as_json: bool, gap: int | None) -> None:
    from powsmith.net import log_to_stderr
    from powsmith.webcash import home, upkeep
    from powsmith.webcash.journal import Journal

    log_to_stderr()
    found, server = _open(path, url, timeout, may_be_missing=gap is not None)
    master = None if found else _ask_for_master(path)

    async def main() -> None:
        if master and gap:
            await home.require_known(master, server, upkeep.TRIES, gap)
        wallet = found or _create(path, server, master)
        with Journal(wallet).owned() as journal:
            findings = await upkeep.reconcile(wallet, journal, server, gap)
        balance = show_amount(wallet.contents.balance)
        totals = {finding: (len(amounts), show_amount(sum(amounts))) for finding, amounts in findings.items()}
        if as_json:
            facts = {
                f.name.lower(): {"count": count, "amount": total} for f, (count, total) in totals.items()
            }
            print_json(
                {"wallet": str(wallet.path), "server": server.url, "balance": balance, "findings": facts}
            )
            return
        for finding, (count, total) in totals.items():
            print(f"{finding}: {count}, worth e{total}")
        print(f"balance: e{balance}")

    _run(server, main)


def _open(
    path: Path, url: str | None, timeout: float, may_be_missing: bool
) -> tuple["Wallet | None", "Server"]:
    from powsmith.webcash import home
    from powsmith.webcash.client import Server
    from powsmith.webcash.wallet import Wallet

    wallet = None if may_be_missing and not path.expanduser().exists() else Wallet(path)
    if url is None:
        url = (wallet.contents.server if wallet else None) or PUBLIC_SERVER
    server = Server(url, timeout)
    if wallet:
        home.require(wallet, server.url)
    return wallet, server


def _run(
    server: "Server",
    main: Callable[[], Awaitable[None]],
    time_limit: float | None = None,
    results: "JsonLines | None" = None,
) -> None:
    from powsmith.net import run_until_stopped

    async def connected() -> None:
        async with server.connected():
            await main()

    if stopped_by := run_until_stopped(connected, time_limit, results):
        raise typer.Exit(128 + stopped_by)


def _create(path: Path, server: "Server", master: bytes | None = None) -> "Wallet":
    from powsmith.webcash.wallet import Wallet

    wallet = Wallet.create(path, server.url, master)
    log.info("created %s. Back it up: its master secret recovers every coin, later ones too", wallet.path)
    return wallet


def _interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _ask_about_terms(site: str) -> None:
    terms = f"the terms of service at {site}/terms"
    if not (_interactive() and typer.confirm(f"Do you accept {terms}?", err=True)):
        raise ValueError(f"mining needs your agreement to {terms}: read them, then give --accept-terms")


def _ask_for_master(path: Path) -> bytes:
    if _interactive():
        text = typer.prompt(f"There is no {path}. Its master secret", hide_input=True, err=True)
    else:
        text = sys.stdin.buffer.read(1000).decode("utf-8-sig", "replace") if sys.stdin else ""
    if "\0" in text:
        raise ValueError("the master secret must be saved as UTF-8 (PowerShell's > writes UTF-16)")
    try:
        return hex_bytes(unwrapped(text), "", 32)
    except ValueError:  # Its message quotes the text.
        raise ValueError(
            f"there is no {path}, and what was read is no master secret (64 hex digits)"
        ) from None
