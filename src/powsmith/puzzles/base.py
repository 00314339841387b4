"""A puzzle is compiled once; a job gives it data and a target."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from powsmith.compiler.choices import SLICING, Choices, choosing
from powsmith.compiler.graph import LANE, Fault, Node
from powsmith.compiler.kernel import (
    CONDITION,
    DATA,
    DATA_END,
    NONCE,
    NONCE_HIGH,
    PAD_LINES,
    ROW,
    ROW_DATA,
    Kernel,
    fetch_bytes,
    given,
)
from powsmith.compiler.message import Bytes, Order, is_little
from powsmith.compiler.scratchpad import Scratchpad
from powsmith.compiler.words import Word, checked, join, select, u32
from powsmith.errors import PuzzleError
from powsmith.puzzles.conditions import Condition
from powsmith.puzzles.criteria import Bound, Criterion, Kind


class Attempt:
    """One try at a job, as a puzzle's hash function sees it."""

    def __init__(self, puzzle: "Puzzle", pad: Scratchpad) -> None:
        self.data = fetch_bytes(given(DATA), puzzle.data_size)
        # 32 bits, or 64 if the puzzle has more nonces than that.
        self.nonce = join(given(NONCE), given(NONCE_HIGH)) if puzzle.nonces > 1 << 32 else given(NONCE)
        # The second axis. What depends on the nonce alone is computed once for many rows.
        self.row = given(ROW)
        self.row_data = fetch_bytes(given(ROW_DATA), puzzle.row_size)
        self.pad = pad

    def data_at(self, word: Word | int, size: int) -> Bytes:
        """`size` bytes from byte `4 * word` of the job's data, which may go on past `data`."""
        word, length = u32(word), given(DATA_END) - given(DATA)
        inside = (word < length) & (length - word >= -(-size // 4))
        return fetch_bytes(given(DATA) + checked(select(inside, word, 0), inside, Fault.DATA), size)


class Puzzle:
    """How an attempt becomes a digest, which is a number in `order`. It holds nothing of any job."""

    def __init__(
        self,
        name: str,
        hash: Callable[[Attempt], Bytes],
        *,
        data_size: int,
        digest_size: int = 32,
        nonces: int = 1 << 32,
        order: Order = "big",
        higher_wins: bool = False,
        row_size: int = 0,
    ) -> None:
        sizes = data_size, digest_size, row_size, nonces
        if not all(isinstance(size, int) and size >= 0 for size in sizes):
            raise PuzzleError("a puzzle's sizes and its number of nonces must be ints of 0 or more")
        if not 4 <= digest_size <= 64 or row_size % 4 or not 0 < nonces <= 1 << 64:
            raise PuzzleError(
                "a puzzle needs a digest of 4 to 64 bytes, rows of whole words, 1 to 2^64 nonces"
            )
        is_little(order)  # It refuses any other.
        self.name, self.hash, self.nonces = name, hash, nonces
        self.order: Order = order
        self.data_size, self.digest_size, self.row_size = data_size, digest_size, row_size
        self.higher_wins = higher_wins

    def __repr__(self) -> str:
        return f"<Puzzle {self.name}>"

    def _digest(self, pad: Scratchpad) -> list[Word]:
        try:
            result = self.hash(Attempt(self, pad))
        except (PuzzleError, KeyboardInterrupt):
            raise
        except BaseException as error:  # It must not count against the device that asked for the kernel.
            raise PuzzleError(
                f"the hash of {self.name} raised {type(error).__name__}: {error}. It runs on traced "
                "values, not ints and bytes: use words, Bytes.of() and the hashes of powsmith.api"
            ) from error
        if not isinstance(result, Bytes) or len(result) != self.digest_size:
            raise PuzzleError(
                f"the hash of {self.name} must return Bytes of digest_size ({self.digest_size}): "
                "make them with Bytes.of(words, order), or set digest_size"
            )
        return (result + bytes(-len(result) % 4)).words(32, "little")

    def trace(
        self,
        kind: Kind | None = None,
        pad: Scratchpad | None = None,
        choices: Choices | None = None,
        share: int = 0,
    ) -> Kernel:
        """The verified graph of a kind of condition's tests, or with none, of the whole digest.

        With a `share`, the hash is sliced by bits.
        """
        from powsmith.compiler.passes import slicing
        from powsmith.compiler.verifier import verified

        choices = choices or Choices()
        with choosing(choices):
            words = self._digest(pad or Scratchpad())
        roots = [word.node for word in words]
        nodes = verified(roots)
        if kind is None:
            return Kernel(roots, digest=True)
        if self.nonces > 1 and not any(root.stage & LANE for root in roots):
            raise PuzzleError(f"the digest of {self.name} never changes: put attempt.nonce in the message")
        if slicing.can_slice(nodes):
            choices.offered.add(SLICING)
        digests = slicing.sliced(words, share) if share else [words]
        tests = [kind.trace(Bytes.of(d, "little")[: self.digest_size], given(CONDITION)) for d in digests]
        # A filter on a word that never changes would let everything through.
        filters = [hot if hot.node.stage & LANE else exact for hot, exact in tests]
        outputs = [reduce(or_, filters).node, *(exact.node for _, exact in tests)]
        verified(outputs, known=set(nodes))
        return Kernel(outputs, sliced=bool(share), offered=frozenset(choices.offered))

    def zero_bits(self, bits: int) -> int:
        """The target for digests that start with this many zero bits (with `higher_wins`, one bits)."""
        if not isinstance(bits, int) or not 0 <= bits <= 8 * self.digest_size:
            raise ValueError(f"{self.name} has from 0 to {8 * self.digest_size} zero bits, not {bits!a}")
        return self.score((1 << 8 * self.digest_size - bits) - 1)

    def score(self, value: int) -> int:
        """A digest's or target's value turned so that lower is better."""
        return (1 << 8 * self.digest_size) - 1 - value if self.higher_wins else value


class Solution(NamedTuple):
    row: int
    nonce: int
    digest: bytes
    value: int  # The digest as a number, in the puzzle's order.


class Job:
    """`data`, `table` (the rows' data, end to end) and the target go to devices.

    The target is a `Condition`, or a number that the digest must not exceed (with `higher_wins`, must reach).
    `check` stays on the host. `check(row, nonce)` gives the digest by independent means, such as `hashlib`.
    Without one, the engine uses the CPU back end. `pad_lines` is the scratchpad's size. A job too slow to
    test a device with names a small `self_test` job of the same puzzle, whose `known` nonce and digest anchor
    the CPU back end.
    """

    quick_check = False  # Whether `check` is known to take microseconds, so that no timeout waits for it.

    def __init__(
        self,
        puzzle: Puzzle,
        data: bytes,
        target: int | Condition,
        check: Callable[[int, int], bytes] | None = None,
        *,
        rows: int = 1,
        table: bytes = b"",
        pad_lines: int = 0,
        self_test: "Job | None" = None,
        known: tuple[int, bytes] | None = None,
        pad_rows: int = 0,  # Another name for `pad_lines`.
    ) -> None:
        pad_lines = pad_lines or pad_rows
        if isinstance(target, Condition):
            self.test: Criterion = target.fitted(puzzle.digest_size, puzzle.order)
        else:
            self.test = Bound(target, puzzle.digest_size, puzzle.order, puzzle.higher_wins)
        if not isinstance(pad_lines, int) or not 0 <= pad_lines < 1 << 32:
            raise PuzzleError(f"pad_lines must be a number below 2^32, not {pad_lines!a}")
        if not isinstance(rows, int):
            raise PuzzleError(f"a job's rows are a number, not {rows!a}: give a range of them to the search")
        if not isinstance(data, bytes | bytearray) or not isinstance(table, bytes | bytearray):
            raise PuzzleError("a job's data and table must be bytes: use str.encode() or int.to_bytes()")
        if len(data) < puzzle.data_size or len(table) != rows * puzzle.row_size or not 0 < rows <= 1 << 32:
            raise PuzzleError(
                f"a job of {puzzle.name} needs {puzzle.data_size} bytes of data, "
                f"and {puzzle.row_size} bytes of table for each of 1 to 2^32 rows"
            )
        if self_test and (self_test.puzzle is not puzzle or self_test.pad_lines > pad_lines):
            raise PuzzleError("a self_test needs the job's own puzzle, and no more pad_lines than the job")
        self.puzzle: Puzzle = puzzle
        self.pad_lines: int = pad_lines
        self.data, self.table = bytes(data), bytes(table)  # The caller may go on to change a bytearray.
        self.target, self.check, self.rows = target, check, rows
        self.self_test, self.known = self_test, known
        self.expected = 1 / self.test.probability if self.test.probability else math.inf  # Hashes for each.

    @property
    def pad_rows(self) -> int:
        return self.pad_lines

    def row_data(self, row: int, rows: int = 1) -> bytes:
        return self.table[row * self.puzzle.row_size : (row + rows) * self.puzzle.row_size]

    def interpret(
        self, roots: Sequence[Node], row: int = 0, nonce: int = 0, allowance: float = math.inf
    ) -> list[int]:
        """Nodes of the puzzle's graph by the interpreter: slow, and the definition of what they mean."""
        from powsmith.compiler.interpreter import interpret

        row_data, data = self.row_data(row), self.data + bytes(-len(self.data) % 4)
        inputs = {NONCE: nonce & 0xFFFFFFFF, NONCE_HIGH: nonce >> 32, ROW: row, PAD_LINES: self.pad_lines}
        inputs |= {DATA: 0, DATA_END: len(data) // 4, ROW_DATA: len(data) // 4}
        inputs[CONDITION] = len(data + row_data) // 4
        return interpret(roots, inputs, memoryview(data + row_data + self.test.data).cast("I"), allowance)

    def interpreted(self, row: int, nonce: int, allowance: float = math.inf) -> bytes:
        """The digest by the interpreter."""
        words = self.interpret(self.puzzle.trace().outputs, row, nonce, allowance)
        return b"".join(word.to_bytes(4, "little") for word in words)[: self.puzzle.digest_size]
