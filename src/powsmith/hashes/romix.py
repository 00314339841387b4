"""scrypt's BlockMix and ROMix (RFC 7914, sections 4 and 5), over any mix of sixteen words."""

from collections.abc import Callable, Sequence

from powsmith.compiler.scratchpad import Scratchpad
from powsmith.compiler.words import Word, select, u32

Mix = Callable[[Sequence[Word]], list[Word]]


def _xor(a: Sequence[Word], b: Sequence[Word]) -> list[Word]:
    return [x ^ y for x, y in zip(a, b, strict=True)]


def block_mix(mix: Mix, block: Sequence[Word]) -> list[Word]:
    x, mixed = list(block[-16:]), []
    for start in range(0, len(block), 16):
        x = mix(_xor(x, block[start : start + 16]))
        mixed.append(x)
    return [word for part in mixed[::2] + mixed[1::2] for word in part]


def romix(mix: Mix, block: Sequence[Word], n: Word, pad: Scratchpad) -> list[Word]:
    """With a gap, only every gap-th row is kept, and the others are computed again from the one before."""
    gap, size = pad.gap, len(block)

    def integerify(x: Sequence[Word]) -> Word:
        return x[-16] & (n - 1)

    def fill(i: Word, x: list[Word]) -> list[Word]:
        pad.store(i // gap, x, when=i % gap == 0)
        return block_mix(mix, x)

    def read(_: Word, x: list[Word]) -> list[Word]:
        x = block_mix(mix, _xor(x, pad.load(integerify(x), x)))
        pad.prefetch(integerify(x))
        return x

    # Lanes are behind their rows by different amounts. If each looped until it had caught up, all would wait
    # for the slowest. Instead every step is one BlockMix of `v`, whatever that means for the lane: `ahead`
    # counts the steps since its load, and on the last of them `x` joins in and takes the result.
    def read_or_catch_up(_: Word, state: list[Word]) -> list[Word]:
        x, v, (ahead, left) = state[:size], state[size:-2], state[-2:]
        j = integerify(x)
        v = pad.load(j // gap, v, when=ahead == 0)
        arrived = (ahead == j % gap) & (left != 0)
        mask = select(arrived, -1, 0)
        v = block_mix(mix, _xor(v, [word & mask for word in x]))
        x = [select(arrived, new, old) for new, old in zip(v, x, strict=True)]
        pad.prefetch(integerify(x) // gap, when=arrived)
        return [*x, *v, select(arrived, -1 if pad.patient else 0, ahead + 1), left + mask]

    x = pad.sweep(lambda i, _: i < n, fill, block)
    if gap == 1:
        return pad.sweep(lambda i, _: i < n, read, x)
    return pad.sweep(lambda _, state: state[-1] != 0, read_or_catch_up, [*x, *x, u32(0), n])[:size]
