"""A launch's two arrays (see `compiler.layout`) as the host sees them: slices in, outcomes out."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from powsmith.compiler.layout import HEADER_WORDS, STATUS_WORDS, TASK_WORDS, Header, Status

Hit = tuple[int, int]  # A row and a nonce, unchecked.
HIT_CAPACITY = 4096  # Of one slice.
MAX_SLICES = 64  # Of one launch.
_FIRST_CAPACITY = 8  # One hit is enough, and the words of a digest need this many.
_HEADER, _TASK = struct.Struct(f"<{HEADER_WORDS}I"), struct.Struct(f"<{TASK_WORDS}I")


class Slice(NamedTuple):
    """A rectangle of rows and nonces, with all that a device learns of its job."""

    data: bytes
    row_data: bytes  # Of these rows only.
    condition: bytes
    pad_lines: int
    first: bool  # Whether the first hit ends the slice.
    row: int
    rows: int
    nonce: int
    nonces: int  # At most 2^31, and not across a multiple of 2^32.


class Outcome(NamedTuple):
    hits: list[Hit]
    complete: bool  # Every nonce was tried, and every hit is listed.
    hashes: int
    fault: int = 0  # A `graph.Fault`.


def stop_offset(index: int) -> int:
    """The byte of `results` that ends a slice when it is set to 1."""
    return 4 * (STATUS_WORDS * index + Status.STOP)


def set_header(tasks: bytearray, field: Header, value: int) -> None:
    struct.pack_into("<I", tasks, 4 * field, value)


class LaunchArrays:
    """A device copies `tasks` and `results` in, runs the kernel, and copies `results` back."""

    __slots__ = ("_places", "results", "slices", "tasks")

    def __init__(self, slices: Sequence[Slice], pad_lines: int = 0) -> None:
        """`pad_lines` is how many lines each lane holds."""
        self.slices = slices
        heads = [_HEADER.pack(len(slices), 1, 0, pad_lines, 1)]
        self._places: list[tuple[int, int]] = []
        parts: list[bytes] = []
        conditions: dict[bytes, int] = {}  # Where each starts. Slices share one, as it may take megabytes.
        end, hits = HEADER_WORDS + TASK_WORDS * len(slices), STATUS_WORDS * len(slices)
        for piece in slices:
            if piece.condition not in conditions:
                conditions[piece.condition] = end
                parts.append(piece.condition)
                end += len(piece.condition) // 4
            condition, data = conditions[piece.condition], end
            parts += piece.data, bytes(-len(piece.data) % 4), piece.row_data
            row_data = data + (len(piece.data) + 3) // 4
            capacity = _FIRST_CAPACITY if piece.first else HIT_CAPACITY
            task = _TASK.pack(
                *(piece.first, condition, piece.nonce & 0xFFFFFFFF, piece.nonce >> 32, piece.nonces),
                *(piece.row, piece.rows, data, row_data),
                *(len(piece.row_data) // (4 * piece.rows), hits, capacity),
            )
            heads.append(task)
            self._places.append((hits, capacity))
            end, hits = row_data + len(piece.row_data) // 4, hits + 2 * capacity
        self.tasks = bytearray().join(heads + parts)
        self.results = bytearray(4 * hits)

    def allow(self, steps: int, fresh: bool) -> None:
        """Prepare a memory-hard batch's next launch."""
        set_header(self.tasks, Header.FRESH, fresh)
        set_header(self.tasks, Header.STEPS, steps)
        self.results[4 * Status.PAUSED] = 0

    @property
    def paused(self) -> bool:
        ended = self.results[4 * Status.STOP] or self.results[4 * Status.FAULT]
        return bool(self.results[4 * Status.PAUSED]) and not ended

    def digest(self, size: int) -> bytes:
        """What a kernel that was built for the digest wrote."""
        return bytes(self.results[4 * STATUS_WORDS :][:size])

    def outcomes(self) -> list[Outcome]:
        words, outcomes = memoryview(self.results).cast("I"), []
        for index, (piece, (start, capacity)) in enumerate(zip(self.slices, self._places, strict=True)):
            stopped, found, _, _, fault = words[STATUS_WORDS * index : STATUS_WORDS * index + 5]
            pairs = words[start : start + 2 * min(found, capacity)].tolist()
            hits = [
                (piece.row + row, piece.nonce + at) for row, at in zip(pairs[::2], pairs[1::2], strict=True)
            ]
            # Lanes go through a slice in order, so a hit that ended it tells how far they had come.
            reached = min(max(pairs[1::2], default=-1) + 1, piece.nonces) if stopped else piece.nonces
            outcomes.append(Outcome(hits, not stopped and found <= capacity, reached * piece.rows, fault))
        return outcomes
