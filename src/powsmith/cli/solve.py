"""`powsmith solve`: a decimal nonce between a prefix and a suffix."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from powsmith.cli.options import Devices, Json, Threads, duration, json_number, option, print_json
from powsmith.cli.progress import watch
from powsmith.text import hex_bytes, hex_digits, hex_number

if TYPE_CHECKING:
    from powsmith.puzzles.prefix.raw import Function

app = typer.Typer()
_MESSAGE, _GOAL, _NONCE = "The message", "The digest (give one)", "The nonce"
_HASHES = ["sha256", "sha1", "sha3-256", "keccak256", "keccak512", "blake2b", "blake3"]
_MOST_BYTES = 256 << 20
_HOPELESS_DIGITS = 24
_EXAMPLES = """
powsmith solve --prefix d41d8cd9: --suffix :end --bits 24
powsmith solve --hash sha1 --prefix-file header.bin --starts-with c0ffee --lowest --json
"""


@app.command(epilog=_EXAMPLES)
def solve(
    hash: Annotated[
        str,
        option(
            "NAME",
            f"{', '.join(_HASHES)}, or your own function as FILE.py:NAME. Default: sha256.",
            subject=_MESSAGE,
            suggest=_HASHES,
        ),
    ] = "sha256",
    prefix: Annotated[
        str | None, option("TEXT", "What precedes the nonce, as UTF-8.", subject=_MESSAGE)
    ] = None,
    prefix_hex: Annotated[str | None, option("HEX", "The same, in hex.", subject=_MESSAGE)] = None,
    prefix_file: Annotated[
        Path | None, option("FILE", "The same: every byte of a file.", subject=_MESSAGE)
    ] = None,
    suffix: Annotated[str | None, option("TEXT", "What follows the nonce.", subject=_MESSAGE)] = None,
    suffix_hex: Annotated[str | None, option("HEX", "The same, in hex.", subject=_MESSAGE)] = None,
    suffix_file: Annotated[Path | None, option("FILE", "The same, from a file.", subject=_MESSAGE)] = None,
    digest_size: Annotated[
        int | None, option("BYTES", "For blake2b (default 64) and blake3 (32).", subject=_MESSAGE)
    ] = None,
    bits: Annotated[int | None, option("N", "It has N leading zero bits.", subject=_GOAL, min=0)] = None,
    starts_with: Annotated[str | None, option("HEX", "It starts with these digits.", subject=_GOAL)] = None,
    target: Annotated[str | None, option("HEX", "It is at most this number.", subject=_GOAL)] = None,
    lowest: Annotated[bool, option(None, "Find the lowest that solves.", "--lowest", subject=_NONCE)] = False,
    start: Annotated[int, option("N", "The first to allow. Default: 0.", subject=_NONCE, min=0)] = 0,
    count: Annotated[
        int | None, option("N", "How many to allow. Default: all below 2^53.", subject=_NONCE, min=1)
    ] = None,
    timeout: Annotated[float | None, duration("Give up after this long, such as 30s.")] = None,
    as_json: Json = False,
    device: Devices = None,
    threads: Threads = None,
) -> None:
    """Print a decimal nonce for which the hash of prefix, nonce and suffix is as you ask."""
    from powsmith.api import AtMost, Prefix, StartsWith, shared_engine
    from powsmith.puzzles.prefix import USUAL_NONCES, Goal

    if (prefix, prefix_hex, prefix_file) == (None, None, None):
        raise ValueError("give --prefix, --prefix-hex or --prefix-file")
    if [bits, starts_with, target].count(None) != 2:
        raise ValueError("give one of --bits, --starts-with and --target")
    if count is None and start not in USUAL_NONCES:
        raise ValueError("with a --start of 2^53 or more, give --count too")
    challenge = Prefix(
        _given("prefix", prefix, prefix_hex, prefix_file),
        _given("suffix", suffix, suffix_hex, suffix_file),
        hash=_hash(hash),
        nonces=range(start, USUAL_NONCES.stop if count is None else start + count),
        digest_size=digest_size,
    )
    goal: Goal
    if starts_with is not None:
        goal = StartsWith(starts_with)
    elif target is not None:
        goal = AtMost(_target(target, challenge.digest_size))
    else:
        goal = bits or 0
    with shared_engine(device, threads) as engine, watch(engine, challenge.expected(goal)):
        found = challenge.solve(goal, lowest=lowest, timeout=timeout, device=device, threads=threads)
    if as_json:
        print_json({"nonce": json_number(found.nonce, challenge.nonces.stop), "digest": found.digest.hex()})
    else:
        print(found.nonce)


def _target(text: str, digest_size: int) -> int:
    """Digits that are left out are leading zeros. So many that no search could end are a mistake."""
    target = hex_number(text, "the target", 8 * digest_size)
    digits, whole = len(hex_digits(text, "the target")), 2 * digest_size
    if whole - digits >= _HOPELESS_DIGITS:
        raise ValueError(
            f"the target has {digits} of the digest's {whole} hex digits, so it is out of reach: "
            "write all of them, or use --starts-with"
        )
    return target


def _given(what: str, text: str | None, digits: str | None, path: Path | None) -> bytes:
    if [text, digits, path].count(None) < 2:
        raise ValueError(f"give only one of --{what}, --{what}-hex and --{what}-file")
    if digits is not None:
        return hex_bytes(digits, f"the {what}")
    if path is None:
        return (text or "").encode("utf-8", "surrogateescape")
    from powsmith.net.reading import read_file

    try:
        return read_file(path, _MOST_BYTES)
    except OSError as error:
        raise ValueError(f"cannot read the {what} from {path}: {error.strerror}") from None


def _hash(text: str) -> "str | Function":
    from powsmith.puzzles import naming

    if not (own := naming.split(text)):
        return text
    place, name = own
    function: Function | None = naming.names_in(place).get(name)
    if not callable(function):
        raise ValueError(f"{place} has no function {name}")
    return function
