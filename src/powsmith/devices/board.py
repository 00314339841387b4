"""The host's side of a launch's two arrays (see `compiler.layout`): slices in, outcomes out."""

import struct
from collections.abc import Sequence

from powsmith.compiler.layout import HEADER_WORDS, STATUS_WORDS, TASK_WORDS, Header, Status
from powsmith.devices.base import HIT_CAPACITY, Outcome, Slice

_FIRST_CAPACITY = 64  # Enough that all being false candidates is unlikely, and for the words of a digest.
_HEADER, _TASK = struct.Struct(f"<{HEADER_WORDS}I"), struct.Struct(f"<{TASK_WORDS}I")


class Board:
    """A device copies `tasks` and `results` in, runs the kernel, and copies `results` back."""

    __slots__ = ("_places", "results", "slices", "tasks")

    def __init__(self, slices: Sequence[Slice], gap: int = 1, groups: int = 1) -> None:
        self.slices = slices
        self.tasks = bytearray(_HEADER.pack(len(slices), 1, 0, -(-slices[0].pad_rows // gap), groups))
        self._places: list[tuple[int, int]] = []
        data, data_start = b"", HEADER_WORDS + TASK_WORDS * len(slices)
        end = STATUS_WORDS * len(slices)
        for piece in slices:
            job_start = data_start + len(data) // 4
            data += piece.data + bytes(-len(piece.data) % 4)
            capacity = _FIRST_CAPACITY if piece.first else HIT_CAPACITY
            self.tasks += _TASK.pack(
                *(piece.first, piece.bound, piece.nonce & 0xFFFFFFFF, piece.nonce >> 32, piece.nonces),
                *(piece.row, piece.rows, job_start, data_start + len(data) // 4),
                *(len(piece.row_data) // (4 * piece.rows), end, capacity),
            )
            data += piece.row_data
            self._places.append((end, capacity))
            end += 2 * capacity
        self.tasks += data
        self.results = bytearray(4 * end)

    @staticmethod
    def stop_offset(index: int) -> int:
        """The byte of `results` that ends a slice when it is set to 1."""
        return 4 * (STATUS_WORDS * index + Status.STOP)

    def allow(self, steps: int, fresh: bool) -> None:
        """Prepare a memory-hard batch's next launch."""
        struct.pack_into("<I", self.tasks, 4 * Header.FRESH, fresh)
        struct.pack_into("<I", self.tasks, 4 * Header.STEPS, steps)
        self.results[4 * Status.PAUSED] = 0

    @property
    def paused(self) -> bool:
        return bool(self.results[4 * Status.PAUSED]) and not self.results[self.stop_offset(0)]

    def digest(self, size: int) -> bytes:
        """What a kernel traced with `digest` wrote."""
        return bytes(self.results[4 * STATUS_WORDS :][:size])

    def outcomes(self) -> list[Outcome]:
        words, outcomes = memoryview(self.results).cast("I"), []
        for index, (piece, (start, capacity)) in enumerate(zip(self.slices, self._places, strict=True)):
            stopped, found = words[STATUS_WORDS * index : STATUS_WORDS * index + 2]
            pairs = words[start : start + 2 * min(found, capacity)].tolist()
            hits = [
                (piece.row + row, piece.nonce + at) for row, at in zip(pairs[::2], pairs[1::2], strict=True)
            ]
            # Lanes go through a slice in order, so a hit that ended it tells how far they had come.
            reached = min(max(pairs[1::2], default=-1) + 1, piece.nonces) if stopped else piece.nonces
            outcomes.append(Outcome(hits, not stopped and found <= capacity, reached * piece.rows))
        return outcomes
