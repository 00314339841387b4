"""The memory plan: how many lanes a memory-hard kernel runs, and at which lookup gap.

A larger gap fits more lanes, and makes each compute more. The plan is the pair that a simple model of the
device finds fastest. Times are in steps: one BlockMix of a lane that has its processor to itself.
"""

import logging
from typing import NamedTuple

from powsmith.compiler.scratchpad import Scratchpad
from powsmith.devices.base import Limits
from powsmith.errors import NotEnoughMemory
from powsmith.text import show_size

MAX_GAP = 64
_GAPS = (*range(1, 9), 10, 12, 14, *range(16, 33, 4), 40, 48, 56, MAX_GAP)
_JOB_SECONDS = 900  # A new job throws a batch away, so a longer batch must earn its length.
_MAX_ROWS = 1 << 32  # In all, since a kernel numbers rows in 32 bits.
_CATCH_UP_COST = 1.3  # A step that can also catch up has more instructions.


class Appetite(NamedTuple):
    """A device as the plan sees it."""

    unit: int  # Lanes come in multiples of this.
    busy: int  # A round: this many give each of its processors one unit.
    most: int  # More than this gain nothing.
    latency: float  # Steps that a lane waits for a row.
    step_seconds: float
    overlap: float = 1  # By how much its processors gain from having more than one round of lanes.
    store: float = 0  # Steps that memory needs for a row from each of `busy` lanes, and to read it back.
    buffer_bytes: int = 1 << 64  # An API's cap on one buffer. A lane lies within one.
    buffers: int = 1

    def buffer_lanes(self, lane_bytes: int) -> int:
        lanes = self.buffer_bytes // lane_bytes
        return lanes - lanes % self.unit or lanes


class Plan(NamedTuple):
    lanes: int
    gap: int
    lane_bytes: int


def _steps(plan: Plan, appetite: Appetite) -> float:
    """The time that a lane takes for each row of the job. Three things bound it, and none sharply."""
    if plan.gap <= Scratchpad.LOCKSTEP_GAP:
        work, waits = 1.0 + plan.gap, 1.0
    else:
        reads = (plan.gap + 1) / 2
        # Lanes that run side by side all wait whenever one of them loads.
        work, waits = 1 + reads * _CATCH_UP_COST, reads * (1 - (1 - 1 / reads) ** appetite.unit)
    crowd = plan.lanes / appetite.busy
    bounds = (
        work + waits * appetite.latency,
        crowd * work / appetite.overlap,
        crowd * appetite.store / plan.gap,
    )
    return float(sum(bound**4 for bound in bounds) ** 0.25)


def choose(appetite: Appetite, pad_rows: int, row_bytes: int, free: int, limits: Limits, device: str) -> Plan:
    """`free` is what the device can really give; the user's limit may only lower it."""
    budget = min(free, limits.memory or free)
    plans = []
    for gap in [limits.lookup_gap] if limits.lookup_gap else _GAPS:
        rows = -(-pad_rows // gap)
        lanes = min(budget // (rows * row_bytes), (_MAX_ROWS - 1) // rows, appetite.most)
        lanes = min(lanes, appetite.buffers * appetite.buffer_lanes(rows * row_bytes))
        # Past `busy`, lanes help only in whole rounds: otherwise all wait for the processors that have more.
        lanes -= lanes % (appetite.busy if lanes > appetite.busy else appetite.unit)
        plans.append(Plan(lanes, gap, rows * row_bytes))
    fitting = [plan for plan in plans if plan.lanes]
    if not fitting:
        needed = appetite.unit * plans[-1].lane_bytes
        caps = f", but only in {appetite.buffers} buffers of {show_size(appetite.buffer_bytes)}"
        raise NotEnoughMemory(
            f"{device} needs {needed} bytes ({show_size(needed)}) for this puzzle at lookup gap "
            f"{plans[-1].gap}, and {budget} bytes ({show_size(budget)}) are available"
            + caps
            * (needed <= budget)
        )

    def merit(plan: Plan) -> float:
        seconds = _steps(plan, appetite) * pad_rows * appetite.step_seconds
        overrun = max(1, seconds / (limits.batch_seconds or seconds))
        return plan.lanes / seconds / (1 + seconds / _JOB_SECONDS) / overrun**2

    plan = max(fitting, key=merit)
    # A memory-hard hash is nearly always bound by memory. Warn only when that leaves part of a device unused.
    logging.getLogger("powsmith").log(
        logging.WARNING if plan.lanes < appetite.busy else logging.INFO,
        "%s: %s of memory allows %d lanes at lookup gap %d",
        *(device, show_size(budget), plan.lanes, plan.gap),
    )
    return plan
