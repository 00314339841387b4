"""`Prefix`: which messages there are, how one is checked, and the jobs that cover them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from powsmith.compiler.message import Bytes
from powsmith.errors import PuzzleError
from powsmith.hashes.blake2b import blake2b
from powsmith.hashes.blake3 import blake3
from powsmith.hashes.keccak import keccak256, keccak512, sha3_256
from powsmith.hashes.sha1 import sha1
from powsmith.hashes.sha256 import sha256
from powsmith.puzzles.base import Job, Puzzle, Solution
from powsmith.puzzles.prefix.chains import Blake2b, Chain, Keccak, Sha1, Sha3, Sha256
from powsmith.puzzles.prefix.counter import IN_A_WORD, Counter, Encoding, numbers_of, overlap
from powsmith.puzzles.prefix.goals import Goal, target
from powsmith.puzzles.prefix.layout import BRIEF_DIGITS, Chained, Function, Raw
from powsmith.puzzles.prefix.midstate import Run
from powsmith.puzzles.prefix.tree import Blake3

MOST_DIGITS = 40
_SIZES = range(1, MOST_DIGITS + 1)
USUAL_NONCES = range(1 << 53)  # JavaScript reads these exactly.
_AMPLE = 8  # So many times the expected work holds no solution once in 3,000 tries.


class _Hash(NamedTuple):
    function: Function
    chain: Callable[[int], Chain]
    digest_sizes: range


HASHES = {
    "sha256": _Hash(sha256, Sha256, range(32, 33)),
    "sha1": _Hash(sha1, Sha1, range(20, 21)),
    "sha3-256": _Hash(sha3_256, Sha3, range(32, 33)),
    "keccak256": _Hash(keccak256, Keccak, range(32, 33)),
    "keccak512": _Hash(keccak512, Keccak, range(64, 65)),
    "blake2b": _Hash(blake2b, Blake2b, range(4, 65)),
    "blake3": _Hash(blake3, Blake3, range(4, 33)),
}


class Part(NamedTuple):
    """Some of a `Prefix`'s nonces, as an area of a job. `number(row, nonce)` says which each attempt is."""

    job: Job
    rows: range
    nonces: range
    number: Callable[[int, int], int]


