"""The options that the `salt` commands share, in groups."""

import inspect
import re
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from powsmith.cli.options import DEVICES, Devices, Json, duration, option
from powsmith.text import hex_number

CONTRACT, PATTERN, SEARCH = "The contract", "The address (it must meet all that are given)", "The search"
# What is meant as the code itself, even if it has a mistake.
_NO_PATH = re.compile(
    r"""
      (?: [0-9a-fA-F\s] | __\S{38} )*+  # Hex, perhaps with the placeholders of libraries.
    | \s*+ 0[xX] [^/\\.]*               # Anything after 0x, but a folder or a file's ending.
    | \s*+ ["{] .*                      # JSON, as from `jq` without -r.
    | [^/\\]{256,}                      # Too long for a file's name.
    """,
    re.VERBOSE | re.DOTALL,
)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let each parameter that is one of this module's groups stand for all of its options."""
    declared = inspect.signature(command).parameters
    groups = {name: p.annotation for name, p in declared.items() if hasattr(p.annotation, "_fields")}

    @wraps(command)
    def flat(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(field) for field in group._fields))
        command(**given)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, whole in declared.items()
        for parameter in (inspect.signature(groups[name]).parameters.values() if name in groups else [whole])
    ]
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat


class Code(NamedTuple):
    init_code: Annotated[
        str | None,
        option(
            "CODE",
            "Hex; a file of hex; a Foundry or Hardhat artifact; or - for stdin.",
            "--init-code",
            "-i",
            subject=CONTRACT,
        ),
    ] = None
    constructor_args: Annotated[
        str | None, option("HEX", "Encoded, as by `cast abi-encode`.", subject=CONTRACT)
    ] = None
    init_code_hash: Annotated[
        str | None, option("HASH", "In place of the code and its arguments.", subject=CONTRACT)
    ] = None

    def arguments(self, **more: object) -> dict[str, Any]:
        return self._asdict() | {"init_code": self._code()} | more

    def _code(self) -> object:
        if self.init_code == "-":
            if sys.stdin is None:
                raise ValueError("standard input is closed")
            return sys.stdin.buffer
        if self.init_code is None or _NO_PATH.fullmatch(self.init_code):
            return self.init_code
        return Path(self.init_code)


class Pattern(NamedTuple):
    starts_with: Annotated[
        str | None, option("HEX", "Its first digits.", "--starts-with", "-s", subject=PATTERN)
    ] = None
    ends_with: Annotated[
        str | None, option("HEX", "Its last digits.", "--ends-with", "-e", subject=PATTERN)
    ] = None
    matching: Annotated[
        str | None, option("HEX", "All 40 digits, with X for any.", "--matching", "-m", subject=PATTERN)
    ] = None
    case_sensitive: Annotated[
        bool, option(None, "Those letters in that case (EIP-55).", "--case-sensitive", "-c", subject=PATTERN)
    ] = False
    hook_flags: Annotated[
        list[str] | None,
        option(
            "FLAGS", "Exactly these Uniswap v4 permissions: beforeSwap,afterSwap or 0xc0.", subject=PATTERN
        ),
    ] = None
    leading_zeros: Annotated[
        int | None, option("N", "At least N zero bytes at the start.", subject=PATTERN)
    ] = None
    zero_bytes: Annotated[int | None, option("N", "At least N zero bytes anywhere.", subject=PATTERN)] = None
    best: Annotated[
        bool,
        option(
            None, "Go on, and print each address that has more zeros than the last.", "--best", subject=SEARCH
        ),
    ] = False
    salt: Annotated[
        str | None, option("HEX", "Search for nothing: print this salt's address.", subject=SEARCH)
    ] = None

    def arguments(self) -> dict[str, Any]:
        """Those of the library's pattern that were given."""
        given = self._asdict().items()
        return {k: v for k, v in given if v is not None and v is not False and k not in ("best", "salt")}


def _seed(text: str) -> int:
    return hex_number(text, "the seed", 256)


class Run(NamedTuple):
    how_many: Annotated[
        int | None, option("N", "Find so many. Default: 1.", "--count", subject=SEARCH, min=1)
    ] = None
    time_limit: Annotated[
        float | None, duration("Stop after this long, such as 90s or 10m.", subject=SEARCH)
    ] = None
    seed: Annotated[
        int | None,
        option(
            "HEX",
            "Find the same on every run and device. Default: a random start.",
            subject=SEARCH,
            read=_seed,
        ),
    ] = None
    no_random: Annotated[
        bool, option(None, "Start from a salt of zeros: --seed 0.", "--no-random", subject=SEARCH)
    ] = False
    output: Annotated[
        Path | None,
        option("FILE", "Also append each find to this file, as a line of JSON.", "--output", "-o"),
    ] = None
    as_json: Json = False
    quiet: Annotated[bool, option(None, "Show no estimate or progress.", "--quiet", "-q")] = False
    device: Devices = None
    threads: Annotated[
        int | None,
        option(
            "N",
            "CPU threads. Default, or 0: all permitted cores.",
            "--threads",
            "--jobs",
            "-t",
            "-j",
            subject=DEVICES,
            min=0,
        ),
    ] = None


class CastDisplay(NamedTuple):
    """`cast` takes these, and they change nothing here."""

    color: Annotated[str | None, option("WHEN", "", hidden=True)] = None
    md: Annotated[bool, option(None, "", "--md", hidden=True)] = False
    verbosity: Annotated[int, option(None, "", "--verbosity", "-v", count=True, hidden=True)] = 0
