"""Check and find work. The engine is imported by the first search, so that checking costs no start-up."""

import math
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from operator import call
from typing import TYPE_CHECKING, TypeAlias

from powsmith.nano.difficulty import number, threshold
from powsmith.nano.roots import ZERO, ZERO_ADVICE, Root, root_of, usable_root
from powsmith.puzzles import Job, Solution
from powsmith.puzzles import nano as puzzle

if TYPE_CHECKING:
    from powsmith.engine import Engine, Search

Devices: TypeAlias = str | Sequence[str] | None

WINDOW = 256  # Searches that `generate_many` keeps under way.

_opened: set[str] = set()  # The choices of device that `generate_async` has used.


def value(root: Root, work: str | int) -> int:
    """The 64-bit value of `work` for `root`, to compare with a threshold."""
    return _value(root, work)


def validate(root: Root, work: str | int, difficulty: str | int = "send", *, network: str = "nano") -> bool:
    """Whether `work` is enough for `difficulty`: "send", "receive", hex or an `int`."""
    return _value(root, work) >= threshold(difficulty, network)


def generate(
    root: Root,
    difficulty: str | int = "send",
    *,
    network: str = "nano",
    timeout: float | None = None,
    device: Devices = None,
    threads: int | None = None,
) -> str:
    """Find work, as 16 hex digits. The default is enough for any block.

    After `timeout` seconds, raise `TimeoutError`. That and Ctrl-C both stop the search.
    """
    job = _job(root, difficulty, network, timeout)
    return _text(_engine(device, threads).find(job, timeout).nonce)


async def generate_async(
    root: Root,
    difficulty: str | int = "send",
    *,
    network: str = "nano",
    timeout: float | None = None,
    device: Devices = None,
    threads: int | None = None,
) -> str:
    """As `generate`, leaving the event loop free. Cancelling the task stops the search."""
    import asyncio

    job = _job(root, difficulty, network, timeout)
    if str(device) not in _opened:  # Importing a back end would hold the loop for a tenth of a second.
        await asyncio.to_thread(_engine, device, threads)
        _opened.add(str(device))
    async with asyncio.timeout(timeout):
        return _text((await _engine(device, threads).solve(job, check_on=call)).nonce)


def generate_many(
    roots: Iterable[Root],
    difficulty: str | int = "send",
    *,
    network: str = "nano",
    timeout: float | None = None,
    device: Devices = None,
    threads: int | None = None,
) -> Iterator[str]:
    """Yield work for each root in order, with the next searches queued so that no device waits.

    `roots` may be endless: it is read at most `WINDOW` ahead. A bad root raises in its turn, after the work
    for those before it. `timeout` limits the wait for each work. Closing the iterator stops the searches.
    """
    if isinstance(roots, str | bytes | dict):
        raise ValueError("roots must be a list or iterator of roots, not one root")
    target = threshold(difficulty, network)
    _check_timeout(timeout)
    return _in_order(_engine(device, threads), iter(roots), target, timeout)


def _in_order(engine: "Engine", roots: Iterator[Root], target: int, timeout: float | None) -> Iterator[str]:
    queue, failure = engine.queue(), None
    window: deque[Search[Solution]] = deque()

    def next_work() -> str:
        return _text(window.popleft().wait(timeout).nonce)

    try:
        while True:
            try:
                job = puzzle.job(usable_root(next(roots)), target)
            except StopIteration:
                break
            except ValueError as error:
                failure = error
                break
            window.append(queue.solve(job, check_on=call))
            while window and (window[0].done() or len(window) == WINDOW):
                yield next_work()
        while window:
            yield next_work()
    finally:
        queue.cancel()
    if failure:
        raise failure


def _value(source: Root, work: str | int) -> int:
    root = root_of(source)
    if root == ZERO:
        warnings.warn(ZERO_ADVICE, stacklevel=3)
    return puzzle.value(root, number(work, "work"))


def _job(root: Root, difficulty: str | int, network: str, timeout: float | None) -> Job:
    job = puzzle.job(usable_root(root), threshold(difficulty, network))
    _check_timeout(timeout)
    return job


def _check_timeout(timeout: float | None) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and 0 <= timeout < math.inf):
        raise ValueError(f"timeout must be a number of seconds, 0 or more, not {timeout!r}")


def _engine(device: Devices, threads: int | None) -> "Engine":
    from powsmith.engine import shared_engine

    return shared_engine(device, threads)


def _text(work: int) -> str:
    return f"{work:016x}"