class Prefix:
    """The messages `prefix || nonce || suffix`.

    `hash` is the name of one of ours, or a function from `Bytes` to `Bytes`; `check` may then compute the
    same from plain bytes. A "decimal" nonce is text with no leading zero. A "big" or "little" one is `size`
    bytes in that order (1 to 8; by default 8). `nonces` are the numbers allowed: by default, all that have
    `size` bytes or digits (1 to 18), and for decimals with no `size`, all below 2^53.
    """

    _run: Run | None = None  # `powsmith.api` has the engine that this layer lacks.

    def __init__(
        self,
        prefix: bytes,
        suffix: bytes = b"",
        *,
        hash: str | Function = "sha256",
        encoding: Encoding = "decimal",
        size: int | None = None,
        nonces: range | None = None,
        digest_size: int | None = None,
        check: Callable[[bytes], bytes] | None = None,
    ) -> None:
        if not isinstance(prefix, bytes | bytearray) or not isinstance(suffix, bytes | bytearray):
            raise ValueError("the prefix and the suffix must be bytes: use str.encode() or bytes.fromhex()")
        if encoding not in IN_A_WORD:
            raise ValueError(f"unknown encoding {encoding!a}: use {' or '.join(map(ascii, IN_A_WORD))}")
        self.prefix, self.suffix, self.encoding = bytes(prefix), bytes(suffix), encoding
        self.size = (15 if encoding == "decimal" else 8) if size is None else size
        if self.size not in range(1, 2 * IN_A_WORD[encoding] + 1):
            raise ValueError(
                f"the size of a {encoding} nonce is from 1 to {2 * IN_A_WORD[encoding]}, not {size!a}"
            )
        sized = encoding != "decimal" or size is not None
        self._valid = _within(nonces, numbers_of(encoding, self.size) if sized else range(10**MOST_DIGITS))
        self.nonces = self._valid if sized or nonces is not None else USUAL_NONCES

        self._layout: Chained | Raw
        self._function: Function
        self._check: Callable[[bytes], bytes] | None
        name = next((name for name, ours in HASHES.items() if hash in (name, ours.function)), None)
        if name:
            if check:
                raise ValueError(f"{name} has its check already: give one only with a hash of your own")
            chain = _chain(name, digest_size)
            self.digest_size, self._function, self._check = chain.digest_size, chain.traced, chain.digest
            self._name, self._layout = name, Chained(name, chain, self.prefix, self.suffix, self._run)
        elif callable(hash):
            self.digest_size, self._function, self._check = _digest_size(hash, digest_size), hash, check
            self._name = getattr(hash, "__name__", "own")
            self._layout = self._raw()
        else:
            raise ValueError(f"unknown hash {hash!a}: use {', '.join(HASHES)}, or a function of Bytes")
        self._whole = Counter.whole(encoding, self.size, self._layout.beyond(self.size))

    def _raw(self) -> Raw:
        return Raw(self._name, self._function, self.digest_size, self.prefix, self.suffix)

    # One message. None of these loads a back end.

    def number(self, solution: Solution | int) -> int:
        """The whole nonce of a solution to `job` or `raw_job`. `solution.nonce` is only its low part."""
        if isinstance(solution, Solution):
            return self._whole.number(0, solution.row, solution.nonce)
        return solution

    def nonce(self, solution: Solution | int) -> bytes:
        """The nonce as the message holds it."""
        number = self.number(solution)
        return b"%d" % number if self.encoding == "decimal" else self._whole.encoded(number)

    def message(self, solution: Solution | int) -> bytes:
        return self.prefix + self.nonce(solution) + self.suffix

    def digest(self, nonce: int) -> bytes:
        return self._hash(self.message(nonce))

    def verify(self, nonce: int, goal: Goal) -> bool:
        """Whether this number is allowed, and its digest meets the goal."""
        if not isinstance(nonce, int):
            raise ValueError(f"the nonce must be an int, not a {type(nonce).__name__}")
        test = self._without_nonce(b"", goal).test
        return nonce in self._valid and test.holds(self.digest(nonce))

    def expected(self, goal: Goal) -> float:
        """The mean number of hashes for each solution."""
        return self._without_nonce(b"", goal).expected

    def _hash(self, message: bytes) -> bytes:
        return self._check(message) if self._check else self._without_nonce(message, 0).interpreted(0, 0)

    def _without_nonce(self, message: bytes, goal: Goal) -> Job:
        """A job that is never searched: it fits the goal to the digest, and lets the interpreter hash."""
        puzzle = Puzzle(
            self._name,
            lambda attempt: self._function(attempt.data),
            data_size=len(message),
            digest_size=self.digest_size,
        )
        return Job(puzzle, message, target(goal, puzzle))

    # Jobs

    def job(self, bits: Goal) -> Job:
        """The search among all nonces of `size` digits or bytes, for leading zero bits or a condition."""
        return self._whole_job(self._layout, bits)

    def raw_job(self, goal: Goal) -> Job:
        """As `job`, but its data are just `prefix + suffix`, and its puzzle serves any of those lengths.

        So a kernel can leave Python. Row r and nonce n stand for `first + r * job.puzzle.nonces + n`.
        """
        return self._whole_job(self._raw(), goal)

    @property
    def first(self) -> int:
        """The lowest number of `job` and `raw_job`."""
        return self._whole.number(0, 0, 0)

    def _whole_job(self, layout: Chained | Raw, goal: Goal) -> Job:
        if self.first not in self._valid or self._whole.span - 1 not in self._valid:
            raise ValueError("one job covers all nonces of a size: to search a range of them, use solve()")
        return self._job(layout, self._whole, 0, goal, grows=False)

    def _job(self, layout: Chained | Raw, counter: Counter, origin: int, goal: Goal, grows: bool) -> Job:
        def check(row: int, nonce: int) -> bytes:
            # Not `digest`: a self-test also tries attempts that no part has, with leading zeros.
            return self._hash(self.prefix + counter.encoded(counter.number(origin, row, nonce)) + self.suffix)

        puzzle, data = layout.laid_out(counter, origin, grows)
        rows, _ = counter.rows_and_nonces
        return Job(puzzle, data, target(goal, puzzle), check if self._check else None, rows=rows)

    def parts(self, goal: Goal, ascending: bool = False) -> Iterator[Part]:
        """Every one of `nonces`, once: in ascending order, or else the quickest to hash first."""
        for counter, grows in self._counters(goal, ascending):
            numbers = overlap(self.nonces, numbers_of(self.encoding, counter.size))
            for origin, areas in groupby(counter.cover(numbers), itemgetter(0)):
                job = self._job(self._layout, counter, origin, goal, grows)
                for _, rows, nonces in areas:
                    yield Part(job, rows, nonces, partial(counter.number, origin))

    def _counters(self, goal: Goal, ascending: bool) -> list[tuple[Counter, bool]]:
        """Each with whether its kernel should serve other sizes as well."""
        if self.encoding != "decimal":
            return [(self._whole, False)]
        counts = {size: _count(overlap(self.nonces, numbers_of("decimal", size))) for size in _SIZES}
        counts = {size: count for size, count in counts.items() if count}
        counters = {size: (Counter.ascending(size), len(counts) > 1) for size in counts}
        if ascending or _count(self.nonces) <= 10**BRIEF_DIGITS:
            return list(counters.values())
        enough = min(_AMPLE * self.expected(goal), max(counts.values()) / 10)
        size = min((size for size in counts if counts[size] >= enough), key=self._cost)
        del counters[size]
        return [(Counter.quickest(size, self._layout.beyond(size)), False), *counters.values()]

    def _cost(self, size: int) -> tuple[int, bool, int]:
        """The blocks in the inner loop. Of sizes with equally few, one that splits at a block's end, and then
        the longest, which serves any difficulty with the same kernel."""
        beyond = self._layout.beyond(size)
        low = Counter.quickest(size, beyond).low
        return self._layout.blocks(size) - (beyond >= low), beyond != low, -size


