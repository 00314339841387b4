"""Serve a device from a child process, for a library that aborts where it should fail."""

import os
import pickle
import queue
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from powsmith import processes
from powsmith.devices.proxy import GROUPS, Served
from powsmith.errors import DeviceError


class Child:
    """Any thread may send. Arguments and results must be picklable."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = processes.start(serve, stderr=self._log)
        self._numbers, self._writing = count(), threading.Lock()
        self._mailboxes: dict[int, queue.SimpleQueue[Any]] = {}
        self._lost: str | None = None
        threading.Thread(target=self._read, name="powsmith child", daemon=True).start()

    def send(self, group: str, method: str, *arguments: object) -> Callable[[], Any]:
        number, mailbox = next(self._numbers), queue.SimpleQueue[Any]()
        message = pickle.dumps((number, group, method, arguments))
        with self._writing:
            if self._lost:
                raise DeviceError(self._lost)
            self._mailboxes[number] = mailbox
            assert self.process.stdin
            with suppress(OSError):  # The reader learns why.
                self.process.stdin.write(message)
                self.process.stdin.flush()

        def answer() -> Any:
            if isinstance(result := mailbox.get(), DeviceError):
                raise result
            return result

        return answer

    def _read(self) -> None:
        assert self.process.stdout
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            while True:
                number, result = pickle.load(self.process.stdout)
                self._mailboxes.pop(number).put(result)
        self.kill()
        status = self.process.wait()
        self._log.seek(0)
        said = self._log.read(1 << 16).decode(errors="replace").partition("stack backtrace")[0]
        with self._writing:
            self._lost = (
                f"it is lost: its process ended with status {status}. {' '.join(said.split())[-600:]}"
            )
            with suppress(OSError), self._log, self.process:  # Leaving closes the pipes.
                pass
        for mailbox in self._mailboxes.values():
            mailbox.put(DeviceError(self._lost.strip()))

    def kill(self) -> None:
        """The system takes back all that the child held, and needs no working driver for that."""
        self.process.kill()


def serve() -> None:
    """The child's life."""
    served, answers, writing = Served(), os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # Drivers print.

    def work(calls: "queue.SimpleQueue[tuple[int, str, tuple[object, ...]]]") -> None:
        while True:
            number, method, arguments = calls.get()
            try:
                result = getattr(served, method)(*arguments)
            except Exception as error:  # Whatever the library raises.
                result = error if isinstance(error, DeviceError) else DeviceError(str(error) or repr(error))
            with writing:
                answers.write(pickle.dumps((number, result)))
                answers.flush()

    queues = {group: queue.SimpleQueue[Any]() for group in GROUPS}
    for calls in queues.values():
        threading.Thread(target=work, args=(calls,), daemon=True).start()
    try:
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            number, group, method, arguments = pickle.load(sys.stdin.buffer)
            queues[group].put((number, method, arguments))
    finally:
        os._exit(0)  # Destructors would wait for the card.
