"""Call functions in a child process, for a library that aborts where it should fail.

The caller sleeps in a pipe until the answer comes. `multiprocessing` would not do: it runs the program's main
module again, and refuses to start a child from one of its own pools.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

from powsmith.errors import DeviceError

Result = TypeVar("Result")
_kept: dict[int, Any] = {}  # In the child.


def _look_up(number: int) -> Any:
    return _kept[number]


class Kept:
    """An object that lives in the child for as long as this does. As an argument, it becomes that object."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __reduce__(self) -> tuple[Any, ...]:
        return _look_up, (self._number,)


class Child:
    """For one thread at a time. Functions, arguments and results must be picklable."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._numbers = count(1)
        self._dropped: list[int] = []

    def start(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            # Ctrl-C is the parent's to handle. Unix heeds the first of these, and Windows the second.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        result: Result = self._ask(function, arguments, 0)
        return result

    def keep(self, function: Callable[..., object], *arguments: object) -> Kept:
        """Call it, and leave the result in the child."""
        number = next(self._numbers)
        self._ask(function, arguments, number)
        kept = Kept(number)
        weakref.finalize(kept, self._dropped.append, number)
        return kept

    def _ask(self, function: Callable[..., object], arguments: tuple[object, ...], number: int) -> Any:
        process = self.process
        if not (process and process.stdin and process.stdout):
            raise DeviceError("it is closed")
        dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
        try:
            process.stdin.write(pickle.dumps((function, arguments, number, dropped)))
            process.stdin.flush()
            result = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            process.kill()
            status = process.wait()
            self._log.seek(0)
            said = self._log.read().decode(errors="replace").partition("stack backtrace")[0]
            raise DeviceError(
                f"it is lost: its process ended with status {status}. {' '.join(said.split())[-600:]}".strip()
            ) from None
        if isinstance(result, DeviceError):
            raise result
        return result

    def close(self) -> None:
        """The system takes back all that the child held, and needs no working driver for that."""
        if process := self.process:
            self.process = None
            process.kill()
            with suppress(OSError), self._log, process:  # Leaving closes the pipes, and waits.
                pass


def serve() -> None:
    """The child's life. It ends with its input, so also when the parent is killed."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Drivers print.
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, arguments, number, dropped = pickle.load(sys.stdin.buffer)
        for old in dropped:
            _kept.pop(old, None)
        try:
            result = function(*arguments)
            if number:
                _kept[number], result = result, None
        except Exception as error:  # Whatever the library raises.
            result = error if isinstance(error, DeviceError) else DeviceError(str(error) or repr(error))
        answers.write(pickle.dumps(result))
        answers.flush()
    os._exit(0)  # Destructors would wait for the card.
