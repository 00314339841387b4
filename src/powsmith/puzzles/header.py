"""Block headers: the version first, the bits and the nonce last, all little-endian."""

from powsmith.puzzles.base import Solution


def target_from_bits(bits: int) -> int:
    size, negative, top_bytes = bits >> 24, bits & 0x800000, bits & 0x7FFFFF
    target = (top_bytes << 8 * size) >> 24
    if negative or not 0 < target < 1 << 256:
        raise ValueError(f"bits {bits:08x} are no valid target: it is zero, negative or too large")
    return target


def target(header: bytes) -> int:
    return target_from_bits(int.from_bytes(header[-8:-4], "little"))


def version(header: bytes, mask: int, row: int) -> int:
    """Row k has the k-th lowest of the versions that differ from the header's only within the mask."""
    rolled = int.from_bytes(header[:4], "little") & ~mask
    while row:
        lowest = mask & -mask
        if row & 1:
            rolled |= lowest
        mask, row = mask ^ lowest, row >> 1
    return rolled


def attempted(header: bytes, row: int, nonce: int, version_mask: int = 0) -> bytes:
    rolled = version(header, version_mask, row)
    return rolled.to_bytes(4, "little") + header[4:-4] + nonce.to_bytes(4, "little")


def solved(header: bytes, solution: Solution, version_mask: int = 0) -> bytes:
    return attempted(header, solution.row, solution.nonce, version_mask)
