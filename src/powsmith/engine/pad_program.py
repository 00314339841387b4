"""A program with a scratchpad. It takes one slice at a time, as a batch that goes on in turns."""

import time
from collections.abc import Sequence
from math import ceil

from powsmith.compiler.cost import Cost
from powsmith.compiler.targets import Form
from powsmith.devices import Device
from powsmith.engine.programs import MOST_NONCES, SPARE_ITERATIONS, Capacity, Launch, Program, build
from powsmith.kernels.launch import LaunchArrays, Outcome, Slice
from powsmith.kernels.plan import Demand, Limits, choose
from powsmith.kernels.recipe import Recipe

_LEAST_STEPS, _FIRST_STEPS, _MOST_STEPS = 16, 256, 1 << 24  # Of one turn.
_LOOPS_PER_STEP = 4  # A bound, where a driver limits the iterations of loops.


class PadProgram(Program):
    def __init__(self, device: Device, recipe: Recipe, pad_lines: int, limits: Limits) -> None:
        traced = recipe.kernel(Form(team=device.models(0)[0].team))
        line_words = max(1, traced.line_words * traced.team)  # A hash may sweep and use no line.
        self._demand = demand = Demand(recipe.pad, pad_lines, 4 * line_words)
        models = device.models(pad_lines * demand.line_bytes, traced.wide)
        plan = choose(models, demand, device.free_memory(limits.memory), limits, device.name)
        kernel = recipe.kernel(plan.shaped(Form()))
        form = device.target.holding(kernel, plan.shaped(device.target.forms(kernel)[0]), plan.warps)
        artifact = build(recipe, form)
        # A hash that declines its team needs more lanes to fill a workgroup.
        threads = ceil(plan.lanes * kernel.team / artifact.threads) * artifact.threads
        self.plan, self._in_step = plan._replace(lanes=threads // kernel.team), demand.in_step(plan)
        self.steps = _FIRST_STEPS
        self.max_steps = device.iterations // _LOOPS_PER_STEP if device.iterations else _MOST_STEPS
        self.device, self.memory = device, []  # For `release`, if what follows fails.
        try:
            for size in 4 * artifact.state_words * threads, *self.plan.buffer_sizes:
                self.memory.append(device.allocate(size))
            super().__init__(device, artifact, form)
        except BaseException:
            self.release()
            raise
        self.threads = threads  # The plan's, and not the grid that the device likes.

    def capacity(self, cost: Cost) -> Capacity:
        lanes, hashes = self.plan.lanes, MOST_NONCES // self.plan.lanes
        if self.device.iterations:
            hashes = max(1, self.max_steps // (cost.iterations + SPARE_ITERATIONS))
        if not self._in_step and not self.device.target.votes:
            hashes = 1  # Lanes end at different times, and would run their next hashes apart.
        return Capacity(lanes, 1, lanes * hashes, min(lanes, self.plan.model.busy))

    def launch(self, slices: Sequence[Slice]) -> Launch:
        lines, _ = self._demand._replace(lines=slices[0].pad_lines).kept(self.plan.gap)
        return _Turns(self, LaunchArrays(slices, lines))

    def pace(self, seconds: float, sweep: int) -> None:
        """Size the next turn, after one of that many `seconds`. A `sweep` has about so many steps."""
        # Steps of the reading sweep cost more than those of the filling one, so grow with care.
        steps = int(self.steps * min(self.device.turn_seconds / seconds, 4))
        # In a long turn lanes drift apart, and memory is slower at a mix of reads and writes.
        if self._in_step and seconds / self.steps * sweep > self.device.least_turn_seconds:
            steps = min(steps, sweep)
        self.steps = max(_LEAST_STEPS, min(steps, self.max_steps))


class _Turns(Launch):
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
        program.pace(time.perf_counter() - started, arrays.slices[0].pad_lines)
        return None
