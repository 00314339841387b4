"""LLVM IR for several vectors at once. Their operations alternate, so that each hides the others' latency.

LLVM splits one wide vector in the same way, but only if it is a power of two times the machine's.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_

from powsmith.compiler.graph import Node
from powsmith.compiler.render.llvm import LlvmWriter
from powsmith.compiler.words import Word, select
from powsmith.compiler.writer import Builtin, Value

_JOINT = "|"  # Between the names of a value's vectors.


class StreamsWriter(LlvmWriter):
    """For kernels whose lanes neither shuffle nor use a scratchpad."""

    def __init__(self, size: int, streams: int, attributes: str = "") -> None:
        super().__init__(size, attributes=attributes)
        self.width, self._streams = size * streams, streams

    def _parts(self, value: Value) -> list[Value]:
        names = value.text.split(_JOINT)
        return [value._replace(text=name) for name in names] if len(names) > 1 else [value] * self._streams

    def _in_each(self, function: Callable[..., object], *values: Value) -> Value:
        results = [function(*parts) for parts in zip(*map(self._parts, values), strict=True)]
        parts = [result for result in results if isinstance(result, Value)] or [values[0]]
        return parts[0]._replace(text=_JOINT.join(part.text for part in parts))

    def operation(self, node: Node, args: list[Value]) -> Value | list[Value]:
        single = partial(super().operation, node)
        if not _several(args):
            return single(args)
        return self._in_each(lambda *parts: single(list(parts)), *args)

    def declare(self, initial: Value, vector: bool) -> Value:
        if not vector:
            return super().declare(initial, vector)
        return self._in_each(partial(super().declare, vector=True), initial)

    def read(self, variable: Value) -> Value:
        return self._in_each(super().read, variable) if _several([variable]) else super().read(variable)

    def assign(self, variable: Value, value: Value) -> None:
        if _several([variable]):
            self._in_each(super().assign, variable, value)
        else:
            super().assign(variable, value)

    def special(self, which: Builtin) -> Value:
        if which is not Builtin.LANE:
            return super().special(which)
        names = (self.lane_numbers(start) for start in range(0, self.width, self.size))
        return Value(_JOINT.join(names), 32, True)

    def _words(self, word: Word) -> list[Word]:
        value = self.value(word)
        return [self.word(part) for part in self._parts(value)] if _several([value]) else [word]

    def any_lane(self, condition: Word) -> Word:
        return super().any_lane(reduce(or_, self._words(condition)))

    def element(self, word: Word, lane: Word) -> Word:
        first, *others = map(partial(super().element, lane=lane % self.size), self._words(word))
        for number, other in enumerate(others, 1):
            first = select(lane // self.size == number, other, first)
        return first


def _several(values: Sequence[Value]) -> bool:
    return any(_JOINT in value.text for value in values)
