"""Finds, on stdout and in the file that `--output` names."""

import json
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from powsmith.cli.options import print_json
from powsmith.disk import sync_file, sync_folder
from powsmith.errors import PowsmithError

Fields = dict[str, str]


def _print_text(found: Fields) -> None:
    """As `cast create2` does, which gives the salt in decimal too."""
    lines = []
    for name, value in found.items():
        decimal = f" ({int(value, 16)})" if name == "salt" else ""
        lines.append(f"{name.replace('_', ' ').capitalize()}: {value}{decimal}\n")
    print("".join(lines), end="", flush=True)


def _append(path: Path, line: bytes) -> None:
    """Once this returns, the line outlasts a power cut. Several searches may share the file."""
    try:
        with path.open("a+b") as file:
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if line and file.read(1) != b"\n":
                    line = b"\n" + line
            file.write(line)
            file.flush()
            sync_file(file.fileno())
    except OSError as error:
        raise PowsmithError(f"cannot append to {path}: {error.strerror or error}") from None


def _create(path: Path) -> None:
    """Before the search, so that a bad path costs none of it."""
    if path.exists() and not path.is_file():
        raise ValueError(f"--output needs a plain file, which {path} is not")
    _append(path, b"")
    with suppress(OSError):  # Not every folder can be read.
        sync_folder(path.resolve().parent)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C and SIGTERM wait until this is over."""
    held: list[int] = []
    stops = signal.SIGINT, signal.SIGTERM
    handlers = {stop: signal.signal(stop, lambda number, _: held.append(number)) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in held:
            signal.raise_signal(number)


def recorder(path: Path | None, as_json: bool) -> Callable[[Fields], None]:
    def record(found: Fields) -> None:
        show = print_json if as_json else _print_text
        if not path:
            show(found)
            return
        with _uninterrupted():
            try:
                _append(path, json.dumps(found).encode() + b"\n")
            except PowsmithError:
                show(found)  # It is not lost with the disk.
                raise
        show(found)

    if path:
        _create(path)
    return record
