"""The memory plan: how many lanes a memory-hard kernel runs, and at which lookup gap.

A larger gap fits more lanes, and makes each compute more. The plan is the pair that a simple model of the
device finds fastest. Times are in steps: one BlockMix of a lane that has its processor to itself.
"""

import logging
from typing import NamedTuple

from powsmith.devices.base import Limits
from powsmith.errors import NotEnoughMemory
from powsmith.text import show_size

log = logging.getLogger("powsmith")

MAX_GAP = 64
_GAPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, MAX_GAP)
_MAX_ROWS = 1 << 32  # In all, since a kernel numbers rows in 32 bits.
_CATCH_UP_COST = 1.12  # A step that can also catch up has more instructions.


class Appetite(NamedTuple):
    """A device as the plan sees it."""

    unit: int  # Lanes come in multiples of this.
    busy: int  # This many keep all its arithmetic busy while none waits for memory.
    most: int  # More than this gain nothing.
    latency: float  # Steps that a lane waits for a row.
    step_seconds: float
    prefetches: bool = False  # Whether idling for one step can hide that wait.
    buffer_bytes: int = 1 << 64  # An API's cap on one buffer. A lane lies within one.
    buffers: int = 1

    def buffer_lanes(self, lane_bytes: int) -> int:
        lanes = self.buffer_bytes // lane_bytes
        return lanes - lanes % self.unit or lanes


class Plan(NamedTuple):
    lanes: int
    gap: int
    patient: bool
    lane_bytes: int


def _rate(plan: Plan, appetite: Appetite) -> tuple[float, float]:
    """Rows of the job that all lanes get through in a step, and the steps that one lane takes for a row."""
    reading = 1 if plan.gap == 1 else ((plan.gap + 1) / 2 + plan.patient) * _CATCH_UP_COST
    # Lanes that run in step all wait whenever one of them loads.
    alone = 1 + reading * (1 + (appetite.latency / 4 if plan.patient else appetite.latency))
    rate = min(plan.lanes / alone, appetite.busy / (1 + reading))
    return rate, plan.lanes / rate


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
        for patient in {False, appetite.prefetches and gap > 1}:
            plans.append(Plan(lanes, gap, patient, rows * row_bytes))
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
        rate, steps = _rate(plan, appetite)
        overrun = steps * pad_rows * appetite.step_seconds / (limits.batch_seconds or float("inf"))
        # A longer batch must earn its length, as a new job throws away more of it.
        return rate / steps**0.12 / max(overrun, 1) ** 2

    plan = max(fitting, key=merit)
    # A GPU is nearly always bound by its memory. Say so when that leaves part of a device unused.
    log.log(
        logging.WARNING if plan.lanes < appetite.busy and appetite.unit < appetite.busy else logging.INFO,
        "%s: %s of memory allows %d lanes at lookup gap %d",
        *(device, show_size(budget), plan.lanes, plan.gap),
    )
    return plan
