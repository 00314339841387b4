"""scrypt's BlockMix and ROMix (RFC 7914, sections 4 and 5), over any mix of sixteen words."""

from collections.abc import Sequence
from functools import partial

from powsmith.compiler.scratchpad import Effort, Scratchpad
from powsmith.compiler.team import gather, spread
from powsmith.compiler.words import Word, select, u32
from powsmith.hashes.mixes import Mix

_CATCH_UP_COST = 1.3  # A step that can also catch up has more instructions.


def _effort(squares: int, gap: int, lanes: int) -> Effort:
    if gap == 1:
        return Effort(2, 1, in_step=True)
    if gap == 2 and squares == 2:
        return Effort(2.5, 1, in_step=True, halves=True)
    reads = (gap + 1) / 2
    # Lanes that run side by side all wait whenever one of them loads.
    return Effort(1 + reads * _CATCH_UP_COST, reads * (1 - (1 - 1 / reads) ** lanes), in_step=False)


def _xor(a: Sequence[Word], b: Sequence[Word]) -> list[Word]:
    return [x ^ y for x, y in zip(a, b, strict=True)]


def romix(mix: Mix, block: Sequence[Word], n: Word, pad: Scratchpad) -> list[Word]:
    """Throughout, each 64 bytes stand as the mix's square, and are spread over the lane's team."""
    pad.effort_model = partial(_effort, len(block) // 16)
    places = [start + place for start in range(0, len(block), 16) for place in mix.layout]
    own = spread([block[place] for place in places], pad.team)
    with pad.vouching(n) as lines:
        mixed = (_by_halves if pad.halves else _by_lines)(mix, own, lines, pad)
    by_place = dict(zip(places, gather(mixed, pad.team), strict=True))
    return [by_place[place] for place in range(len(block))]


def _block_mix(mix: Mix, block: Sequence[Word], team: int) -> list[Word]:
    square = 16 // team
    x, mixed = list(block[-square:]), []
    for start in range(0, len(block), square):
        x = mix(_xor(x, block[start : start + square]))
        mixed.append(x)
    return [word for part in mixed[::2] + mixed[1::2] for word in part]


def _integerify(x: Sequence[Word], n: Word, team: int) -> Word:
    return gather([x[-16 // team]], team)[0] & (n - 1)


def _by_lines(mix: Mix, block: Sequence[Word], n: Word, pad: Scratchpad) -> list[Word]:
    """With a gap, only every gap-th line is kept, and the others are computed again from the one before."""
    gap, size, team = pad.gap, len(block), pad.team

    def fill(i: Word, x: list[Word]) -> list[Word]:
        pad.store(i // gap, x, when=i % gap == 0)
        return _block_mix(mix, x, team)

    def read(_: Word, x: list[Word]) -> list[Word]:
        v = pad.load(_integerify(x, n, team), x)
        x = _block_mix(mix, _xor(x, v), team)
        pad.prefetch(_integerify(x, n, team))
        return x

    # Lanes are behind their lines by different amounts, and the slowest by twice the mean. So that none waits
    # for it, every step is one BlockMix of `v`, whatever that means for the lane: `ahead` counts the steps
    # since its load, and on the last of them `x` joins in and takes the result.
    def read_or_catch_up(_: Word, state: list[Word]) -> list[Word]:
        x, v, (ahead, left) = state[:size], state[size:-2], state[-2:]
        j = _integerify(x, n, team)
        v = pad.load(j // gap, v, when=ahead == 0)
        arrived = (ahead == j % gap) & (left != 0)
        mask = select(arrived, -1, 0)
        v = _block_mix(mix, _xor(v, [word & mask for word in x]), team)
        x = [select(arrived, new, old) for new, old in zip(v, x, strict=True)]
        pad.prefetch(_integerify(x, n, team) // gap)
        return [*x, *v, select(arrived, 0, ahead + 1), left + mask]

    x = pad.sweep(lambda i, _: i < n, fill, block)
    if gap == 1:
        return pad.sweep(lambda i, _: i < n, read, x)
    return pad.sweep(lambda _, state: state[-1] != 0, read_or_catch_up, [*x, *x, u32(0), n])[:size]


def _by_halves(mix: Mix, block: Sequence[Word], n: Word, pad: Scratchpad) -> list[Word]:
    """Gap 2 for a block of two squares, at the same cost for every lane: one more mix for each read.

    Of each block (a, b), only a ^ b is kept. BlockMix makes the next block's `a` as mix(a ^ b), so two
    neighbouring sums give the later block whole. The first block has no neighbour, and keeps its `a` there.
    """
    half, team = len(block) // 2, pad.team

    def fill(i: Word, x: list[Word]) -> list[Word]:
        a, b = x[:half], x[half:]
        pad.store(i, a, when=i == 0)
        pad.store(i + 1, _xor(a, b))
        return _block_mix(mix, x, team)

    def read(_: Word, x: list[Word]) -> list[Word]:
        j = _integerify(x, n, team)
        sums = pad.load(j, x)
        before, own = sums[:half], sums[half:]
        a = [select(j == 0, kept, mixed) for kept, mixed in zip(before, mix(before), strict=True)]
        # BlockMix of x ^ (a, b). Its first mix needs only their sum, and so need not wait for `a`.
        shared = _xor(x[half:], own)
        first = mix(_xor(shared, x[:half]))
        x = first + mix(_xor(_xor(shared, a), first))
        following = _integerify(x, n, team)
        pad.prefetch(following)
        pad.prefetch(following + 1)
        return x

    return pad.sweep(lambda i, _: i < n, read, pad.sweep(lambda i, _: i < n, fill, block))
