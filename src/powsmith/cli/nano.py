"""`powsmith nano`: find and check work, serve it, or write the browser module."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from powsmith import nano
from powsmith.cli.nano_serve import Network, serve
from powsmith.cli.options import Devices, Threads
from powsmith.errors import PowsmithError
from powsmith.nano.lists import read_roots, read_text
from powsmith.nano.roots import read_one, unwrapped, usable_roots

app = typer.Typer()
group = typer.Typer(name="nano", no_args_is_help=True, help="Work for Nano and Banano.")
app.add_typer(group)

_ROOT = "The previous block's hash, the account's address for its first block, or a block or reply as JSON."
Difficulty = Annotated[
    str,
    typer.Option("--difficulty", "-d", metavar="D", help="send (enough for any block), receive, or hex."),
]


def _standard_input(prompt: str) -> Iterator[bytes]:
    if sys.stdin is None:
        raise ValueError("no root is given, and standard input is closed")
    if sys.stdin.isatty():
        print(prompt, file=sys.stderr)
    # A raw read returns whatever has arrived, where a buffered one would wait for more.
    return iter(lambda: os.read(sys.stdin.fileno(), 1 << 20), b"")


def _batches(arguments: list[str]) -> Iterable[list[bytes]]:
    if arguments and arguments != ["-"]:
        return [[root for argument in arguments for root in usable_roots(argument)]]
    return read_roots(_standard_input("Enter roots, one a line."))


@group.command()
def work(
    roots: Annotated[
        list[str] | None, typer.Argument(metavar="ROOT", help=f"{_ROOT} Default: standard input.")
    ] = None,
    difficulty: Difficulty = "send",
    network: Network = "nano",
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Give up when one work takes this long.")
    ] = None,
    device: Devices = None,
    threads: Threads = None,
) -> None:
    """Find work for each root, and print one a line in the same order."""
    threshold = nano.threshold(difficulty, network)
    batches = _batches(roots or [])

    from powsmith.cli.progress import watch
    from powsmith.engine import shared_engine

    engine = shared_engine(device, threads)
    expected = 2**64 / (2**64 - threshold)
    for batch in batches:
        works = nano.generate_many(batch, threshold, timeout=timeout, device=device, threads=threads)
        try:
            with watch(engine, expected * len(batch)):
                for found in works:
                    print(found, flush=True)
        except TimeoutError:
            raise PowsmithError(f"no work was found in {timeout:g} s") from None


@group.command()
def validate(
    root: Annotated[str, typer.Argument(metavar="ROOT", help=f"{_ROOT} Default: standard input.")] = "-",
    work: Annotated[
        str | None, typer.Argument(metavar="WORK", help="Up to 16 hex digits. Default: the block's own.")
    ] = None,
    difficulty: Difficulty = "send",
    network: Network = "nano",
) -> None:
    """Print the work's value, multiplier and verdict. Exit 0 if it is valid, 1 if not."""
    threshold = nano.threshold(difficulty, network)
    given = read_one(read_text(_standard_input("Paste a block, then press Ctrl-D.")) if root == "-" else root)
    work = given.work if work is None else unwrapped(work)
    if work is None:
        raise ValueError("WORK is missing: give it after the root, or give a block that has its work")
    with warnings.catch_warnings(record=True, action="always") as doubts:
        value = nano.value(given.root, work)
    for doubt in doubts:
        print(f"powsmith: {doubt.message}", file=sys.stderr)
    print(f"value       {value:016x}")
    print(f"threshold   {threshold:016x}")
    print(f"multiplier  {nano.to_multiplier(value, network):.6g}")
    if value >= threshold:
        print("verdict     valid")
        return
    enough = value >= nano.threshold("receive", network)
    print("verdict     invalid" + (" (but enough to receive)" if enough else ""))
    raise typer.Exit(1)


group.command()(serve)


@group.command()
def web(directory: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write the browser module and a demo page into DIR."""
    from powsmith.web import write

    for path in write(directory):
        print(path)
