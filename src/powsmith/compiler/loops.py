"""Counted loops that stay loops in the kernel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from powsmith.compiler.graph import INDEX, JOB, Node, Op, carried
from powsmith.compiler.words import Word, u32
from powsmith.errors import PuzzleError

Body = Callable[[Word, list[Word]], Sequence[Word]]
_depth = ContextVar("depth", default=0)
ROLL: ContextVar[int | None] = ContextVar("roll", default=None)  # See `rounds`. A kernel's form sets it.


@contextmanager
def inside_loop(state: Sequence[Word]) -> Iterator[tuple[int, Word, list[Word]]]:
    """Trace a loop's body: gives its nesting level, its index and its variables."""
    if isinstance(state, Word) or not all(isinstance(word, Word) and word.bits > 1 for word in state):
        raise PuzzleError("a loop's state must be a list of words: wrap plain ints in u32() or u64()")
    level = _depth.get()
    variables = [Word(carried(level, key, word.bits)) for key, word in enumerate(state)]
    token = _depth.set(level + 1)
    try:
        yield level, Word(carried(level, INDEX, 32)), variables
    finally:
        _depth.reset(token)


def close_loop(
    op: Op,
    level: int,
    control: Word,
    state: Sequence[Word],
    results: Sequence[Word],
    effects: Sequence[Node] = (),
) -> list[Word]:
    if [word.bits for word in state] != [getattr(word, "bits", None) for word in results]:
        raise PuzzleError("a loop's body must return as many words as it was given, of the same widths")
    args = (*(word.node for word in (control, *state, *results)), *effects)
    loop = Node(op, 0, args, (level, tuple(range(len(state)))))
    return [Word(Node(Op.PICK, word.bits, (loop,), key)) for key, word in enumerate(state)]


def repeat(count: Word | int, body: Body, state: Sequence[Word], unroll: int = 1) -> list[Word]:
    """Run `state = body(index, state)` for each index below `count`.

    The kernel's loop holds `unroll` copies of the body; with as many as `count` there is no loop at all.
    """
    if isinstance(count, Word):
        trips, unroll, rest = u32(count), 1, range(0)
        if trips.node.stage & ~JOB:
            raise PuzzleError("repeat() needs a count that depends on the job's data alone")
    else:
        whole = count // unroll if count > unroll else 0
        trips, rest = u32(whole), range(whole * unroll, count)
    if trips.node.op is not Op.CONST or int(trips):
        with inside_loop(state) as (level, trip, results):
            for copy in range(unroll):
                results = list(body(trip * unroll + copy, results))
        state = close_loop(Op.LOOP, level, trips, state, results)
    for index in rest:
        state = body(u32(index), list(state))
    return list(state)


def rounds(count: int, body: Body, state: Sequence[Word], alike: range, usual: int) -> list[Word]:
    """As `repeat`, but tuning chooses how many rounds stand in the loop. It starts from `usual`.

    Only the rounds that are `alike` go into the loop. Leave out the first, where much is constant, and the
    last, where much is dead.
    """
    together = count if all(word.node.op is Op.CONST for word in state) else ROLL.get() or usual
    for index in range(alike.start):
        state = body(u32(index), list(state))
    state = repeat(len(alike), lambda index, words: body(index + alike.start, words), state, together)
    for index in range(alike.stop, count):
        state = body(u32(index), list(state))
    return list(state)
