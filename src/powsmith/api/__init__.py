"""Your own puzzle on every device: all that the built-in puzzles are written with, and two calls to run one.

    def attempt_hash(attempt: Attempt) -> Bytes:
        return sha256(attempt.data + Bytes.of([attempt.nonce], "big"))

    PUZZLE = Puzzle("mine", attempt_hash, data_size=8)
    solution = solve(Job(PUZZLE, b"anything", PUZZLE.zero_bits(20)))

The hash function runs once, on traced values, and what it did is compiled for each device. For a hash of
`prefix || nonce || suffix`, `Prefix` has done that already.
The manuals are docs/puzzles.md and docs/prefix.md.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from powsmith.api.prefix import Prefix
from powsmith.compiler import targets
from powsmith.compiler.loops import repeat, rounds
from powsmith.compiler.message import Bytes, decimal
from powsmith.compiler.scratchpad import Scratchpad
from powsmith.compiler.words import Word, halves, join, lookup, select, u32, u64
from powsmith.engine import Engine, Search, shared_engine
from powsmith.engine.measure import rates
from powsmith.errors import DeviceError, NoSolution, NotEnoughMemory, PowsmithError, PuzzleError
from powsmith.export import write as _write_export
from powsmith.hashes.blake2b import blake2b
from powsmith.hashes.blake3 import blake3
from powsmith.hashes.keccak import keccak, keccak256, keccak512, sha3_256
from powsmith.hashes.mixes import CHACHA8, SALSA8
from powsmith.hashes.pbkdf2 import Hash, pbkdf2
from powsmith.hashes.romix import romix
from powsmith.hashes.sha1 import sha1
from powsmith.hashes.sha256 import sha256
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import Attempt, Job, Puzzle, Solution, algorithms
from powsmith.puzzles.conditions import AtLeast, AtMost, Condition, Mask, Ranges, Score, ZeroBytes
from powsmith.puzzles.prefix import Answer, StartsWith

__all__ = [
    "CHACHA8",
    "SALSA8",
    "Answer",
    "AtLeast",
    "AtMost",
    "Attempt",
    "Bytes",
    "Condition",
    "DeviceError",
    "Engine",
    "Hash",
    "Job",
    "Mask",
    "NoSolution",
    "NotEnoughMemory",
    "PowsmithError",
    "Prefix",
    "Puzzle",
    "PuzzleError",
    "Ranges",
    "Score",
    "Scratchpad",
    "Search",
    "Solution",
    "StartsWith",
    "Word",
    "ZeroBytes",
    "algorithm",
    "bench",
    "best",
    "blake2b",
    "blake3",
    "decimal",
    "digest",
    "export",
    "halves",
    "join",
    "keccak",
    "keccak256",
    "keccak512",
    "kernel",
    "lookup",
    "pbkdf2",
    "repeat",
    "romix",
    "rounds",
    "scan",
    "select",
    "sha1",
    "sha3_256",
    "sha256",
    "shared_engine",
    "solve",
    "u32",
    "u64",
]


def _refuse_a_count_of_bits(job: Job) -> None:
    # No search meets such a target by chance, and one for it would never end.
    target = job.target if isinstance(job, Job) and job.expected > 2**100 else None
    if isinstance(target, int) and 1 < target <= 8 * job.puzzle.digest_size:
        raise ValueError(f"the target is no count of bits: write puzzle.zero_bits({job.target})")


def solve(
    job: Job,
    *,
    nonces: range | None = None,
    rows: range | None = None,
    timeout: float | None = None,
    device: str | Sequence[str] | None = None,
    threads: int | None = None,
    lowest: bool = False,
) -> Solution:
    """Any one solution, sought from a random nonce on, or the `lowest`. The host has hashed it again.

    Raises NoSolution if the whole range has none. A timeout (TimeoutError) or Ctrl-C stops the search.
    """
    _refuse_a_count_of_bits(job)
    return shared_engine(device, threads).find(job, timeout, nonces=nonces, rows=rows, lowest=lowest)


def scan(
    job: Job,
    *,
    nonces: range | None = None,
    rows: range | None = None,
    timeout: float | None = None,
    device: str | Sequence[str] | None = None,
    threads: int | None = None,
) -> list[Solution]:
    """Every solution in the ranges (by default, all that the job has), exactly once, by row and nonce."""
    return shared_engine(device, threads).find_all(job, timeout, nonces=nonces, rows=rows)


def best(
    job: Job,
    *,
    nonces: range | None = None,
    rows: range | None = None,
    timeout: float | None = None,
    device: str | Sequence[str] | None = None,
    threads: int | None = None,
    on_improvement: Callable[[Solution], object] | None = None,
) -> Solution:
    """The best solution in the ranges, or the best so far when the timeout comes."""
    _refuse_a_count_of_bits(job)
    engine = shared_engine(device, threads)
    found = engine.find_all(
        job, timeout, nonces=nonces, rows=rows, on_solution=on_improvement, best_only=True
    )
    if not found:
        raise NoSolution("no nonce in the range solves")
    return found[0]


def algorithm(what: str | Puzzle | Job | Prefix) -> algorithms.Algorithm:
    """What the commands call ALGO: a built-in name, "FILE.py:NAME", "module:NAME", or the value itself."""
    return algorithms.parse(what) if isinstance(what, str) else algorithms.of(what)


def digest(job: Job, nonce: int, row: int = 0) -> bytes:
    """The hash of one attempt: by the job's check, or else by the CPU back end."""
    return shared_engine("cpu", 1).digest(job, row, nonce)


def bench(
    what: str | Puzzle | Job | Prefix,
    seconds: float = 2,
    *,
    device: str | Sequence[str] | None = None,
    threads: int | None = None,
) -> dict[str, float]:
    """Each device's hashes per second, after compiling and tuning."""
    with Engine(device, threads=threads) as engine:
        return rates(engine, algorithm(what).sample(), seconds)


def kernel(what: str | Puzzle | Job | Prefix, target: str = "llvm") -> str:
    """The generated source, for "llvm", "ptx", "opencl" or "wgsl". No such device is needed."""
    job = algorithm(what).sample()
    recipe = Recipe(job.puzzle, job.test.kind, targets.named(target))
    return recipe.source(recipe.forms()[0])


def export(
    what: str | Puzzle | Job | Prefix,
    directory: str | os.PathLike[str],
    target: str = "c",
    *,
    name: str | None = None,
    condition: Condition | None = None,
) -> list[Path]:
    """Write its kernels out for another language, as `powsmith export` does, and give the files."""
    return _write_export(algorithm(what), directory, target, name, condition)
