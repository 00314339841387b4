"""Transpose a square of vectors with the shuffles that every SIMD unit does quickly."""

from collections.abc import Callable, Sequence

# (size, a, b, picks): a vector of the picked elements of a and b, which are numbered one after the other.
Shuffle = Callable[[int, str, str, Sequence[int]], str]


def transpose(vectors: Sequence[str], shuffle: Shuffle) -> list[str]:
    """As many vectors as each has words: first within their blocks of four, then the blocks."""
    size = len(vectors)
    if size == 1:  # A single hash, whose line is already in order.
        return list(vectors)
    blocks = size // 4

    def interleave(four: Sequence[str]) -> list[str]:
        return [
            shuffle(size, four[k], four[k + 2], [4 * b + half + p for b in range(blocks) for p in pattern])
            for k in (0, 1)
            for half in (0, 2)
        ]

    def unzip_blocks(column: Sequence[str]) -> list[str]:
        return [
            shuffle(size, a, b, [4 * (2 * block + odd) + k for block in range(blocks) for k in range(4)])
            for odd in (0, 1)
            for a, b in zip(column[::2], column[1::2], strict=True)
        ]

    pattern = (0, size, 1, size + 1)
    quads = [interleave(interleave(vectors[start : start + 4])) for start in range(0, size, 4)]
    columns = [[quad[word] for quad in quads] for word in range(4)]
    for _ in range(blocks.bit_length() - 1):
        columns = [unzip_blocks(column) for column in columns]
    return [column[block] for block in range(blocks) for column in columns]