def _count(numbers: range) -> int:
    """`len` stops at 2^63."""
    return numbers.stop - numbers.start


def _within(nonces: range | None, possible: range) -> range:
    if nonces is None:
        return possible
    if not isinstance(nonces, range) or nonces.step != 1 or not nonces or overlap(nonces, possible) != nonces:
        raise ValueError(
            f"the nonces must be a range of consecutive numbers from {possible[0]} to {possible[-1]}, "
            f"not {nonces!a}"
        )
    return nonces


def _chain(name: str, digest_size: int | None) -> Chain:
    sizes = HASHES[name].digest_sizes
    if digest_size is not None and digest_size not in sizes:
        allowed = f"{sizes[0]} to {sizes[-1]}" if len(sizes) > 1 else sizes[0]
        raise ValueError(f"the digest_size of {name} is {allowed}, not {digest_size!a}")
    return HASHES[name].chain(digest_size or sizes[-1])


def _digest_size(function: Function, stated: int | None) -> int:
    advice = "A hash of your own takes Bytes and gives Bytes; a function of plain bytes can be its check="
    try:
        digest = function(Bytes(b"0"))
    except Exception as error:
        raise PuzzleError(f"the hash raised {type(error).__name__}: {error}. {advice}") from error
    if not isinstance(digest, Bytes):
        raise PuzzleError(f"the hash gave {type(digest).__name__}. {advice}")
    if stated not in (None, len(digest)):
        raise ValueError(f"the hash gives {len(digest)} bytes, not a digest_size of {stated!a}")
    return len(digest)
