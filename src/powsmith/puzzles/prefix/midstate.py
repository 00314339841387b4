"""The state after a prefix's whole blocks. Python takes seconds for each megabyte, so a long one is a job."""

from collections.abc import Callable, Sequence
from functools import cache, partial

from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, select
from powsmith.puzzles.base import Attempt, Job, Puzzle
from powsmith.puzzles.prefix.chains import MANY, Chain

Run = Callable[[Job, int], bytes]  # Gives the digest of one nonce of a job, by compiled code.
_PIECE = 64  # The longest digest. Keccak's state takes four.
_BATCH = 1 << 14  # Records in one job, which nothing interrupts.


def _absorbed(chain: Chain, attempt: Attempt) -> Bytes:
    """The data are a state, a count and that many records. The nonce picks a piece of the next state."""

    def absorb(index: Word, state: list[Word]) -> list[Word]:
        start = len(attempt.data) // 4 + index * (chain.record_size // 4)
        return chain.absorb(state, chain.words(attempt.data_at(start, chain.record_size)))

    [count] = attempt.data[-4:].words(32, "little")
    state = Bytes.of(repeat(count, absorb, chain.words(attempt.data[:-4])), chain.order)
    chosen, *others = (chain.words(piece) for piece in (state + bytes(-len(state) % _PIECE)).blocks(_PIECE))
    for number, piece in enumerate(others, 1):
        chosen = [select(attempt.nonce == number, new, old) for new, old in zip(piece, chosen, strict=True)]
    return Bytes.of(chosen, chain.order)


@cache
def _puzzle(chain: Chain) -> Puzzle:
    return Puzzle(
        "prefix-midstate",
        partial(_absorbed, chain),
        data_size=chain.state_size + 4,
        digest_size=_PIECE,
        nonces=-(-chain.state_size // _PIECE),
    )


def midstate(chain: Chain, records: Sequence[bytes], run: Run | None) -> bytes:
    if not run or len(records) < MANY:
        return chain.midstate(records)
    puzzle, state = _puzzle(chain), chain.packed(chain.initial)

    def job(batch: Sequence[bytes], self_test: Job | None) -> Job:
        return Job(
            puzzle, b"".join([state, len(batch).to_bytes(4, "little"), *batch]), 0, self_test=self_test
        )

    self_test = job(records[:2], None)
    for start in range(0, len(records), _BATCH):
        batch = job(records[start : start + _BATCH], self_test)
        state = b"".join(run(batch, piece) for piece in range(puzzle.nonces))[: chain.state_size]
    return state
