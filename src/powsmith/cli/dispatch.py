"""Find the command that was named, run it, and turn its failure into one line and a status."""

import importlib
import io
import logging
import os
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn, TextIO

import typer

from powsmith.cli import help
from powsmith.cli.options import Version
from powsmith.text import printable

# Start-up time is `grind`'s speed, so only the module of the command that was named is imported.
_MODULES = {
    "nano": "nano",
    "grind": "grind",
    "genesis": "genesis",
    "salt": "salt",
    "mine": "mine",
    "webcash": "webcash",
    "solve": "solve",
    "hash": "puzzles",
    "scan": "puzzles",
    "kernel": "puzzles",
    "export": "export",
    "bench": "bench",
    "devices": "devices",
    "doctor": "devices",
    "completion": "completion",
}


def _options(version: Version = False) -> None:
    """Proof of work on every CPU and GPU: Nano, Bitcoin, Litecoin, Yacoin, Webcash and contract addresses."""


def _application(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        callback=_options,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        epilog="`powsmith COMMAND -h` shows a command's options, with examples.",
    )
    if not arguments:  # As the shell's completion script calls it.
        from typer.completion import completion_init  # type: ignore[attr-defined]

        completion_init()
    elif arguments[0] in ("--version", "-V"):
        return app
    named = _MODULES.get(arguments[0]) if arguments else None
    for module in [named] if named else dict.fromkeys(_MODULES.values()):
        app.add_typer(importlib.import_module(f"powsmith.cli.{module}").app)
    help.use_in(app)
    return app


# The loss of the last device is one thread's warning and another's failure, in either order.
_said: set[str] = set()
_saying = threading.RLock()


def _say_once(message: str, write: Callable[[], None]) -> None:
    with _saying:
        if message not in _said:
            _said.add(message)
            write()


class _Warnings(logging.StreamHandler[TextIO]):
    def emit(self, record: logging.LogRecord) -> None:
        _say_once(record.getMessage(), partial(super().emit, record))


def _fail(message: object, status: int) -> NoReturn:
    _say_once(str(message), partial(print, f"powsmith: {printable(str(message), 2000)}", file=sys.stderr))
    sys.exit(status)


def _prepare_streams() -> None:
    if sys.stderr is None:  # `print` would send the errors to stdout, among the results.
        sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    if sys.stdout is None:
        _fail("standard output is closed", 1)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A path may have letters that a Windows pipe has not.
        sys.stdout.reconfigure(errors="backslashreplace")


def run() -> NoReturn:
    """Exit 2 for bad usage or input (`ValueError`), 1 for a run-time failure; one line either way."""
    _prepare_streams()
    logging.basicConfig(format="powsmith: %(message)s", handlers=[_Warnings()])
    command = typer.main.get_command(_application(sys.argv[1:]))
    try:
        status = command.main(prog_name="powsmith", standalone_mode=False)
        sys.stdout.flush()
    except typer.Abort:
        sys.exit(130)
    except ValueError as error:
        _fail(error, 2)
    except MemoryError:
        _fail("out of memory", 1)
    except (RuntimeError, OSError) as error:  # Ours, and Python's for a refused thread or a loop of links.
        # The interpreter flushes stdout again on its way out; if stdout is what failed, that would too.
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _fail(error, 1)
    except typer.TyperException as error:
        if type(error).__name__ == "NoArgsIsHelpError":
            print(error.format_message(), file=sys.stderr)
            sys.exit(2)
        _fail(error.format_message(), 2)
    sys.exit(status or 0)
