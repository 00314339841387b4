"""The passes, in order. Each maps a graph's roots to roots with the same meaning."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from powsmith.compiler.graph import Node
from powsmith.compiler.passes.logic import fuse_logic
from powsmith.compiler.passes.pipes import factor_rotations, multiply_adds, multiply_shifts, shorten_chains
from powsmith.compiler.passes.regroup import regroup
from powsmith.compiler.passes.rewrite import deduplicate
from powsmith.compiler.passes.schedule import schedule
from powsmith.compiler.passes.split import split_words

Pass = Callable[[Sequence[Node]], list[Node]]


class Machine(NamedTuple):
    """What a target's instructions can do, as far as the passes care."""

    wide: bool = True  # Every operation exists for 64 bits.
    wide_add: bool = True  # At least addition does, or there is an add with carry.
    multiply_carry: bool = False  # Failing that, a multiply-add under a condition is the cheapest carry.
    ternary: bool = False  # Any bitwise function of three words is one instruction.
    frugal: bool = False  # Registers are scarce, so fusing leaves alone what is needed anyway.
    rotate_add: bool = False  # `rotr(x) + y` is one instruction.
    short_chains: bool = False  # So few threads run that the latency of each operation is what counts.
    multiplier_pipe: bool = False  # Multiply-adds issue beside the other integer instructions.
    dot_load: float = 0  # That pipe has dot products, and may be given this share of the other's work.
    dot_halves: bool = False  # It has them over a word's two halves, and not only over its four bytes.
    keeps_order: bool = False  # Its compiler emits instructions in the order that they are written.


def passes(machine: Machine) -> dict[str, Pass]:
    chosen: list[tuple[str, Pass, bool]] = [
        ("regroup", regroup, True),
        (
            "split words",
            partial(split_words, keep_add=machine.wide_add, multiply_carry=machine.multiply_carry),
            not machine.wide,
        ),
        ("factor rotations", factor_rotations, machine.rotate_add),
        ("shorten chains", shorten_chains, machine.short_chains),
        ("fuse logic", partial(fuse_logic, frugal=machine.frugal), machine.ternary),
        ("multiply adds", multiply_adds, machine.multiplier_pipe),
        (
            "multiply shifts",
            partial(multiply_shifts, load=machine.dot_load, halves=machine.dot_halves),
            machine.dot_load > 0,
        ),
        ("schedule", schedule, machine.keeps_order),
    ]
    return {name: function for name, function, wanted in chosen if wanted}


def optimise(roots: Sequence[Node], machine: Machine) -> list[Node]:
    improved = deduplicate(roots)
    for function in passes(machine).values():
        improved = deduplicate(function(improved))
    return improved
