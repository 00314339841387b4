"""The memory plan: how many lanes a memory-hard kernel runs, and at which lookup gap.

A larger gap fits more lanes, and makes each compute more. The hash says how much more, and the device how it
copes. The plan is the pair that those two models find fastest. Times are in steps of a lane that has its
processor to itself.
"""

import logging
from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

from powsmith.compiler.scratchpad import Scratchpad
from powsmith.compiler.targets import Form
from powsmith.errors import NotEnoughMemory
from powsmith.text import show_size

MAX_GAP = 64
_GAPS = (*range(1, 9), 10, 12, 14, *range(16, 33, 4), 40, 48, 56, MAX_GAP)
_JOB_SECONDS = 900  # A new job throws a batch away, so a longer batch must earn its length.
_MAX_LINES = 1 << 32  # In all, since a kernel numbers each thread's share of a line in 32 bits.


class Limits(NamedTuple):
    """What the user allows a plan."""

    memory: int | None = None
    batch_seconds: float | None = None
    lookup_gap: int | None = None


class DeviceModel(NamedTuple):
    """A device as the plan sees it, when `team` threads share each hash."""

    unit: int  # Lanes come in multiples of this.
    busy: int  # This many give each of its processors one unit.
    most: int  # More than this gain nothing.
    latency: float  # Steps that a lane waits for a line.
    step_seconds: float
    overlap: float = 1  # By how much its processors gain from having more than one unit of lanes.
    store: float = 0  # Steps that memory needs for a line from each of `busy` lanes, and to read it back.
    buffer_bytes: int = 1 << 64  # An API's cap on one buffer. A lane lies within one.
    buffers: int = 1
    team: int = 1
    cache_bytes: int = 1 << 64  # A processor's scratchpads past this size would only flush its caches.

    def buffer_lanes(self, lane_bytes: int) -> int:
        lanes = self.buffer_bytes // lane_bytes
        return lanes if lanes < self.unit else lanes - lanes % self.unit


class Plan(NamedTuple):
    model: DeviceModel
    lanes: int
    gap: int
    lane_bytes: int
    halves: bool

    @property
    def warps(self) -> int:
        """The units of lanes that each processor has, at most."""
        return ceil(self.lanes / self.model.busy)

    @property
    def buffer_lanes(self) -> int:
        return min(self.model.buffer_lanes(self.lane_bytes), self.lanes)

    @property
    def buffer_sizes(self) -> list[int]:
        starts = range(0, self.lanes, self.buffer_lanes)
        return [min(self.buffer_lanes, self.lanes - start) * self.lane_bytes for start in starts]

    def shaped(self, form: Form) -> Form:
        model, buffers = self.model, len(self.buffer_sizes)
        each_processor = self.warps * model.unit * self.lane_bytes
        return form._replace(
            gap=self.gap,
            team=model.team,
            halves=self.halves,
            streaming=each_processor > model.cache_bytes,
            buffers=buffers,
            buffer_lanes=self.buffer_lanes if buffers > 1 else 0,
        )


class Demand(NamedTuple):
    """What one hash needs. `pad` is as tracing the hash has left it."""

    pad: Scratchpad
    lines: int
    line_bytes: int

    def kept(self, gap: int) -> tuple[int, int]:
        """The number of lines that a lane holds, and their size."""
        if self.pad.effort(gap, 1).halves:
            return self.lines + 1, self.line_bytes // 2
        return ceil(self.lines / gap), self.line_bytes

    def steps(self, plan: Plan) -> float:
        """The time that a lane takes for each line. Three things bound it, and none sharply."""
        model = plan.model
        effort, warps = self.pad.effort(plan.gap, model.unit), plan.lanes / model.busy
        bounds = (
            effort.steps + effort.waits * model.latency,
            warps * effort.steps / model.overlap,
            warps * model.store / plan.gap,
        )
        return float(sum(bound**4 for bound in bounds) ** 0.25)

    def in_step(self, plan: Plan) -> bool:
        return self.pad.effort(plan.gap, plan.model.unit).in_step


def _fitted(model: DeviceModel, demand: Demand, gap: int, budget: int) -> Plan:
    lines, line_bytes = demand.kept(gap)
    lane_bytes = lines * line_bytes
    in_buffers = model.buffers * model.buffer_lanes(lane_bytes)
    lanes = min(budget // lane_bytes, (_MAX_LINES - 1) // (lines * model.team), model.most, in_buffers)
    # Past `busy`, all would wait for the processors that have more.
    lanes -= lanes % (model.busy if lanes > model.busy else model.unit)
    return Plan(model, lanes, gap, lane_bytes, halves=line_bytes < demand.line_bytes)


def _merit(demand: Demand, limits: Limits, plan: Plan) -> float:
    seconds = demand.steps(plan) * demand.lines * plan.model.step_seconds
    overrun = max(1, seconds / (limits.batch_seconds or seconds))
    return plan.lanes / seconds / (1 + seconds / _JOB_SECONDS) / overrun**2


def _too_little(smallest: Plan, budget: int, device: str) -> NotEnoughMemory:
    model = smallest.model
    needed = model.unit * smallest.lane_bytes
    caps = f", but only in {model.buffers} buffers of {show_size(model.buffer_bytes)}"
    return NotEnoughMemory(
        f"{device} needs {needed} bytes ({show_size(needed)}) for this puzzle at lookup gap "
        f"{smallest.gap}, and {budget} bytes ({show_size(budget)}) are available"
        f"{caps if needed <= budget else ''}"
    )


def choose(models: Sequence[DeviceModel], demand: Demand, free: int, limits: Limits, device: str) -> Plan:
    """`free` is what the device can really give; the user's limit may only lower it.

    The first model suits scarce memory. A later one takes over if lanes in step can keep it busy.
    """
    budget, merit = min(free, limits.memory or free), partial(_merit, demand, limits)
    possible = _GAPS if demand.pad.heeds_gap else [1]
    gaps = [limits.lookup_gap] if limits.lookup_gap else possible
    plans = [_fitted(models[0], demand, gap, budget) for gap in gaps]
    if not any(plan.lanes for plan in plans):
        raise _too_little(plans[-1], budget, device)
    plan = max((plan for plan in plans if plan.lanes), key=merit)
    for model in models[1:]:
        plans = [_fitted(model, demand, gap, budget) for gap in gaps]
        busy = [plan for plan in plans if plan.lanes >= model.busy and demand.in_step(plan)]
        plan = max(busy, key=merit, default=plan)
    # A memory-hard hash is nearly always bound by memory. Warn only when that leaves part of a device unused.
    logging.getLogger("powsmith").log(
        logging.WARNING if plan.lanes < plan.model.busy else logging.INFO,
        "%s: %s of memory allows %d lanes at lookup gap %d",
        *(device, show_size(budget), plan.lanes, plan.gap),
    )
    return plan
