"""A message around a nonce, as a puzzle whose data are the prefix and the suffix as they are.

It serves any hash and needs no host, but each pair of lengths has a kernel of its own.
"""

from collections.abc import Callable
from functools import lru_cache, partial

from powsmith.compiler.kernel import DATA, fetch_bytes, given
from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, u32
from powsmith.puzzles.base import Attempt, Puzzle
from powsmith.puzzles.prefix.chains import Sha
from powsmith.puzzles.prefix.counter import Counter, Growing

Function = Callable[[Bytes], Bytes]

MOST_RAW_BYTES = 2048  # Compiling takes time for each block that is unrolled.
_MOST_UNROLLED = 4  # Whole blocks of the prefix, or of the suffix. More become a loop, where the hash allows.


def _whole_hash(function: Function, counter: Counter, before: int, attempt: Attempt) -> Bytes:
    return function(attempt.data[:before] + counter.traced(attempt) + attempt.data[before:])


def _looped_hash(chain: Sha, counter: Counter, before: int, attempt: Attempt) -> Bytes:
    """The same digest, with loops. Unrolled, 2 KiB of SHA-256 take a browser minutes to compile."""
    nonce = counter.traced(attempt)
    message = attempt.data[:before] + nonce + attempt.data[before:]
    padded = message + chain.padding(len(message))

    def absorb(state: list[Word], start: int, end: int) -> list[Word]:
        for block in padded[start:end].blocks(chain.block):
            state = chain.absorb(state, chain.words(block))
        return state

    def absorb_data(state: list[Word], start: int, end: int, place: int) -> list[Word]:
        """Blocks with no nonce and no padding, which stand at this byte of the data."""
        count, (word, skip) = (end - start) // chain.block, divmod(place, 4)

        def one_block(index: Word, state: list[Word]) -> list[Word]:
            # Not `data_at`, which would mark the puzzle as one that takes longer data.
            fetched = fetch_bytes(given(DATA) + word + index * (chain.block // 4), skip + chain.block)
            return chain.absorb(state, chain.words(fetched[skip:]))

        return repeat(count, one_block, state) if count > _MOST_UNROLLED else absorb(state, start, end)

    # The message, cut at the ends of blocks: prefix alone, those with the nonce, suffix alone, and the rest.
    nonce_start = before // chain.block * chain.block
    nonce_end = -(-(before + len(nonce)) // chain.block) * chain.block
    suffix_end = max(nonce_end, len(message) // chain.block * chain.block)
    state = absorb_data([u32(word) for word in chain.initial], 0, nonce_start, 0)
    state = absorb(state, nonce_start, nonce_end)
    state = absorb_data(state, nonce_end, suffix_end, nonce_end - len(nonce))
    return Bytes.of(absorb(state, suffix_end, len(padded)), chain.order)


@lru_cache(maxsize=1024)
def _raw_puzzle(
    name: str, hash: Function | Sha, digest_size: int, counter: Counter, before: int, after: int
) -> Puzzle:
    traced = partial(_looped_hash, hash) if isinstance(hash, Sha) else partial(_whole_hash, hash)
    return Puzzle(
        f"prefix-{name}",
        partial(traced, counter, before),
        data_size=before + after,
        digest_size=digest_size,
        nonces=counter.rows_and_nonces[1],
    )


class Raw:
    def __init__(
        self, name: str, hash: Function | Sha, digest_size: int, prefix: bytes, suffix: bytes
    ) -> None:
        if len(prefix) + len(suffix) > MOST_RAW_BYTES:
            raise ValueError(
                f"a raw job, or one with a hash of your own, is compiled for its lengths: the prefix and "
                f"the suffix may have {MOST_RAW_BYTES} bytes together, not {len(prefix) + len(suffix)}"
            )
        self._puzzle = partial(_raw_puzzle, name, hash, digest_size)
        self._prefix, self._suffix = prefix, suffix

    def beyond(self, size: int) -> int:
        return 0

    def blocks(self, size: int) -> int:
        """The hash's blocks are not known, but a shorter nonce never takes more of them."""
        return size

    def growing(self, size: int) -> None:
        return None

    def laid_out(self, counter: Counter, origin: int, growing: Growing | None) -> tuple[Puzzle, bytes]:
        before = self._prefix + counter.encoded(origin)[: counter.lead]
        return self._puzzle(counter, len(before), len(self._suffix)), before + self._suffix
