"""`powsmith nano`: find and check work, serve it, or write the browser module."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from powsmith import nano
from powsmith.cli.nano_serve import EXAMPLES, NETWORK, serve
from powsmith.cli.options import Devices, Json, Threads, duration, option, print_json
from powsmith.errors import PowsmithError
from powsmith.nano.difficulty import number
from powsmith.nano.lists import read_roots, read_text
from powsmith.nano.roots import read_one, usable_roots
from powsmith.text import unwrapped

app = typer.Typer()
group = typer.Typer(name="nano", no_args_is_help=True, help="Work for Nano and Banano.")
app.add_typer(group)

_ROOT = "The previous block's hash, the account's address for its first block, or a block or reply as JSON."
_SAMPLE = "718CC2121C3E641059BC1C2CFC45666C99E8AE922F7A807B7D07B62C995D79E2"
Network = Annotated[str, NETWORK]
Difficulty = Annotated[
    str,
    option(
        "D",
        "send (the default: enough for any block), receive, or 16 hex digits.",
        "--difficulty",
        "-d",
        suggest=["send", "receive", "epoch1"],
    ),
]


def _threshold(difficulty: str, network: str) -> int:
    threshold = nano.threshold(difficulty, network)
    digits = f"{threshold:x}"
    if digits.startswith("fff") and len(digits) < 16:  # Nobody wants such a threshold: it was cut short.
        advice = f"nearly any work meets {threshold:016x}: did you mean {digits:0<16}?"
        print(f"powsmith: {advice}", file=sys.stderr)
    return threshold


def _reached(root: bytes, work: str, value: int, network: str) -> dict[str, object]:
    multiplier = nano.to_multiplier(value, network)
    return {"hash": root.hex().upper(), "work": work, "difficulty": f"{value:016x}", "multiplier": multiplier}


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


@group.command(
    epilog=f"""
    powsmith nano work {_SAMPLE}
    powsmith nano work --difficulty receive --json < roots.txt
    """
)
def work(
    roots: Annotated[
        list[str] | None, typer.Argument(metavar="ROOT", help=f"{_ROOT} Default: standard input.")
    ] = None,
    difficulty: Difficulty = "send",
    network: Network = "nano",
    timeout: Annotated[float | None, duration("Give up when one work takes this long, such as 30s.")] = None,
    as_json: Json = False,
    device: Devices = None,
    threads: Threads = None,
) -> None:
    """Find work for each root, and print one a line in the same order."""
    threshold = _threshold(difficulty, network)
    batches = _batches(roots or [])

    from powsmith.cli.progress import watch
    from powsmith.engine import shared_engine

    engine = shared_engine(device, threads)
    expected = 2**64 / (2**64 - threshold)
    for batch in batches:
        works = nano.generate_many(batch, threshold, timeout=timeout, device=device, threads=threads)
        try:
            with watch(engine, expected * len(batch)):
                for root, found in zip(batch, works, strict=True):
                    if as_json:
                        print_json(_reached(root, found, nano.value(root, found), network))
                    else:
                        print(found, flush=True)
        except TimeoutError:
            raise PowsmithError(f"no work was found in {timeout:g} s") from None


@group.command(
    epilog=f"""
    powsmith nano validate {_SAMPLE} 2bf29ef00786a6bc -d receive
    powsmith nano validate < block_info.json
    """
)
def validate(
    root: Annotated[
        str, typer.Argument(metavar="ROOT", help=f"{_ROOT} Default: standard input.", show_default=False)
    ] = "-",
    work: Annotated[
        str | None, typer.Argument(metavar="WORK", help="Up to 16 hex digits. Default: the block's own.")
    ] = None,
    difficulty: Difficulty = "send",
    network: Network = "nano",
    as_json: Json = False,
) -> None:
    """Print the work's value, multiplier and verdict. Exit 0 if it is valid, 1 if not."""
    threshold = _threshold(difficulty, network)
    given = read_one(read_text(_standard_input("Paste a block, then press Ctrl-D.")) if root == "-" else root)
    work = given.work if work is None else unwrapped(work)
    if work is None:
        raise ValueError("WORK is missing: give it after the root, or give a block that has its work")
    with warnings.catch_warnings(record=True, action="always") as doubts:
        value = nano.value(given.root, work)
    for doubt in doubts:
        print(f"powsmith: {doubt.message}", file=sys.stderr)
    valid, valid_receive = value >= threshold, value >= nano.threshold("receive", network)
    if as_json:
        reached = _reached(given.root, f"{number(work, 'work'):016x}", value, network)
        verdicts = {"valid_all": value >= nano.threshold("send", network), "valid_receive": valid_receive}
        print_json(reached | {"threshold": f"{threshold:016x}", "valid": valid} | verdicts)
    else:
        invalid = "invalid (but enough to receive)" if valid_receive else "invalid"
        print(f"value       {value:016x}")
        print(f"threshold   {threshold:016x}")
        print(f"multiplier  {nano.to_multiplier(value, network):.6g}")
        print(f"verdict     {'valid' if valid else invalid}")
    if not valid:
        raise typer.Exit(1)


group.command(epilog=EXAMPLES, context_settings={"allow_extra_args": True})(serve)


@group.command(epilog="powsmith nano web nano-work")
def web(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or one to upgrade.")],
    as_json: Json = False,
) -> None:
    """Write the browser module and a demo page into DIR."""
    from powsmith.export.web.nano import write

    for path in write(directory):
        if as_json:
            print_json({"file": str(path)})
        else:
            print(path)
