"""Choose a kernel's form, workgroup and grid by timing a few, on devices too various for a rule."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from powsmith.compiler.passes import Machine
from powsmith.devices import cache
from powsmith.devices.base import Launch, Slice
from powsmith.errors import DeviceError
from powsmith.puzzles import Puzzle

_PATIENCE = 6.0  # Seconds, after which no further form is compiled.
_GRIDS = (1 << 8, 1 << 11, 1 << 14, 1 << 17, 1 << 18, 1 << 19, 1 << 20)
_LAUNCHES = 6  # Of one timing.
_MARGIN = 1.01  # By which a later candidate must win. Smaller grids come first, as they end sooner at a hit.


class Tunable(Protocol):
    lanes: int
    max_rows: int
    max_nonces: int

    def spread(self, lanes: int) -> None:
        """Take a grid of about this many threads."""

    def launch(self, slices: Sequence[Slice]) -> Launch: ...


Tuned = TypeVar("Tuned", bound=Tunable)


class _Choice(NamedTuple):
    rate: float
    machine: int
    threads: int
    lanes: int


def rate(program: Tunable, puzzle: Puzzle, hashes: float, launches: int = _LAUNCHES) -> float:
    """Hashes a second, in launches of about `hashes` with two in flight, as the engine makes them."""
    rows, most = program.max_rows, min(program.max_nonces, puzzle.nonces)
    nonces = min(max(1, round(hashes / rows / program.lanes)) * program.lanes, most)
    piece = Slice.blank(puzzle, rows, nonces)
    started, running = time.perf_counter(), program.launch([piece])
    for _ in range(launches - 1):
        following = program.launch([piece])
        running.wait()
        running = following
    running.wait()
    return launches * piece.size / (time.perf_counter() - started)


def _grids(
    program: Tunable, puzzle: Puzzle, seconds: float, grids: Sequence[int]
) -> Iterator[tuple[float, int]]:
    """Rates and grids, up to the largest that gets through one nonce for each lane within a launch."""
    hashes = 0.0
    for lanes in grids:
        if 0 < hashes < lanes * program.max_rows:
            return
        program.spread(lanes)
        # Drivers put off part of their compiling until the first launch, and launches grow to their length.
        for _ in range(2 if hashes else 4):
            hashes = rate(program, puzzle, hashes, 1) * seconds
        yield rate(program, puzzle, hashes), program.lanes


def fastest(
    key: object,
    puzzle: Puzzle,
    build: Callable[[Machine, int], Tuned],
    machines: Sequence[Machine],
    threads: Sequence[int],
    seconds: float,
    grids: Sequence[int] = _GRIDS,
) -> Tuned:
    """Each machine with the first workgroup size, then the other sizes with the best machine."""
    key = ("tuning", key, machines, threads)
    if saved := cache.read(key):
        choice = _Choice(*json.loads(saved))
        program = build(machines[choice.machine], choice.threads)
        program.spread(choice.lanes)
        return program
    best: tuple[_Choice, Tuned] | None = None
    failures, started = [], time.perf_counter()
    for number, size in [*((k, threads[0]) for k in range(len(machines))), *((None, n) for n in threads[1:])]:
        if best and time.perf_counter() > started + _PATIENCE:
            break
        machine = (best[0].machine if best else 0) if number is None else number
        try:
            program = build(machines[machine], size)
            for speed, lanes in _grids(program, puzzle, seconds, [best[0].lanes] if best else grids):
                if not best or speed > best[0].rate * _MARGIN:
                    best = _Choice(speed, machine, size, lanes), program
        except DeviceError as error:  # A workgroup may be too large for the kernel's registers.
            failures.append(error)
    if not best:
        raise failures[0]
    choice, program = best
    program.spread(choice.lanes)
    cache.write(key, json.dumps(choice).encode())
    return program
