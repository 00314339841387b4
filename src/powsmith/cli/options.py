"""What the commands' options share: how they are declared, read and grouped, and those that recur.

@app.command(epilog="powsmith dig --time-limit 10m")  # Each line is an example.
def dig(
    depth: Annotated[int, option("N", "How far.", "-d", subject="The hole", min=1)] = 3,
    time_limit: TimeLimit = None,
    duty: Annotated[float, share("Work only this share of the time.", subject=DEVICES)] = 1,
    as_json: Json = False,
) -> None: ...
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from powsmith import __version__, text

if TYPE_CHECKING:
    from powsmith.engine import Engine

DEVICES = "Devices"
HEADER_HASHES = ["sha256d", "scrypt", "scrypt-jane"]


def option(
    metavar: str | None,
    meaning: str,
    *names: str,
    subject: str | None = None,
    suggest: Iterable[str] = (),
    read: Callable[[str], object] | None = None,
    **settings: Any,
) -> Any:
    """An option that help lists under `subject`. `meaning` names any default; a switch has no `metavar`.

    The shell completes the values in `suggest`. `read` turns the text into a value, or raises `ValueError`.
    """

    def parse(given: object) -> object:
        try:
            return read(given) if read and isinstance(given, str) else given
        except ValueError as error:  # Typer would drop its words.
            raise typer.BadParameter(str(error)) from None

    return typer.Option(
        *names,
        metavar=metavar,
        help=meaning,
        show_default=False,
        rich_help_panel=subject,
        autocompletion=(lambda: list(suggest)) if suggest else None,
        parser=parse if read else None,
        **settings,
    )


def duration(meaning: str, *names: str, **settings: Any) -> Any:
    """For a `float` of seconds, written as `90`, `10m` or `1h30m`."""
    return option("TIME", meaning, *names, read=text.seconds, **settings)


def share(meaning: str, *names: str, **settings: Any) -> Any:
    """For a `float` above 0 and up to 1, written as `50%` or `0.5`."""
    return option("SHARE", meaning, *names, read=text.share, **settings)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"powsmith {__version__}")
        raise typer.Exit


def print_json(result: object) -> None:
    """With `--json`, stdout holds one object a line, flushed as it happens."""
    import json

    print(json.dumps(result), flush=True)


def json_number(number: int, end: int) -> int | str:
    """One of the numbers below `end`. If those pass 2^53, where JavaScript rounds, all are text."""
    return number if end <= 1 << 53 else str(number)


Version = Annotated[
    bool, option(None, "Print the version.", "--version", "-V", callback=_print_version, is_eager=True)
]
Json = Annotated[bool, option(None, "Print one JSON object a line.", "--json")]
TimeLimit = Annotated[float | None, duration("Stop after this long, such as 90s or 10m.", "--time-limit")]
HeaderHash = Annotated[
    str,
    option(
        "ALGO",
        "sha256d (the default), scrypt[:N] or scrypt-jane[:NFACTOR|COIN].",
        "--algo",
        "-a",
        suggest=HEADER_HASHES,
    ),
]
Devices = Annotated[
    list[str] | None,
    option(
        "NAME",
        "cpu, gpu, or cuda, opencl or webgpu, optionally with :INDEX; or ray. Repeatable. Default: the best.",
        "--device",
        subject=DEVICES,
        suggest=["cpu", "gpu", "cuda", "opencl", "webgpu", "ray"],
    ),
]
Threads = Annotated[
    int | None,
    option("N", "CPU threads. Default: all permitted cores.", "--threads", "-t", subject=DEVICES, min=1),
]
Memory = Annotated[
    str | None,
    option("SIZE", "Most memory a device may use for scrypt, such as 8G.", "--memory", subject=DEVICES),
]
DUTY = share("Work only this share of the time, such as 50%.", subject=DEVICES)
TempLimit = Annotated[float | None, option("CELSIUS", "Pause a GPU at this temperature.", subject=DEVICES)]


def open_engine(devices: list[str] | None, threads: int | None, memory: str | None = None) -> "Engine":
    from powsmith.engine import Engine

    return Engine(devices or None, threads=threads, memory=text.byte_count(memory) if memory else None)
