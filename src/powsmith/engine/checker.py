"""The host's word on what devices find: rehashing, the self-test, and whose fault a mismatch is."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from powsmith.devices import Limits, Outcome, Program, Slice
from powsmith.engine.search import Area, Key, Search, slice_of
from powsmith.errors import DeviceError, PuzzleError
from powsmith.puzzles import Job, Solution


def _interpreted(job: Job, row: int, nonce: int) -> bytes:
    piece = slice_of(job, Area(row, 1, nonce, 1, True), 0)
    return job.puzzle.interpret(piece.data, piece.row_data, row, nonce)


def _small(job: Job) -> Job:
    """What a kernel that has just been built is first run on."""
    small = job.rehearsal or job
    if job.puzzle.needs_pad and small.pad_rows < 1:
        raise PuzzleError(f"{job.puzzle.name} uses a scratchpad: give its Job the size, as pad_rows")
    return small


class Checker:
    def __init__(self, limits: Callable[[], Limits]) -> None:
        self._limits = limits
        self._references: dict[Key, Callable[[Slice], bytes]] = {}
        self._building = threading.Lock()
        self._queues: dict[bool, queue.SimpleQueue[Callable[[], None] | None]] = {}

    def later(self, search: Search[Any], check: Callable[[], None]) -> None:
        """Run it off the device's thread. Memory-hard checks take seconds, so they have a queue apart."""
        if search.check_on:
            with suppress(RuntimeError):  # Its loop has closed.
                search.check_on(check)
                return
        fresh: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        checks = self._queues.setdefault(bool(search.job.pad_rows), fresh)
        checks.put(check)
        if checks is fresh:
            threading.Thread(target=_work_through, args=(checks,), name="powsmith check", daemon=True).start()

    def close(self) -> None:
        for checks in list(self._queues.values()):
            checks.put(None)
        self._references.clear()

    def digest(self, job: Job, row: int, nonce: int) -> bytes:
        if job.check:
            try:
                digest = job.check(row, nonce)
            except Exception as error:  # It must not count against the device whose find is checked.
                raise PuzzleError(
                    f"the host check of {job.puzzle.name} raised {type(error).__name__}: {error}. "
                    "It is called as check(row, nonce), with plain ints"
                ) from error
            if not isinstance(digest, bytes) or len(digest) != job.puzzle.digest_size:
                raise PuzzleError(
                    f"the host check of {job.puzzle.name} must return digest_size bytes, as .digest() does"
                )
            return digest
        return self._reference(job)(slice_of(job, Area(row, 1, nonce, 1, True), 0))

    def _reference(self, job: Job) -> Callable[[Slice], bytes]:
        """The CPU back end, once it has given a known answer."""
        from powsmith.devices.cpu.device import SingleHash

        key = (job.puzzle, job.pad_rows)
        with self._building:
            if key not in self._references:
                reference, small = SingleHash(*key, self._limits()), _small(job)
                nonce, digest = small.known or (
                    0,
                    small.check(0, 0) if small.check else _interpreted(small, 0, 0),
                )
                if reference(slice_of(small, Area(0, 1, nonce, 1, True), 0)) != digest:
                    raise DeviceError(
                        f"the CPU computes a wrong {job.puzzle.name} hash, so nothing can be checked"
                    )
                self._references[key] = reference
            return self._references[key]

    def solutions(self, search: Search[Any], piece: Slice, outcome: Outcome) -> list[Solution]:
        """The hits that meet the whole target, or the first if that is enough. A wrong hit raises."""
        job, puzzle, found = search.job, search.job.puzzle, []
        if len(set(outcome.hits)) < len(outcome.hits):
            raise DeviceError("it reported one nonce twice")
        for row, nonce in outcome.hits:
            if search.done():  # One check may take seconds, and other searches wait behind it.
                break
            if not (0 <= row - piece.row < piece.rows and 0 <= nonce - piece.nonce < piece.nonces):
                raise DeviceError(f"it reported nonce {nonce}, which is outside its slice")
            digest = self.digest(job, row, nonce)
            value = int.from_bytes(digest, puzzle.order)
            if puzzle.score(value) <= puzzle.score(search.target):
                found.append(Solution(row, nonce, digest, value))
                if search.first:
                    break
            elif puzzle.deciding_word(value) > piece.bound:
                raise self._blame(
                    job, row, nonce, f"it reported nonce {nonce}, whose {puzzle.name} hash is wrong"
                )
        return found

    def _blame(self, job: Job, row: int, nonce: int, complaint: str) -> Exception:
        """The interpreter says what a kernel means, so it can tell a wrong puzzle from a wrong device."""
        if (
            job.check
            and not job.rehearsal
            and (meant := _interpreted(job, row, nonce)) != job.check(row, nonce)
        ):
            return PuzzleError(
                f"the host check of {job.puzzle.name} disagrees with its hash function at nonce {nonce}: "
                f"{job.check(row, nonce).hex()} against {meant.hex()}. "
                "Make them hash the same bytes in one order"
            )
        return DeviceError(complaint)

    def prove(self, program: Program, job: Job) -> None:
        """The device must find exactly the better half of some nonces that the host has hashed."""
        job = _small(job)
        puzzle = job.puzzle
        area = Area(0, min(job.rows, program.max_rows, 3), 0, min(puzzle.nonces, 67), False)
        attempts = [(row, nonce) for row in range(area.rows) for nonce in range(area.nonces)]
        words = {
            a: puzzle.deciding_word(int.from_bytes(self.digest(job, *a), puzzle.order)) for a in attempts
        }
        bound = sorted(words.values())[len(words) // 2]
        launch = program.launch([slice_of(job, area, bound)])
        while (outcomes := launch.wait()) is None:
            pass
        hits = outcomes[0].hits
        if sorted(hits) != [a for a in attempts if words[a] <= bound]:
            disputed = next((a for a in attempts if (a in hits) != (words[a] <= bound)), attempts[0])
            raise self._blame(job, *disputed, f"it failed the {puzzle.name} self-test")


def _work_through(checks: "queue.SimpleQueue[Callable[[], None] | None]") -> None:
    while check := checks.get():
        check()
