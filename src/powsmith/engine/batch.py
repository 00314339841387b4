"""Slices that are launched together, and what a device does next about them."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from powsmith.engine.loader import LoadedProgram, Timing
from powsmith.engine.programs import Launch, Program
from powsmith.engine.search import Portion, Search
from powsmith.kernels.launch import Outcome

_PAD_SHARE = 0.625  # Of a turn, for a memory-hard slice of quick hashes, so that it ends within one.
_WHILE_BUILDING = 0.1  # Seconds of a launch while the tuner compiles, so that the device does not run dry.


class Batch:
    """It takes one launch, or with a scratchpad as many turns as its hashes need."""

    def __init__(
        self, program: Program, portions: list[Portion], loaded: LoadedProgram | None, alone: bool
    ) -> None:
        """A self-test has no `loaded`. `alone`: it is one slice, and no other launch is in flight."""
        self.program, self.portions, self.loaded, self.alone = program, portions, loaded, alone
        self.search = portions[0].search  # A memory-hard batch has no other.
        self.launch: Launch | None = None
        self.started = self.seconds = 0.0

    def claim(self) -> list[Portion]:
        """Needs the scheduler's lock. Its slices, for whoever comes first: its worker, or a retirement."""
        portions, self.portions = self.portions, []
        for index, portion in enumerate(portions):
            portion.search.launches.discard((self.launch, index))
        return portions

    def note_speed(self, portions: Sequence[Portion], outcomes: Sequence[Outcome]) -> None:
        """For the size of the next launch, and for the tuner."""
        loaded, device = self.loaded, self.program.device
        stopped = any(not outcome.complete and not outcome.hits for outcome in outcomes)
        if not loaded or stopped:
            return
        operations = 0
        for portion, outcome in zip(portions, outcomes, strict=True):
            assert portion.search.cost
            operations += outcome.hashes * portion.search.cost.operations
        full = operations > loaded.pacer.budget / 4 and all(outcome.complete for outcome in outcomes)
        if loaded.tuning and full:
            loaded.timings.append(Timing(self.program, operations, self.seconds))
        if self.program.memory:
            wanted = _PAD_SHARE * device.turn_seconds
        elif loaded.building and device.can_stop:  # Else a cancel would wait for these long launches.
            wanted = max(device.seconds, _WHILE_BUILDING)
        else:
            wanted = device.seconds
        assert self.launch
        loaded.pacer.learn(operations, self.seconds + 1e-6, wanted, len(self.launch.arrays.tasks))


class Action(Enum):
    SLEEP = auto()
    WAIT = auto()  # For the oldest launch.
    START = auto()
    RESUME = auto()  # Give the program's paused batch its next turn.
    PREEMPT = auto()  # Give up that batch, since another search needs its scratchpad.


def decide(
    head: Search[Any] | None,
    program: Program | None,
    running: Sequence[Batch],
    paused: Batch | None,
    room: int,
) -> Action:
    """`head` is first in line and runs on `program`. At most `room` launches may be in flight."""
    if not head or not program or len(running) >= room:
        return Action.WAIT if running else Action.SLEEP
    if running and (program.memory or running[-1].program is not program):
        return Action.WAIT
    if not paused:
        return Action.START
    return Action.RESUME if paused.search is head else Action.PREEMPT
