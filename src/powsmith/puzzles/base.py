"""A puzzle is compiled once; a job gives it data and a target."""

from collections.abc import Callable
from typing import NamedTuple

from powsmith.compiler import native
from powsmith.compiler.graph import STEP
from powsmith.compiler.kernel import DATA, NONCE, NONCE_HIGH, ROW, ROW_DATA, Kernel, fetch_bytes, given
from powsmith.compiler.message import Bytes, Order
from powsmith.compiler.scratchpad import Scratchpad
from powsmith.compiler.words import Word, join
from powsmith.errors import PuzzleError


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

    def data_at(self, word: Word, size: int) -> Bytes:
        """`size` bytes from byte `4 * word` of the job's data, which may go on past `data`."""
        return fetch_bytes(given(DATA) + word, size)


class Puzzle:
    """A digest solves if, read as a number in `order`, it is at most the target (or at least: `higher_wins`).

    A puzzle holds nothing of any job, and it is all that a device needs to build a kernel.
    """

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
        if digest_size < 4 or row_size % 4 or not 0 < nonces <= 1 << 64:
            raise PuzzleError(
                "a puzzle needs a digest of 4 bytes or more, rows of whole words, 1 to 2^64 nonces"
            )
        self.name, self.hash, self.nonces = name, hash, nonces
        self.order: Order = order
        self.data_size, self.digest_size, self.row_size = data_size, digest_size, row_size
        self.higher_wins = higher_wins

    def __repr__(self) -> str:
        return f"<Puzzle {self.name}>"

    def trace(
        self,
        gap: int = 1,
        patient: bool = False,
        digest: bool = False,
        features: frozenset[str] = frozenset(),
    ) -> Kernel:
        """The graph of the deciding word (the top 32 bits of `score`), or of the whole digest."""
        with native.using(features):
            result = self.hash(Attempt(self, Scratchpad(gap, patient)))
        if not isinstance(result, Bytes) or len(result) != self.digest_size:
            raise PuzzleError(
                f"the hash of {self.name} must return Bytes of digest_size ({self.digest_size}): "
                "make them with Bytes.of(words, order), or set digest_size"
            )
        if digest:
            return Kernel(
                [word.node for word in (result + bytes(-len(result) % 4)).words(32, "little")], True
            )
        [word] = (result[:4] if self.order == "big" else result[-4:]).words(32, self.order)
        kernel = Kernel([(~word if self.higher_wins else word).node])
        if word.node.stage & STEP and kernel.sweeps:
            raise PuzzleError("a hash with a scratchpad cannot use rows: put the row's data in the job")
        return kernel

    def interpret(self, data: bytes, row_data: bytes, row: int, nonce: int) -> bytes:
        """The digest by the interpreter: slow, and the definition of what the hash function means."""
        from powsmith.compiler.interpreter import interpret

        memory = row_data + data + bytes(-len(data) % 4)
        inputs = {
            NONCE: nonce & 0xFFFFFFFF,
            NONCE_HIGH: nonce >> 32,
            ROW: row,
            ROW_DATA: 0,
            DATA: len(row_data) // 4,
        }
        words = interpret(self.trace(digest=True).outputs, inputs, memoryview(memory).cast("I"))
        return b"".join(word.to_bytes(4, "little") for word in words)[: self.digest_size]

    def score(self, value: int) -> int:
        """A digest's or target's value turned so that lower is better."""
        return (1 << 8 * self.digest_size) - 1 - value if self.higher_wins else value

    def deciding_word(self, value: int) -> int:
        return self.score(value) >> 8 * self.digest_size - 32


class Solution(NamedTuple):
    row: int
    nonce: int
    digest: bytes
    value: int  # The digest as the number that is compared with the target.


class Job:
    """`data` and `table` (the rows' data, end to end) go to devices. `check` stays on the host.

    `check(row, nonce)` gives the digest by independent means, such as `hashlib`. Without one, the engine
    uses the CPU back end. `pad_rows` is the scratchpad's size. A job too slow for a device's self-test
    names a small `rehearsal` of the same puzzle, whose `known` nonce and digest anchor the CPU back end.
    """

    def __init__(
        self,
        puzzle: Puzzle,
        data: bytes,
        target: int,
        check: Callable[[int, int], bytes] | None = None,
        *,
        rows: int = 1,
        table: bytes = b"",
        pad_rows: int = 0,
        rehearsal: "Job | None" = None,
        known: tuple[int, bytes] | None = None,
    ) -> None:
        values = 1 << 8 * puzzle.digest_size
        if not 0 <= target < values:
            raise ValueError(f"the target must be a number of {8 * puzzle.digest_size} bits")
        if len(data) < puzzle.data_size or len(table) != rows * puzzle.row_size or not 0 < rows <= 1 << 32:
            raise PuzzleError(
                f"a job of {puzzle.name} needs {puzzle.data_size} bytes of data, "
                f"and {puzzle.row_size} bytes of table for each of 1 to 2^32 rows"
            )
        self.puzzle, self.data, self.target, self.check = puzzle, data, target, check
        self.rows, self.table, self.pad_rows = rows, table, pad_rows
        self.rehearsal, self.known = rehearsal, known
        self.expected = values / (puzzle.score(target) + 1)  # The mean number of hashes for each solution.
