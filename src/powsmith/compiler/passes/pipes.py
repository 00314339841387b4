"""Take instructions off a GPU's logic pipe, which is what bounds a hash."""

from collections.abc import Sequence

from powsmith.compiler.graph import JOB, Node, Op, ordered
from powsmith.compiler.passes.rewrite import cost_class, rewrite, use_counts
from powsmith.compiler.words import Word

ONE = "one"  # An input that holds 1. The device's compiler cannot know that, so the multiplication stays.


def factor_rotations(roots: Sequence[Node]) -> list[Node]:
    """`rotr(x, a) ^ rotr(x, b) + y` becomes `rotr(x ^ rotr(x, b - a), a) + y`, whose end is one instruction."""
    uses = use_counts(roots)
    added = {arg for node in ordered(roots) if node.op is Op.ADD and node.bits == 32 for arg in node.args}

    def terms(node: Node) -> list[Node]:
        if node.op is Op.XOR and uses[node] == 1:
            return [term for arg in node.args for term in terms(arg)]
        return [node]

    def rule(node: Node, new: dict[Node, Node]) -> Node | None:
        if node.op is not Op.XOR or node not in added:
            return None
        first, *others = parts = terms(node)
        if not others or any(part.op is not Op.ROTR or part.args != first.args for part in parts):
            return None
        inner = source = Word(new[first.args[0]])
        for part in others:
            inner ^= source.rotr((part.imm - first.imm) % 32)
        return inner.rotr(first.imm).node

    return rewrite(roots, rule)


def balance_pipes(roots: Sequence[Node]) -> list[Node]:
    """`x + y` becomes `x * one + y`, which runs on the multiplier pipe."""
    uses = use_counts(roots)
    one = Node(Op.INPUT, 32, (), ONE, JOB)

    def stays(arg: Node) -> bool:
        # An instruction has one operand that is no vector register. If a constant or per-job value took
        # it, `one` would move to a vector register, and reading that costs what the move saves.
        # A rotation that only this addition uses is already free.
        return not cost_class(arg) or (arg.op is Op.ROTR and uses[arg] == 1)

    def rule(node: Node, new: dict[Node, Node]) -> Node | None:
        if node.op is not Op.ADD or node.bits != 32 or any(map(stays, node.args)):
            return None
        x, y = node.args
        return Node(Op.MAD, 32, (new[x], one, new[y]))

    return rewrite(roots, rule)
