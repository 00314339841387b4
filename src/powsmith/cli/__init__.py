"""The `powsmith` command: arguments in, text or JSON out.

This module imports next to nothing, so that signals are handled from the first moment.
"""

import _thread
import os
import signal
import sys
import time
from typing import NoReturn

_STOPPED = 128  # Plus the signal's number, as shells report it.
_handled: list[int] = []


def _stop(number: int, _frame: object) -> NoReturn:
    _handled.append(number)
    raise SystemExit(_STOPPED + number)


def _stop_again(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops what a handler raises inside a destructor. A new thread runs only once that is over."""
    ending = dropped.exc_value
    if isinstance(ending, SystemExit) and isinstance(ending.code, int) and ending.code > _STOPPED:
        number = signal.Signals(ending.code - _STOPPED)
        _thread.start_new_thread(_send_until_handled, (number, _thread.get_ident(), len(_handled)))
    else:
        sys.__unraisablehook__(dropped)


def _send_until_handled(number: signal.Signals, thread: int, handled_before: int) -> None:
    """One signal may not be enough: it ends a read that is under way, but not one that is about to begin."""
    while len(_handled) == handled_before:
        if sys.platform == "win32":
            _thread.interrupt_main(number)
        else:
            signal.pthread_kill(thread, number)
        time.sleep(0.05)
        if signal.getsignal(number) is not _stop:  # A service has a handler of its own.
            return


def main() -> NoReturn:
    # A shell's background job inherits SIGINT ignored, and keeps it so.
    signals = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) is not signal.SIG_IGN]
    try:
        sys.unraisablehook = _stop_again
        for number in signals:
            signal.signal(number, _stop)
        from powsmith.cli.dispatch import run

        run()
    except SystemExit as ending:
        # The command has cleaned up. What is left is the interpreter's exit, which waits for any compiler or
        # driver at work, and for a slow reader of stdout. Someone who says stop wants neither.
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        if isinstance(ending.code, int) and ending.code > _STOPPED:
            os._exit(ending.code)
        # Nor does someone who has the answer want to wait for a GPU that was still starting.
        if isinstance(ending.code, int) and "powsmith.engine.lifetime" in sys.modules:
            from powsmith.engine import lifetime

            lifetime.hurried_status = ending.code
        raise
