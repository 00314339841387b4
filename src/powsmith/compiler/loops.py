"""Counted loops that stay loops in the kernel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from powsmith.compiler import choices
from powsmith.compiler.bounds import largest
from powsmith.compiler.graph import INDEX, LANE, STEP, Node, Op, carried, loop_bit
from powsmith.compiler.words import Word, u32
from powsmith.errors import PuzzleError

Body = Callable[[Word, list[Word]], Sequence[Word]]
_depth = ContextVar("depth", default=0)
# For each level, the serial of the index of the loop that was opened last.
_opened: ContextVar[tuple[int, ...]] = ContextVar("opened", default=())


@contextmanager
def inside_loop(state: Sequence[Word]) -> Iterator[tuple[int, Word, list[Word]]]:
    """Trace a loop's body: gives its nesting level, its index and its variables."""
    if isinstance(state, Word) or not all(isinstance(word, Word) and word.bits > 1 for word in state):
        raise PuzzleError("a loop's state must be a list of words: wrap plain ints in u32() or u64()")
    level = _depth.get()
    index = Word(carried(level, INDEX, 32))
    _opened.set((*_opened.get()[:level], index.node.serial))
    variables = [Word(carried(level, key, word.bits)) for key, word in enumerate(state)]
    token = _depth.set(level + 1)
    try:
        yield level, index, variables
    finally:
        _depth.reset(token)


def _refuse_strays(level: int, roots: Sequence[Node]) -> None:
    """Loops of one level name their variables alike, so an earlier loop's would pass for this one's."""
    stack, seen = list(roots), set()
    while stack:
        node = stack.pop()
        if node.stage & loop_bit(level) and node not in seen:
            seen.add(node)
            stack += node.args
            if node.op is Op.CARRIED and node.serial < _opened.get()[level]:
                raise PuzzleError("a word from inside one loop is used in another: return it in the state")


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
    _refuse_strays(level, [control.node, *(word.node for word in results), *effects])
    args = (*(word.node for word in (control, *state, *results)), *effects)
    loop = Node(op, 0, args, (level, tuple(range(len(state)))))
    return [Word(Node(Op.PICK, word.bits, (loop,), key)) for key, word in enumerate(state)]


def repeat(count: Word | int, body: Body, state: Sequence[Word], unroll: int = 1) -> list[Word]:
    """Run `state = body(index, state)` for each index below `count`.

    The kernel's loop holds `unroll` copies of the body; with as many as `count` there is no loop at all.
    """
    if isinstance(count, Word):
        trips, unroll, rest = u32(count), 1, range(0)
    elif not isinstance(count, int) or count < 0 or unroll < 1:
        raise PuzzleError("repeat() takes a count of 0 or more, and unrolls 1 or more")
    else:
        whole = count // unroll if count > unroll else 0
        trips, rest = u32(whole), range(whole * unroll, count)
    if trips.node.op is not Op.CONST or int(trips):
        with inside_loop(state) as (level, trip, results):
            trip.node.most = max(0, largest(trips.node) - 1)
            for copy in range(unroll):
                results = list(body(trip * unroll + copy, results))
        state = close_loop(Op.LOOP, level, trips, state, results)
    for index in rest:
        state = body(u32(index), list(state))
    return list(state)


def _worth_a_loop(state: Sequence[Word], last_fed: Word | None) -> bool:
    """On constants a hash just computes. Fed words wait in an array, which only the lanes' own stage has."""
    if last_fed is None:
        return any(word.node.op is not Op.CONST for word in state)
    stage = last_fed.node.stage
    return bool(stage & LANE) or (not stage & STEP and any(word.node.stage & LANE for word in state))


def _array(words: Sequence[Word]) -> Callable[[Word], Word]:
    array = Node(Op.ARRAY, 0, tuple(word.node for word in words))
    return lambda index: Word(Node(Op.ELEMENT, words[0].bits, (array, index.node)))


def rounds(
    count: int,
    body: Body,
    state: Sequence[Word],
    alike: range,
    usual: int | None = None,
    feed: Callable[[int], Word] | None = None,
) -> list[Word]:
    """As `repeat`, but tuning chooses how many rounds stand in the loop. It starts from `usual`, or from all.

    Only the rounds that are `alike` go into the loop. Leave out the first, where much is constant, and the
    last, where much is dead. With `feed`, the body gets `feed(index)` in place of the index. Those words are
    computed outside the loop, each at its own stage. Then only a CPU makes a loop at all.
    """
    if not isinstance(alike, range) or alike.step != 1 or not 0 <= alike.start <= alike.stop <= count:
        raise PuzzleError(f"`alike` must be a range of the {count} rounds, such as range(1, {count - 1})")
    together = choices.roll(fed=bool(feed)) or (None if feed else usual) or len(alike)
    word_for = feed or u32

    def unrolled(indexes: range, state: Sequence[Word]) -> list[Word]:
        for index in indexes:
            state = body(word_for(index), list(state))
        return list(state)

    if together >= len(alike) or not _worth_a_loop(state, feed(alike[-1]) if feed else None):
        return unrolled(range(count), state)
    looped = alike[: len(alike) - len(alike) % together]
    state = unrolled(range(looped.start), state)
    word_at = _array([feed(index) for index in looped]) if feed else lambda trip: trip + looped.start
    state = repeat(len(looped), lambda trip, words: body(word_at(trip), words), state, together)
    return unrolled(range(looped.stop, count), state)
