"""A puzzle is compiled once; a job gives it data and a target."""

from collections.abc import Callable
from typing import NamedTuple

from powsmith.compiler import native
from powsmith.compiler.graph import LANE, STEP
from powsmith.compiler.kernel import (
    DATA,
    DATA_END,
    NONCE,
    NONCE_HIGH,
    ROW,
    ROW_DATA,
    Kernel,
    fetch_bytes,
    given,
)
from powsmith.compiler.message import Bytes, Order, is_little
from powsmith.compiler.scratchpad import Scratchpad
from powsmith.compiler.words import Word, join, select, u32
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

    def data_at(self, word: Word | int, size: int) -> Bytes:
        """`size` bytes from byte `4 * word` of the job's data, which may go on past `data`."""
        word, length = u32(word), given(DATA_END) - given(DATA)
        # A stray index must give a wrong hash, which the host can explain, and not a crash.
        inside = (word < length) & (length - word >= -(-size // 4))
        return fetch_bytes(given(DATA) + select(inside, word, 0), size)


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
        if not 4 <= digest_size <= 64 or row_size % 4 or not 0 < nonces <= 1 << 64:
            raise PuzzleError(
                "a puzzle needs a digest of 4 to 64 bytes, rows of whole words, 1 to 2^64 nonces"
            )
        is_little(order)
        self.name, self.hash, self.nonces = name, hash, nonces
        self.order: Order = order
        self.data_size, self.digest_size, self.row_size = data_size, digest_size, row_size
        self.higher_wins = higher_wins
        self.needs_pad = False  # Known once it has been traced.

    def __repr__(self) -> str:
        return f"<Puzzle {self.name}>"

    def trace(
        self,
        gap: int = 1,
        team: int = 1,
        digest: bool = False,
        features: frozenset[str] = frozenset(),
    ) -> Kernel:
        """The graph of the deciding word (the top 32 bits of `score`), or of the whole digest."""
        with native.using(features):
            try:
                result = self.hash(Attempt(self, pad := Scratchpad(gap, team)))
            except PuzzleError:
                raise
            except Exception as error:  # It must not count against the device that asked for the kernel.
                raise PuzzleError(
                    f"the hash of {self.name} raised {type(error).__name__}: {error}. It runs on traced "
                    "values, not ints and bytes: use words, Bytes.of() and the hashes of powsmith.api"
                ) from error
        self.needs_pad = bool(pad.row_words)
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
        if self.nonces > 1 and not word.node.stage & LANE:
            raise PuzzleError(
                f"the top 32 bits of {self.name} never change: put attempt.nonce in the message"
            )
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
            DATA_END: 0xFFFFFFFF,
        }
        try:
            words = interpret(self.trace(digest=True).outputs, inputs, memoryview(memory).cast("I"))
        except IndexError:
            raise PuzzleError(
                f"the hash of {self.name} reads past the job's {len(data)} bytes of data: "
                "data_at() counts in words of 4 bytes, so check its index and the loop's count"
            ) from None
        return b"".join(word.to_bytes(4, "little") for word in words)[: self.digest_size]

    def zero_bits(self, bits: int) -> int:
        """The target for digests that start with this many zero bits (with `higher_wins`, one bits)."""
        if not isinstance(bits, int) or not 0 <= bits <= 8 * self.digest_size:
            raise ValueError(f"{self.name} has from 0 to {8 * self.digest_size} zero bits, not {bits!a}")
        return self.score((1 << 8 * self.digest_size - bits) - 1)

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
        if not isinstance(target, int) or not 0 <= target < values:
            raise ValueError(f"the target must be a number of {8 * puzzle.digest_size} bits")
        if not isinstance(data, bytes | bytearray) or not isinstance(table, bytes | bytearray):
            raise PuzzleError("a job's data and table must be bytes: use str.encode() or int.to_bytes()")
        if len(data) < puzzle.data_size or len(table) != rows * puzzle.row_size or not 0 < rows <= 1 << 32:
            raise PuzzleError(
                f"a job of {puzzle.name} needs {puzzle.data_size} bytes of data, "
                f"and {puzzle.row_size} bytes of table for each of 1 to 2^32 rows"
            )
        if rehearsal and (rehearsal.puzzle is not puzzle or rehearsal.pad_rows > pad_rows):
            raise PuzzleError("a rehearsal needs the job's own puzzle, and no more pad_rows than the job")
        self.puzzle: Puzzle = puzzle
        self.pad_rows: int = pad_rows
        self.data, self.target, self.check, self.rows, self.table = data, target, check, rows, table
        self.rehearsal, self.known = rehearsal, known
        self.expected = values / (puzzle.score(target) + 1)  # The mean number of hashes for each solution.
