"""A lane's private memory, and the loops over it that may pause between launches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from powsmith.compiler.graph import LANE, Fault, Node, Op, loop_bit
from powsmith.compiler.kernel import PAD_LINES, given
from powsmith.compiler.loops import Body, close_loop, inside_loop
from powsmith.compiler.words import Word, checked, select, u32
from powsmith.errors import PuzzleError


class Effort(NamedTuple):
    """What a hash does for each of the job's lines. A step is about one line's worth of mixing."""

    steps: float
    waits: float  # For a line from memory.
    in_step: bool  # Whether all lanes take the same number of steps.
    halves: bool = False  # Whether it wants a scratchpad with `halves`.


# Of a lookup gap, and of the number of lanes that run side by side.
EffortModel = Callable[[int, int], Effort]


class Scratchpad:
    """Lines of 32-bit words. The device's memory plan sets `gap` and `team`; a hash must suit them.

    With a `gap`, there is room for only one in that many of the lines that the job asks for.
    A hash that never reads `gap` is given none. One that does may set an `effort_model` for the plan.
    A `team` of two or four is an offer, which a hash takes by using the functions of `compiler.team`.
    With `halves`, the room of gap 2 holds lines of half the size: as many as the job asks for, and one more.
    A load then takes a line and the next.
    """

    def __init__(self, gap: int = 1, team: int = 1, halves: bool = False) -> None:
        self._gap, self.team, self.halves = gap, team, halves
        self.heeds_gap = halves
        self.effort_model: EffortModel | None = None
        self._effects: list[Node] | None = None
        self._numbers = count()
        self.line_words = 0
        self._vouched = self._has_checked_lines = False

    @property
    def gap(self) -> int:
        self.heeds_gap = True
        return self._gap

    def sweep(
        self, going: Callable[[Word, list[Word]], Word], body: Body, state: Sequence[Word]
    ) -> list[Word]:
        """Run `state = body(index, state)` while `going(index, state)`.

        Lanes that run side by side stop together. So if `going` depends on the state, further steps
        must change neither it nor the results that are used.
        """
        with inside_loop(state) as (level, index, variables):
            if level or any(word.bits != 32 for word in state):
                raise PuzzleError("a sweep carries 32-bit words and stands outside every other loop")
            effects = self._effects = []
            condition, results = going(index, variables), body(index, list(variables))
            self._effects = None
        if not isinstance(condition, Word) or condition.bits != 1:
            raise PuzzleError("a sweep's `going` must return a comparison of words")
        return close_loop(Op.SWEEP, level, condition, state, results, effects)

    def effort(self, gap: int, lanes: int) -> Effort:
        """A model speaks only for the lines that its hash vouched for."""
        if self.effort_model and not self._has_checked_lines:
            return self.effort_model(gap, lanes)
        return Effort(1 + gap, 1, in_step=gap == 1)

    @contextmanager
    def vouching(self, count: Word) -> Iterator[Word]:
        """For our own hashes, which promise to stay within the room for as many lines as this gives.

        That is checked once, instead of every line at each step.
        """
        last = select(count == 0, -1, count) if self.halves else (count - 1) // self._gap
        fits = last < given(PAD_LINES)
        self._vouched = True
        try:
            yield checked(select(fits, count, 1), fits, Fault.LINE)
        finally:
            self._vouched = False

    def store(self, line: Word, words: Sequence[Word], when: Word | None = None) -> None:
        """`when` may depend on the sweep's index and the job, but not on the lane."""
        self._effect(Op.STORE, when, line, words)

    def load(self, line: Word, otherwise: Sequence[Word], when: Word | None = None) -> list[Word]:
        """The line's words, or `otherwise` where `when` is false."""
        loaded = self._effect(Op.LOAD, when, line, otherwise)
        return [Word(Node(Op.PICK, 32, (loaded,), place)) for place in range(len(otherwise))]

    def prefetch(self, line: Word) -> None:
        """Name the line that the next step will load."""
        self._effect(Op.PREFETCH, None, line, ())

    def _effect(self, op: Op, when: Word | None, line: Word, words: Sequence[Word]) -> Node:
        if self._effects is None:
            raise PuzzleError("the scratchpad can be used only inside its sweep()")
        if self._gap > 1 and not self.heeds_gap:  # Its lines would lie past the end of the memory.
            raise PuzzleError("the hash ignores pad.gap: keep one line in that many, or set lookup_gap=1")
        if op is not Op.PREFETCH and not self.halves:
            self.line_words = self.line_words or len(words)
            if not words or len(words) != self.line_words:
                raise PuzzleError("a scratchpad's lines must all be of one size, a multiple of 16 words")
        when = u32(0) == 0 if when is None else when
        if op is not Op.PREFETCH and not self._vouched:
            self._has_checked_lines = True
            inside = line < given(PAD_LINES)
            line = checked(select(inside, line, 0), inside | ~when, Fault.LINE)
        args = (when, line, *words)
        node = Node(op, 0, tuple(word.node for word in args), next(self._numbers), LANE | loop_bit(0))
        self._effects.append(node)
        return node
