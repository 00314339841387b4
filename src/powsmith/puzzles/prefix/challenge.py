"""`Prefix`: which messages there are, how one is checked, and the jobs that cover them."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from powsmith.puzzles.base import Job, Puzzle, Solution
from powsmith.puzzles.prefix.chains import Chain, Sha
from powsmith.puzzles.prefix.counter import IN_A_WORD, Counter, Encoding, Growing, numbers_of, overlap
from powsmith.puzzles.prefix.goals import Goal, target
from powsmith.puzzles.prefix.layout import Chained
from powsmith.puzzles.prefix.midstate import Run
from powsmith.puzzles.prefix.names import HASHES, chain_of, digest_size_of, name_of
from powsmith.puzzles.prefix.order import CPU_START, GPU_START, counters, stretches
from powsmith.puzzles.prefix.raw import Function, Raw

MOST_DIGITS = 40
USUAL_NONCES = range(1 << 53)  # JavaScript reads these exactly.


class Answer(NamedTuple):
    nonce: int  # The whole number.
    digest: bytes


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
        self._chain: Chain | None = None
        self._function: Function
        self._check: Callable[[bytes], bytes] | None
        name = name_of(hash)
        if name:
            if check:
                raise ValueError(f"{name} has its check already: give one only with a hash of your own")
            self._chain = chain = chain_of(name, digest_size)
            self.digest_size, self._function, self._check = chain.digest_size, chain.traced, chain.digest
            self._name, self._layout = name, Chained(name, chain, self.prefix, self.suffix, self._run)
        elif callable(hash):
            self.digest_size, self._function, self._check = digest_size_of(hash, digest_size), hash, check
            self._name = getattr(hash, "__name__", "own")
            self._layout = self._raw()
        else:
            raise ValueError(
                f"unknown hash {hash!a}: use {', '.join(HASHES)}, "
                "or a function of Bytes, which a command takes as FILE.py:NAME"
            )
        self._whole = Counter.whole(encoding, self.size, self._layout.beyond(self.size))

    def _raw(self) -> Raw:
        hash = self._chain if isinstance(self._chain, Sha) else self._function
        return Raw(self._name, hash, self.digest_size, self.prefix, self.suffix)

    # One message. None of these loads a back end.

    def number(self, solution: Solution | Answer | int) -> int:
        """The whole nonce. That in a `Solution` to `job` or `raw_job` is only its low part."""
        if isinstance(solution, Solution):
            return self._whole.number(0, solution.row, solution.nonce)
        return solution.nonce if isinstance(solution, Answer) else solution

    def nonce(self, solution: Solution | Answer | int) -> bytes:
        """The nonce as the message holds it."""
        number = self.number(solution)
        return b"%d" % number if self.encoding == "decimal" else self._whole.encoded(number)

    def message(self, solution: Solution | Answer | int) -> bytes:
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

    def _with_prefix(self, rest: bytes) -> bytes:
        return self._hash(self.prefix + rest)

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
        return self._job(layout, self._whole, 0, goal)

    def _job(
        self, layout: Chained | Raw, counter: Counter, origin: int, goal: Goal, growing: Growing | None = None
    ) -> Job:
        after_prefix = self._chain.check_after(self.prefix) if self._chain else self._with_prefix

        def check(row: int, nonce: int) -> bytes:
            # Not `digest`: a self-test also tries attempts that no part has, with leading zeros.
            return after_prefix(counter.encoded(counter.number(origin, row, nonce)) + self.suffix)

        puzzle, data = layout.laid_out(counter, origin, growing)
        rows, _ = counter.rows_and_nonces
        return Job(puzzle, data, target(goal, puzzle), check if self._check else None, rows=rows)

    def parts(self, goal: Goal, ascending: bool = False, *, gpu: bool = False) -> Iterator[Part]:
        """Every one of `nonces`, once, and the quickest to hash first.

        If `ascending`, each part's numbers are above the earlier parts', and few enough to be searched whole.
        Parts for a `gpu` are longer.
        """
        expected, start_cost = self.expected(goal), GPU_START if gpu else CPU_START
        if self.encoding == "decimal":
            ordered = counters(self._layout, self.nonces, expected, ascending)
        else:
            ordered = iter([(self._whole, None)])
        for counter, growing in ordered:
            numbers = overlap(self.nonces, numbers_of(self.encoding, counter.size))
            areas = map(counter.cover, stretches(numbers, expected, start_cost) if ascending else [numbers])
            for origin, alike in itertools.groupby(itertools.chain.from_iterable(areas), itemgetter(0)):
                job = self._job(self._layout, counter, origin, goal, growing)
                for _, rows, nonces in alike:
                    yield Part(job, rows, nonces, partial(counter.number, origin))


def _within(nonces: range | None, possible: range) -> range:
    if nonces is None:
        return possible
    if not isinstance(nonces, range) or nonces.step != 1 or not nonces or overlap(nonces, possible) != nonces:
        raise ValueError(
            f"the nonces must be a range of consecutive numbers from {possible[0]} to {possible[-1]}, "
            f"not {nonces!a}"
        )
    return nonces
