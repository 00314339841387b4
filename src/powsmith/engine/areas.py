"""Rectangles of rows and nonces, and how slices are cut from them."""

import os
from typing import NamedTuple

from powsmith.engine.programs import Capacity
from powsmith.kernels.launch import Slice
from powsmith.puzzles import Job


class Area(NamedTuple):
    row: int
    rows: int
    nonce: int
    nonces: int

    @property
    def size(self) -> int:
        return self.rows * self.nonces

    @classmethod
    def of(cls, job: Job, rows: range | None, nonces: range | None) -> "Area":
        """What a caller asks for. By default, all that the job has."""
        if not isinstance(job, Job):
            raise ValueError(f"a search takes a Job(puzzle, data, target), not a {type(job).__name__}")
        return cls(*_span("rows", rows, job.rows), *_span("nonces", nonces, job.puzzle.nonces))

    def split_rows(self, rows: int) -> tuple["Area", "Area"]:
        rows = min(rows, self.rows)
        rest = Area(self.row + rows, self.rows - rows, self.nonce, self.nonces)
        return Area(self.row, rows, self.nonce, self.nonces), rest

    def split_nonces(self, nonces: int) -> tuple["Area", "Area"]:
        nonces = min(nonces, self.nonces)
        rest = Area(self.row, self.rows, self.nonce + nonces, self.nonces - nonces)
        return Area(self.row, self.rows, self.nonce, nonces), rest

    def before(self, row: int, nonce: int) -> list["Area"]:
        """Its parts that come before this attempt: the earlier rows, and the start of the attempt's own."""
        earlier_rows, rest = self.split_rows(max(0, row - self.row))
        own_row, _ = rest.split_rows(1 if rest.row == row else 0)
        earlier_nonces, _ = own_row.split_nonces(max(0, nonce - self.nonce))
        return [part for part in (earlier_rows, earlier_nonces) if part.size]

    def random_offset(self) -> int:
        """Of a nonce, so that two processes with one job do not try the same ones."""
        return int.from_bytes(os.urandom(9)) % (self.nonces or 1)

    def slice(self, job: Job, condition: bytes, first: bool = False) -> Slice:
        return Slice(job.data, job.row_data(self.row, self.rows), condition, job.pad_lines, first, *self)


def before_carry(nonce: int) -> int:
    """The most nonces in a slice that starts here: none crosses a multiple of 2^32."""
    return (1 << 32) - nonce % (1 << 32)


def _span(name: str, chosen: range | None, count: int) -> tuple[int, int]:
    if chosen is None:
        return 0, count
    if not isinstance(chosen, range):
        raise ValueError(f"the {name} must be a range, such as range(1000), not a {type(chosen).__name__}")
    if not 0 <= chosen.start <= chosen.stop <= count or chosen.step != 1:
        raise ValueError(
            f"the {name} must be consecutive and within 0 to {count - 1}, "
            f"not {chosen.start} to {chosen.stop - 1}"
        )
    return chosen.start, chosen.stop - chosen.start


def cut(area: Area, capacity: Capacity, hashes: float, useful: float, least: int) -> tuple[Area, list[Area]]:
    """A slice from the area's start, and the rest in the order of searching. Together they are the area.

    So many `hashes` fill the launch. More than the `useful` ones are sure to solve, or to fill the hit
    buffer. Neither is a reason to take fewer nonces than the `least`.
    """
    band, later_rows = area.split_rows(max(1, int(min(capacity.rows, useful))))
    filling = max(1, round(hashes / band.rows / capacity.lanes)) * capacity.lanes
    nonces = min(filling, max(least, useful / band.rows), capacity.nonces, before_carry(area.nonce))
    block, later_nonces = band.split_nonces(int(nonces))
    # Even one nonce for each lane may take too long. Then fewer rows are taken, and at last fewer lanes.
    fitting_rows = max(1, round(hashes / block.nonces))
    strip, put_off = block.split_rows(fitting_rows if 2 * fitting_rows <= block.rows else block.rows)
    too_slow = strip.size > 8 * hashes
    taken, idle = strip.split_nonces(max(least, int(hashes)) if too_slow else strip.nonces)
    return taken, [part for part in (idle, put_off, later_nonces, later_rows) if part.size]
