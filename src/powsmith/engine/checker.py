"""The host's word on what devices find: rehashing, the self-test, and whose fault a mismatch is."""

import threading
import time
from collections.abc import Callable, Sequence

from powsmith.compiler.cost import Cost
from powsmith.compiler.graph import Fault
from powsmith.engine.areas import Area
from powsmith.engine.lifetime import in_background
from powsmith.engine.programs import Program
from powsmith.engine.reference import Reference, checked
from powsmith.engine.search import SelfTest
from powsmith.errors import DeviceError, PuzzleError
from powsmith.kernels.launch import Hit, Outcome
from powsmith.puzzles import Job, Puzzle, Solution
from powsmith.puzzles.criteria import Criterion

_REFERENCES = 16  # That are kept.
_TEST_ROWS, _TEST_NONCES = 3, 67  # Of a self-test. They fit no vector.
_TEST_SECONDS = 0.5  # After which the host hashes no more nonces for one, once it has a few.


class Checker:
    def __init__(self, memory: int | None) -> None:
        self._memory, self._lock = memory, threading.Lock()
        self._closed = False
        self._references: dict[tuple[Puzzle, int], Reference] = {}  # The least recently used first.

    def _reference(self, job: Job) -> Reference:
        key = job.puzzle, job.pad_lines
        with self._lock:
            known = key in self._references
            reference = self._references.pop(key) if known else Reference(job.pad_lines, self._memory)
            self._references[key] = reference
            reference.closed = self._closed
            if len(self._references) > _REFERENCES:  # It may be in the middle of a long hash.
                in_background(self._references.pop(next(iter(self._references))).close, "check")
        return reference

    def close(self) -> None:
        with self._lock:
            self._closed = True
            references, self._references = self._references, {}
        for reference in references.values():
            reference.close()

    def digest(self, job: Job, row: int, nonce: int) -> bytes:
        return checked(job, row, nonce) if job.check else self._reference(job).digest(job, row, nonce)

    def solutions(
        self,
        job: Job,
        area: Area,
        test: Criterion,
        hits: Sequence[Hit],
        first: bool,
        ended: Callable[[], bool],
    ) -> list[Solution]:
        """The hits, or only the `first`, hashed again until the search has `ended`. A wrong hit raises.

        A scan may have millions, so all that they share is looked up once.
        """
        if len(set(hits)) < len(hits):
            raise DeviceError("it reported one nonce twice")
        digest_of = checked if job.check else self.digest  # A call less for each hit.
        first_row, rows, first_nonce, nonces = area
        holds, order, found = test.holds, job.puzzle.order, []
        for row, nonce in hits[:1] if first else hits:
            if ended():  # One check may take seconds.
                break
            if not (0 <= row - first_row < rows and 0 <= nonce - first_nonce < nonces):
                raise DeviceError(f"it reported nonce {nonce}, which is outside its slice")
            digest = digest_of(job, row, nonce)
            if not holds(digest):
                complaint = f"it reported nonce {nonce}, whose {job.puzzle.name} hash is wrong"
                raise self._blame(job, row, nonce, complaint)
            found.append(Solution._make((row, nonce, digest, int.from_bytes(digest, order))))
        return found

    def _blame(self, job: Job, row: int, nonce: int, complaint: str) -> Exception:
        """What the hash function means tells a wrong puzzle from a wrong device."""
        meant = self._reference(job).meaning(job, row, nonce)
        if job.check and meant != (said := checked(job, row, nonce)):
            return PuzzleError(
                f"the host check of {job.puzzle.name} disagrees with its hash function at nonce {nonce}: "
                f"{said.hex()} against {meant.hex()}. Make them hash the same bytes in one order"
            )
        return DeviceError(complaint)

    def prove(self, program: Program, job: Job, cost: Cost, run: Callable[[SelfTest], Outcome]) -> None:
        """The program must find exactly the solutions among some attempts that the host has hashed."""
        small, capacity = job.self_test or job, program.capacity(cost)
        rows = min(small.rows, capacity.rows, _TEST_ROWS)
        digests: dict[tuple[int, int], bytes] = {}
        deadline = time.monotonic() + _TEST_SECONDS
        for nonce in range(min(job.puzzle.nonces, capacity.nonces, _TEST_NONCES)):
            if len(digests) >= 6 and time.monotonic() > deadline:
                break
            digests |= {(row, nonce): self.digest(small, row, nonce) for row in range(rows)}
        test = job.test.loosened(list(digests.values()))
        outcome = run(SelfTest(small, Area(0, rows, 0, len(digests) // rows), test, program, cost))
        if outcome.fault:
            raise Fault(outcome.fault).error()
        solving = {attempt for attempt, digest in digests.items() if test.holds(digest)}
        if sorted(outcome.hits) != sorted(solving):
            disputed = min(solving.symmetric_difference(outcome.hits) & digests.keys(), default=(0, 0))
            raise self._blame(small, *disputed, f"it failed the {job.puzzle.name} self-test")
