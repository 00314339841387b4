"""scrypt's BlockMix and ROMix (RFC 7914, sections 4 and 5), over any mix of sixteen words."""

from collections.abc import Sequence

from powsmith.compiler.scratchpad import Effort, Scratchpad
from powsmith.compiler.team import gather, spread
from powsmith.compiler.words import Word, select, u32
from powsmith.hashes.mixes import Mix

_LOCKSTEP_GAP = 2  # Up to this gap, all lanes take the same steps.
_CATCH_UP_COST = 1.3  # A step that can also catch up has more instructions.


def _effort(gap: int, lanes: int) -> Effort:
    if gap <= _LOCKSTEP_GAP:
        return Effort(1 + gap, 1, in_step=True)
    reads = (gap + 1) / 2
    # Lanes that run side by side all wait whenever one of them loads.
    return Effort(1 + reads * _CATCH_UP_COST, reads * (1 - (1 - 1 / reads) ** lanes), in_step=False)


def _xor(a: Sequence[Word], b: Sequence[Word]) -> list[Word]:
    return [x ^ y for x, y in zip(a, b, strict=True)]


def romix(mix: Mix, block: Sequence[Word], n: Word, pad: Scratchpad) -> list[Word]:
    """Throughout, each 64 bytes stand as the mix's square, and are spread over the lane's team."""
    pad.effort = _effort
    places = [start + place for start in range(0, len(block), 16) for place in mix.layout]
    with pad.vouching(n) as lines:
        mixed = _romix(mix, spread([block[place] for place in places], pad.team), lines, pad)
    by_place = dict(zip(places, gather(mixed, pad.team), strict=True))
    return [by_place[place] for place in range(len(block))]


def _romix(mix: Mix, block: Sequence[Word], n: Word, pad: Scratchpad) -> list[Word]:
    """With a gap, only every gap-th line is kept, and the others are computed again from the one before."""
    gap, size, square = pad.gap, len(block), 16 // pad.team

    def block_mix(block: Sequence[Word]) -> list[Word]:
        x, mixed = list(block[-square:]), []
        for start in range(0, size, square):
            x = mix(_xor(x, block[start : start + square]))
            mixed.append(x)
        return [word for part in mixed[::2] + mixed[1::2] for word in part]

    def integerify(x: Sequence[Word]) -> Word:
        return gather([x[-square]], pad.team)[0] & (n - 1)

    def fill(i: Word, x: list[Word]) -> list[Word]:
        pad.store(i // gap, x, when=i % gap == 0)
        return block_mix(x)

    def read(_: Word, x: list[Word]) -> list[Word]:
        j = integerify(x)
        v = pad.load(j // gap, x)
        for behind in range(1, gap):
            v = [select(j % gap >= behind, new, old) for new, old in zip(block_mix(v), v, strict=True)]
        x = block_mix(_xor(x, v))
        pad.prefetch(integerify(x) // gap)
        return x

    # Lanes are behind their lines by different amounts, and in `read` all wait for the slowest, which at a
    # large gap is twice the mean. Here every step is one BlockMix of `v`, whatever that means for the lane:
    # `ahead` counts the steps since its load, and on the last of them `x` joins in and takes the result.
    def read_or_catch_up(_: Word, state: list[Word]) -> list[Word]:
        x, v, (ahead, left) = state[:size], state[size:-2], state[-2:]
        j = integerify(x)
        v = pad.load(j // gap, v, when=ahead == 0)
        arrived = (ahead == j % gap) & (left != 0)
        mask = select(arrived, -1, 0)
        v = block_mix(_xor(v, [word & mask for word in x]))
        x = [select(arrived, new, old) for new, old in zip(v, x, strict=True)]
        pad.prefetch(integerify(x) // gap)
        return [*x, *v, select(arrived, 0, ahead + 1), left + mask]

    x = pad.sweep(lambda i, _: i < n, fill, block)
    if gap <= _LOCKSTEP_GAP:
        return pad.sweep(lambda i, _: i < n, read, x)
    return pad.sweep(lambda _, state: state[-1] != 0, read_or_catch_up, [*x, *x, u32(0), n])[:size]
