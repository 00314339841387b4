"""What a graph means. Every pass and renderer is tested against this."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from powsmith.compiler.graph import (
    INDEX,
    JOB,
    LOOPS,
    MEANING,
    OUTSIDE_LOOPS,
    Node,
    Op,
    fail,
    line_words_of,
    loop_bit,
    loop_parts,
    meaning,
    ordered,
    team_of,
)
from powsmith.compiler.passes.slicing import PLACE
from powsmith.compiler.team import MEMBER
from powsmith.compiler.verifier import verified
from powsmith.compiler.words import Word, u32
from powsmith.errors import PuzzleError

UNWRITTEN = "the hash loads a line of its scratchpad before it has stored it"


class TooLong(Exception):
    """The interpreter has used up its allowance of operations."""


class _ByMember(tuple[int, ...]):
    """A value that differs between the members of a team."""

    @classmethod
    def of(cls, values: list[int]) -> "int | _ByMember":
        return cls(values) if len(set(values)) > 1 else values[0]


def _of_member(value: int | _ByMember, member: int) -> int:
    return value[member] if isinstance(value, _ByMember) else value


class _Run:
    def __init__(
        self, inputs: Mapping[str, int], data: Sequence[int], nodes: Sequence[Node], allowance: float
    ) -> None:
        self.team, self.line_words, self.allowance = team_of(nodes), line_words_of(nodes), allowance
        members = _ByMember(range(self.team))
        self.inputs, self.data = {**inputs, MEMBER: members, PLACE: members}, data
        self.variables: dict[int, dict[int, int]] = {}
        self.pad: dict[int, int] = {}  # By the word's place.

    def values(self, roots: Sequence[Node], known: dict[Node, Any], stages: int) -> list[Any]:
        for node in ordered(roots, known):
            if node.stage & ~stages:
                continue  # It belongs to a loop's body.
            if node.op in LOOPS:
                known[node] = self.loop(node, known, stages)
            else:
                known[node] = self.one(node, [known[arg] for arg in node.args])
        return [known[root] for root in roots]

    def loop(self, node: Node, known: dict[Node, Any], stages: int) -> dict[int, int]:
        level, keys = node.imm
        control, initial, following, effects = loop_parts(node)
        state = {INDEX: 0, **{key: known[value] for key, value in zip(keys, initial, strict=True)}}
        stages |= loop_bit(level)
        while True:
            self.variables[level], inner = state, dict(known)
            [limit] = self.values([control], inner, stages)
            if not (state[INDEX] < limit if node.op is Op.LOOP else limit):
                return state
            results = self.values([*following, *effects], inner, stages)
            self.allowance -= len(inner) - len(known) + len(known) // 64  # The copy costs too.
            if self.allowance < 0:
                raise TooLong
            state = {INDEX: state[INDEX] + 1, **dict(zip(keys, results, strict=False))}

    def one(self, node: Node, args: list[Any]) -> Any:
        if node.op is Op.SHUFFLE:
            team, stride, start = node.imm
            return _ByMember.of([_of_member(args[0], (stride * k + start) % team) for k in range(team)])
        if node.op in MEANING and any(isinstance(arg, _ByMember) for arg in args):
            return _ByMember.of(
                [self.one(node, [_of_member(arg, k) for arg in args]) for k in range(self.team)]
            )
        match node.op:
            case Op.CONST:
                return node.imm
            case Op.INPUT:
                return self.inputs[node.imm]
            case Op.FETCH:
                return self.data[args[0] + node.imm]
            case Op.CARRIED:
                return self.variables[node.imm[0]][node.imm[1]]
            case Op.PICK:
                return args[0][node.imm]
            case Op.ARRAY:
                return args
            case Op.ELEMENT:
                return args[0][args[1]]
            case Op.NATIVE:
                quads = [[u32(value) for value in args[k : k + 4]] for k in range(0, len(args), 4)]
                return [int(word) for word in node.imm.meaning(*quads)]
            case Op.LOAD:
                return self._loaded(args[1], len(args) - 2) if args[0] else args[2:]
            case Op.STORE | Op.PREFETCH:
                if args[0] and node.op is Op.STORE:
                    self.pad.update(enumerate(args[2:], args[1] * self.line_words))
                return None
        return meaning(node.op)(node.bits, (1 << node.bits) - 1, node.imm, *args)

    def _loaded(self, line: int, size: int) -> list[int]:
        try:
            return [self.pad[line * self.line_words + k] for k in range(size)]
        except KeyError:
            raise PuzzleError(UNWRITTEN) from None


def interpret(
    roots: Sequence[Node], inputs: Mapping[str, int], data: Sequence[int] = (), allowance: float = math.inf
) -> list[int]:
    """The roots' values for one lane, given each INPUT by name and the words that FETCH reads."""
    return _Run(inputs, data, ordered(roots), allowance).values(roots, {}, OUTSIDE_LOOPS)


def on_ints(
    function: Callable[[list[Word]], Sequence[Word]], size: int, bits: int
) -> Callable[..., list[int]]:
    """A function of `size` words as Python on ints, for work that the host does often."""
    names = [f"x{k}" for k in range(size)]
    roots = [word.node for word in function([Word(Node(Op.INPUT, bits, (), name, JOB)) for name in names])]
    nodes = verified(roots)
    if any(node.op is Op.LOOP for node in nodes):
        return lambda *values: interpret(roots, dict(zip(names, values, strict=True)))
    lines, spelt = [f"def function({', '.join(names)}):"], {}
    for node in nodes:
        spelt[node] = f"v{node.serial}" if node.args else str(node.imm)
        if node.args:
            args = dict(zip("abc", (spelt[arg] for arg in node.args), strict=False))
            value = MEANING[node.op].format(i=node.imm, n=node.bits, m=(1 << node.bits) - 1, **args)
            lines.append(f"    {spelt[node]} = {value}")
    lines.append(f"    return [{', '.join(spelt[root] for root in roots)}]")
    scope: dict[str, Callable[..., list[int]]] = {"fail": fail}
    exec("\n".join(lines), scope)
    return scope["function"]
