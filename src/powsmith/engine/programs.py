"""An artifact on a device, ready for slices."""

from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

from powsmith.compiler.cost import Cost
from powsmith.compiler.targets import Form
from powsmith.devices import Device, Run
from powsmith.errors import PowsmithError, PuzzleError
from powsmith.kernels.artifact import Artifact
from powsmith.kernels.launch import MAX_SLICES, LaunchArrays, Outcome, Slice, stop_offset
from powsmith.kernels.recipe import Recipe

MOST_NONCES = 1 << 31
SPARE_ITERATIONS = 16  # For the loops around one hash, where a driver limits them.


class Uncompilable(PowsmithError):
    """The compiler failed at this puzzle for this device. Another device may still run it."""


class Capacity(NamedTuple):
    """What one slice may hold."""

    lanes: int  # Slices whose nonces are a multiple of this waste nothing.
    rows: int
    nonces: int
    cores: int = 1  # Lanes that compute at the same instant.


def build(recipe: Recipe, form: Form) -> Artifact:
    try:
        return recipe.build(form)
    except PuzzleError:
        raise
    except Exception as error:
        raise Uncompilable(f"{type(error).__name__}: {error}") from error


class Launch:
    def __init__(self, arrays: LaunchArrays, run: Run | None) -> None:
        self.arrays, self._run = arrays, run

    def wait(self) -> list[Outcome] | None:
        """Sleep until each slice has an outcome. None: a memory-hard batch paused, until the next wait."""
        assert self._run
        self._run.wait()
        return self.arrays.outcomes()

    def stop(self, index: int) -> None:
        """End one slice early, if the device can. Any thread may call this, at any time."""
        if self._run and self._run.stop:
            self._run.stop(stop_offset(index))


class Program:
    """Each of its threads strides through the slices."""

    memory: Sequence[Any] = ()
    released = False  # Then it must not be launched again.

    def __init__(self, device: Device, artifact: Artifact, form: Form) -> None:
        self.device, self.form = device, form
        self._workgroup, self._each, self._max_rows = artifact.threads, artifact.each, artifact.max_rows
        self.module = device.load(artifact, self.memory)
        self.threads = self.module.threads

    def capacity(self, cost: Cost) -> Capacity:
        lanes, cores = self.threads * self._each, self.module.cores
        if not self.device.iterations:
            return Capacity(lanes, self._max_rows, MOST_NONCES, cores)
        # For each thread and slice. The loops around the hash count too: as four hashes for a slice, and two
        # for each nonce.
        hashes = self.device.iterations // (MAX_SLICES * cost.iterations) - 4
        rows = max(1, min(self._max_rows, hashes // 2))
        return Capacity(lanes, rows, lanes * max(1, hashes // (rows + 2)), cores)

    def _threads_for(self, slices: Sequence[Slice]) -> int:
        workgroups = ceil(max(piece.nonces for piece in slices) / (self._each * self._workgroup))
        return min(self.threads, workgroups * self._workgroup)

    def launch(self, slices: Sequence[Slice]) -> Launch:
        """Start after the launches already made, without waiting."""
        arrays = LaunchArrays(slices)
        return Launch(arrays, self.module.start(arrays.tasks, arrays.results, self._threads_for(slices)))

    def run_here(self, piece: Slice, operations: float = 0) -> Outcome | None:
        """From the calling thread, if the device can: see `Module.run_here`."""
        arrays = LaunchArrays([piece])
        ran = self.module.run_here(arrays.tasks, arrays.results, self._threads_for([piece]), operations)
        return arrays.outcomes()[0] if ran else None

    def release(self) -> None:
        """Give back the scratchpad, which takes no compiler."""
        if not self.released:
            self.released = True
            for buffer in self.memory:
                self.device.release(buffer)

    def close(self) -> None:
        self.release()
        self.module.close()
