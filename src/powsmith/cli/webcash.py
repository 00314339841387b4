"""`powsmith webcash`: mine into a wallet, and look after it."""

import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from powsmith.cli.options import Devices, Threads, open_engine
from powsmith.text import hex_bytes, printable

if TYPE_CHECKING:
    from powsmith.webcash.wallet import Wallet

log = logging.getLogger(__name__)

app = typer.Typer()
webcash = typer.Typer(no_args_is_help=True, help="Mine Webcash into a wallet, and look after the wallet.")
app.add_typer(webcash, name="webcash")

WALLET = Path("default_wallet.webcash")
PUBLIC_SERVER = "https://webcash.org"
TIMEOUT = 120.0

WalletPath = Annotated[Path, typer.Option("--wallet", metavar="PATH", help="The wallet file.")]
ServerUrl = Annotated[str, typer.Option("--server", metavar="URL", help="The server's site root.")]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for each reply.")]


@webcash.command()
def mine(
    path: WalletPath = WALLET,
    url: ServerUrl = PUBLIC_SERVER,
    accept_terms: Annotated[
        bool, typer.Option("--accept-terms", help="Accept the server's terms. The wallet remembers it.")
    ] = False,
    devices: Devices = None,
    threads: Threads = None,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after this long.")] = None,
    duty: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of the time that devices work.")
    ] = 1.0,
    temp_limit: Annotated[
        float | None, typer.Option(metavar="CELSIUS", help="Pause an NVIDIA GPU that gets this hot.")
    ] = None,
    metrics_address: Annotated[
        str | None, typer.Option("--metrics", metavar="[HOST:]PORT", help="Serve Prometheus metrics here.")
    ] = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Mine, creating the wallet if it is missing."""
    from powsmith.monitor import Metrics, Monitor
    from powsmith.net import log_to_stderr, parse_address, run_until_stopped
    from powsmith.webcash import status
    from powsmith.webcash.client import Server
    from powsmith.webcash.journal import Journal
    from powsmith.webcash.miner import Miner
    from powsmith.webcash.settle import Settler
    from powsmith.webcash.wallet import Wallet

    log_to_stderr()
    server = Server(url, timeout)
    address = parse_address(metrics_address) if metrics_address is not None else None
    found = Wallet(path) if path.expanduser().exists() else None
    if not (accept_terms or (found and found.contents.terms_accepted)):
        _ask_about_terms(server.url)

    async def main() -> None:
        wallet = found or _create(path)
        with Journal(wallet).owned() as journal:
            with wallet.edit() as draft:  # Also proves that the wallet can be written.
                draft.legalese["terms"] = True
            miner = Miner(engine, Settler(wallet, journal, server))
            monitor.fields = lambda: status.fields(miner, monitor)
            metrics = Metrics(engine, monitor)
            status.add_metrics(metrics, miner, monitor)
            async with metrics.serving(address), server.connected(), monitor.showing():
                log.info("mining for %s into %s", server.url, wallet.path)
                await miner.run()

    with open_engine(devices, threads) as engine:
        monitor = Monitor(engine, "powsmith webcash mine", duty=duty, temperature_limit=temp_limit)
        if stopped_by := run_until_stopped(main, time_limit):
            raise typer.Exit(128 + stopped_by)


@webcash.command()
def info(
    path: WalletPath = WALLET,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the balance. This changes nothing and asks no server, so it also works while mining."""
    from powsmith.webcash.journal import Journal
    from powsmith.webcash.tokens import show_amount
    from powsmith.webcash.wallet import Wallet

    wallet = Wallet(path)
    journal, contents = Journal(wallet), wallet.contents
    facts = {
        "wallet": str(wallet.path),
        "balance": show_amount(contents.balance),
        "coins": len(contents.coins),
        "unconfirmed": len(contents.unconfirmed),
        "solutions_waiting": len(journal.in_flight),
        "solutions_set_aside": len(journal.set_aside),
        "terms_accepted": contents.terms_accepted,
        "depths": contents.depths,
    }
    if as_json:
        print(json.dumps(facts))
        return
    facts |= {
        "balance": f"e{facts['balance']}",
        "terms_accepted": "yes" if contents.terms_accepted else "no",
        "depths": ", ".join(f"{chain} {depth}" for chain, depth in contents.depths.items()),
    }
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):21}{printable(str(value))}")


@webcash.command()
def check(path: WalletPath = WALLET, url: ServerUrl = PUBLIC_SERVER, timeout: Timeout = TIMEOUT) -> None:
    """Finish the journal, and check every coin with the server."""
    _reconcile(path, url, timeout, gap=None)


@webcash.command()
def recover(
    path: WalletPath = WALLET,
    url: ServerUrl = PUBLIC_SERVER,
    gap: Annotated[
        int, typer.Option("--gap-limit", min=1, max=100_000, metavar="N", help="Stop after N unused secrets.")
    ] = 20,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Check, then find every coin of the master secret.

    If the wallet is missing, the master secret is read from a prompt or from standard input.
    """
    _reconcile(path, url, timeout, gap)


def _reconcile(path: Path, url: str, timeout: float, gap: int | None) -> None:
    from powsmith.net import log_to_stderr, run_until_stopped
    from powsmith.webcash import upkeep
    from powsmith.webcash.client import Server
    from powsmith.webcash.journal import Journal
    from powsmith.webcash.tokens import show_amount
    from powsmith.webcash.wallet import Wallet

    log_to_stderr()
    server = Server(url, timeout)
    wallet = _create(path, _ask_for_master(path)) if gap and not path.expanduser().exists() else Wallet(path)

    async def main() -> None:
        with Journal(wallet).owned() as journal:
            async with server.connected():
                findings = await upkeep.reconcile(wallet, journal, server, gap)
        for finding, amounts in findings.items():
            print(f"{finding}: {len(amounts)}, worth e{show_amount(sum(amounts))}")
        print(f"balance: e{show_amount(wallet.contents.balance)}")

    if stopped_by := run_until_stopped(main):
        raise typer.Exit(128 + stopped_by)


def _create(path: Path, master: bytes | None = None) -> "Wallet":
    from powsmith.webcash.wallet import Wallet

    wallet = Wallet.create(path, master)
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
    try:
        return hex_bytes(text, "", 32)
    except ValueError:  # Its message quotes the text.
        raise ValueError(
            f"there is no {path}, and what was read is no master secret (64 hex digits)"
        ) from None
