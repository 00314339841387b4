"""An artifact on a device, ready for slices: a plain program, or one with a scratchpad."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from powsmith.compiler.cost import Cost
from powsmith.compiler.targets import Form
from powsmith.devices import Device, Run
from powsmith.errors import PowsmithError, PuzzleError
from powsmith.kernels.artifact import Artifact
from powsmith.kernels.launch import MAX_SLICES, LaunchArrays, Outcome, Slice, stop_offset
from powsmith.kernels.plan import Demand, Limits, choose
from powsmith.kernels.recipe import Recipe

_MOST_NONCES = 1 << 31


class Uncompilable(PowsmithError):
    """The compiler failed at this puzzle for this device. Another device may still run it."""


class Capacity(NamedTuple):
    """What one slice may hold."""

    lanes: int  # Slices whose nonces are a multiple of this waste nothing.
    rows: int
    nonces: int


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
        lanes = self.threads * self._each
        if not self.device.iterations:
            return Capacity(lanes, self._max_rows, _MOST_NONCES)
        hashes = self.device.iterations // (MAX_SLICES * cost.iterations) - 4  # For each thread and slice.
        rows = max(1, min(self._max_rows, hashes // 2))
        return Capacity(lanes, rows, lanes * max(1, hashes // (rows + 2)))

    def _threads_for(self, slices: Sequence[Slice]) -> int:
        needed = -(-max(piece.nonces for piece in slices) // self._each)
        return min(self.threads, -(-needed // self._workgroup) * self._workgroup)

    def launch(self, slices: Sequence[Slice]) -> Launch:
        """Start after the launches already made, without waiting."""
        arrays = LaunchArrays(slices)
        return Launch(arrays, self.module.start(arrays.tasks, arrays.results, self._threads_for(slices)))

    def run_here(self, piece: Slice) -> Outcome | None:
        """On the calling thread, if the device can."""
        arrays = LaunchArrays([piece])
        ran = self.module.run_here(arrays.tasks, arrays.results, self._threads_for([piece]))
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


class PadProgram(Program):
    """It takes one slice at a time, as a batch that goes on in turns."""

    def __init__(self, device: Device, recipe: Recipe, pad_lines: int, limits: Limits) -> None:
        first = recipe.kernel(Form(team=device.models(0)[0].team))
        demand = Demand(recipe.pad, pad_lines, 4 * first.line_words * first.team or 4)
        models, free = device.models(pad_lines * demand.line_bytes), device.free_memory(limits.memory)
        plan = choose(models, demand, free, limits, device.name)
        kernel = recipe.kernel(plan.shaped(Form()))
        form = device.target.holding(kernel, plan.shaped(device.target.forms(kernel)[0]), plan.warps)
        artifact = build(recipe, form)
        # A hash that declines its team needs more lanes to fill a workgroup.
        threads = -(-plan.lanes * kernel.team // artifact.threads) * artifact.threads
        self.plan, self.in_step = plan._replace(lanes=threads // kernel.team), demand.in_step(plan)
        self._demand = demand
        self.steps, self.max_steps = 256, (device.iterations or 1 << 26) // 4  # Of one turn.
        self.device, self.memory = device, []
        try:
            for size in 4 * artifact.state_words * threads, *self.plan.buffer_sizes:
                self.memory.append(device.allocate(size))
            super().__init__(device, artifact, form)
        except BaseException:
            self.release()
            raise
        self.threads = threads

    def capacity(self, cost: Cost) -> Capacity:
        lanes, hashes = self.plan.lanes, _MOST_NONCES // self.plan.lanes
        if self.device.iterations:
            hashes = max(1, self.device.iterations // (4 * (cost.iterations + 16)))
        if not self.in_step and not self.device.target.votes:
            hashes = 1  # Lanes end at different times, and would run their next hashes apart.
        return Capacity(lanes, 1, lanes * hashes)

    def launch(self, slices: Sequence[Slice]) -> Launch:
        lines, _ = self._demand._replace(lines=slices[0].pad_lines).kept(self.plan.gap)
        return _Batch(self, LaunchArrays(slices, lines))


class _Batch(Launch):
    def __init__(self, program: PadProgram, arrays: LaunchArrays) -> None:
        super().__init__(arrays, None)
        self._program = program

    def wait(self) -> list[Outcome] | None:
        program, arrays, started = self._program, self.arrays, time.perf_counter()
        arrays.allow(program.steps, fresh=self._run is None)
        self._run = program.module.start(arrays.tasks, arrays.results, program.threads)
        self._run.wait()
        if not arrays.paused:
            return arrays.outcomes()
        program.steps = self._next_steps(time.perf_counter() - started)
        return None

    def _next_steps(self, seconds: float) -> int:
        program, device, sweep = self._program, self._program.device, self.arrays.slices[0].pad_lines
        # Steps of the reading sweep cost more than those of the filling one, so grow with care.
        steps = int(program.steps * min(device.turn_seconds / seconds, 4))
        # In a long turn lanes drift apart, and memory is slower at a mix of reads and writes.
        if program.in_step and seconds / program.steps * sweep > device.least_turn_seconds:
            steps = min(steps, sweep)
        return max(16, min(steps, program.max_steps))
