"""What a hash function means: by the interpreter if that is quick, and else by the CPU."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from powsmith.compiler.cost import CostModel
from powsmith.compiler.graph import Fault
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.targets import Form
from powsmith.engine.areas import Area
from powsmith.engine.lifetime import signals_strike_here
from powsmith.engine.pad_program import PadProgram
from powsmith.engine.programs import Program, Uncompilable, build
from powsmith.errors import DeviceError, PuzzleError
from powsmith.kernels.plan import Limits
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import Job

_ALLOWANCE = 200_000  # Operations in loops that the interpreter is given: a few tenths of a second.


def require_pad_lines(kernel: Kernel, job: Job) -> None:
    if kernel.sweeps and not (job.self_test or job).pad_lines:
        raise PuzzleError(f"{job.puzzle.name} uses a scratchpad: give its Job the size, as pad_lines")


def checked(job: Job, row: int, nonce: int) -> bytes:
    """By the job's own check, whose failure must not count against the device whose find it is."""
    assert job.check
    try:
        digest = job.check(row, nonce)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt | SystemExit) and signals_strike_here():
            raise
        raise PuzzleError(
            f"the host check of {job.puzzle.name} raised {type(error).__name__}: {error}. "
            "It is called as check(row, nonce), with plain ints"
        ) from error
    if not isinstance(digest, bytes) or len(digest) != job.puzzle.digest_size:
        raise PuzzleError(
            f"the host check of {job.puzzle.name} must return digest_size bytes, as .digest() does"
        )
    return digest


def _interpreted(job: Job, row: int, nonce: int) -> bytes | None:
    from powsmith.compiler.interpreter import TooLong

    try:
        return job.interpreted(row, nonce, _ALLOWANCE)
    except TooLong:
        return None


class Reference:
    """For the jobs of one puzzle and one size of scratchpad. Ctrl-C acts between a long hash's turns."""

    def __init__(self, pad_lines: int, memory: int | None) -> None:
        self._pad_lines, self._memory, self._lock = pad_lines, memory, threading.RLock()
        self._program: Program | None = None
        self._trusted = False
        self.closed = False  # A check that comes late is still served, and leaves no program behind.

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self.closed:
                self.close()

    def _load(self, job: Job) -> Program:
        from powsmith.devices.cpu.driver import SingleHash

        device = SingleHash()
        recipe = Recipe(job.puzzle, None, device.target)
        kernel = recipe.kernel(Form(team=device.models(0)[0].team))
        require_pad_lines(kernel, job)
        self._costs = CostModel(kernel.nodes)
        try:
            if kernel.sweeps:
                return PadProgram(device, recipe, self._pad_lines, Limits(self._memory))
            form = recipe.forms()[0]
            return Program(device, build(recipe, form), form)
        except Uncompilable as error:
            raise PuzzleError(f"{job.puzzle.name} cannot be compiled for the host: {error}") from error

    def _computed(self, job: Job, row: int, nonce: int) -> bytes:
        self._program = self._program or self._load(job)
        self._costs.of(job.interpret)  # It refuses a hash that would take too long.
        launch = self._program.launch([Area(row, 1, nonce, 1).slice(job, b"")])
        while (outcomes := launch.wait()) is None:
            pass
        if outcomes[0].fault:
            raise Fault(outcomes[0].fault).error()
        return launch.arrays.digest(job.puzzle.digest_size)

    def digest(self, job: Job, row: int, nonce: int) -> bytes:
        """By the CPU, once it has given an answer that is known, if there is any."""
        with self._lock, self._in_use():
            if not self._trusted:
                self._require_known_answer(job.self_test or job)
                self._trusted = True
            return self._computed(job, row, nonce)

    def _require_known_answer(self, job: Job) -> None:
        nonce, known = job.known or (0, None)
        computed = self._computed(job, 0, nonce)
        known = known or (checked(job, 0, 0) if job.check else _interpreted(job, 0, 0))
        if not known or known == computed:
            return
        name = job.puzzle.name
        if _interpreted(job, 0, nonce) not in (None, computed):
            raise DeviceError(f"the CPU computes a wrong {name} hash, so nothing can be checked")
        raise PuzzleError(
            f"the CPU computes {computed.hex()} for nonce {nonce} of {name}, which is not the answer "
            "that its job gives as known, or by its check"
        )

    def meaning(self, job: Job, row: int, nonce: int) -> bytes:
        """To settle a dispute. It raises if the hash has no one meaning."""
        from powsmith.compiler.interpreter import UNWRITTEN

        if digest := _interpreted(job, row, nonce):
            return digest
        with self._lock, self._in_use():
            digests = {self._computed(job, row, nonce)}
            assert self._program
            for pad in self._program.memory[1:]:
                pad.fill(0xA5)
                digests.add(self._computed(job, row, nonce))
        if len(digests) > 1:
            raise PuzzleError(UNWRITTEN)
        return digests.pop()

    def close(self) -> None:
        with self._lock:
            self.closed = True
            program, self._program = self._program, None
            if program:
                program.close()
