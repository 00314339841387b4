"""`Prefix`, with the calls that need an engine."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from powsmith.engine import Engine, shared_engine
from powsmith.errors import NoSolution
from powsmith.puzzles import Job, Solution, prefix
from powsmith.puzzles.prefix import Answer


def _on_the_cpu(job: Job, nonce: int) -> bytes:
    return shared_engine("cpu", 1).digest(job, 0, nonce)


class Prefix(prefix.Prefix):
    __doc__ = prefix.Prefix.__doc__
    _run = staticmethod(_on_the_cpu)

    def solve(
        self,
        goal: prefix.Goal,
        *,
        lowest: bool = False,
        timeout: float | None = None,
        device: str | Sequence[str] | None = None,
        threads: int | None = None,
    ) -> Answer:
        """A nonce whose digest has this many leading zero bits, or meets this condition.

        Raises NoSolution if none of `nonces` does. A timeout (TimeoutError) or Ctrl-C stops the search.
        """
        engine = shared_engine(device, threads)
        search = _all if lowest else _any
        # A device on another machine is as slow to start as a GPU.
        gpu = lowest and any(each.name != "cpu" and not each.retired for each in engine.stats())
        with _within(timeout) as left:
            for part in self.parts(goal, ascending=lowest, gpu=gpu):
                if found := search(engine, part, left()):
                    return min(found)
        raise NoSolution(f"no nonce from {self.nonces[0]} to {self.nonces[-1]} solves")

    def scan(
        self,
        goal: prefix.Goal,
        *,
        timeout: float | None = None,
        device: str | Sequence[str] | None = None,
        threads: int | None = None,
    ) -> list[Answer]:
        """Every one of `nonces` that solves, in ascending order."""
        engine = shared_engine(device, threads)
        with _within(timeout) as left:
            return sorted(found for part in self.parts(goal) for found in _all(engine, part, left()))


def _answer(part: prefix.Part, found: Solution) -> Answer:
    return Answer(part.number(found.row, found.nonce), found.digest)


def _all(engine: Engine, part: prefix.Part, timeout: float | None) -> list[Answer]:
    return [
        _answer(part, found)
        for found in engine.find_all(part.job, timeout, rows=part.rows, nonces=part.nonces)
    ]


def _any(engine: Engine, part: prefix.Part, timeout: float | None) -> list[Answer]:
    try:
        found = engine.find(part.job, timeout, rows=part.rows, nonces=part.nonces)
    except NoSolution:
        return []
    return [_answer(part, found)]


@contextmanager
def _within(timeout: float | None) -> Iterator[Callable[[], float | None]]:
    """One timeout for several searches. It gives a function for the time that is left."""
    started = time.monotonic()
    try:
        yield lambda: None if timeout is None else max(0, started + timeout - time.monotonic())
    except TimeoutError:
        raise TimeoutError(f"no solution within {timeout:g} s") from None
