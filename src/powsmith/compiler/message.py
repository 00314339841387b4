"""Byte strings made of words, so that messages are laid out as their specifications say."""

from collections.abc import Iterable, Sequence
from typing import Literal

from powsmith.compiler.graph import Node, Op
from powsmith.compiler.simplify import make
from powsmith.compiler.words import Word, halves, join, u32
from powsmith.errors import PuzzleError

Order = Literal["big", "little"]
# A constant, or one byte of a 32-bit node, counted from the least significant.
_Byte = int | tuple[Node, int]


def is_little(order: Order) -> bool:
    if order not in ("big", "little"):
        raise PuzzleError(f'the byte order is "big" or "little", not {order!a}')
    return order == "little"


class Bytes:
    """An immutable string of traced bytes: concatenate with `+`, cut with slices, read with `words`.

    It only remembers where each byte came from, so bytes that stay together cost no operations.
    """

    __slots__ = ("_parts",)

    def __init__(self, parts: Iterable[_Byte] = b"") -> None:
        if isinstance(parts, str | Word):
            raise PuzzleError('Bytes are made from bytes: write b"text", or Bytes.of([word], order)')
        self._parts = tuple(parts)

    @classmethod
    def of(cls, words: Iterable[Word], order: Order) -> "Bytes":
        if isinstance(words, Word):
            raise PuzzleError("Bytes.of() takes a list of words: write Bytes.of([word], order)")
        parts: list[_Byte] = []
        for word in words:
            if not isinstance(word, Word):
                raise PuzzleError("Bytes.of() takes words: wrap a plain int in u32() or u64()")
            nodes = [half.node for half in (halves(word) if word.bits == 64 else [u32(word)])]
            little: list[_Byte] = [
                node.imm >> 8 * k & 255 if node.op is Op.CONST else (node, k)
                for node in nodes
                for k in range(4)
            ]
            parts += little if is_little(order) else little[::-1]
        return cls(parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, cut: slice) -> "Bytes":
        if not isinstance(cut, slice):
            raise PuzzleError("Bytes are cut with slices, such as data[3:4], and read with words()")
        return Bytes(self._parts[cut])

    def __add__(self, other: "Bytes | bytes") -> "Bytes":
        if not isinstance(other, Bytes | bytes):
            raise PuzzleError('only Bytes or bytes join Bytes: write b"text", or Bytes.of([word], order)')
        return Bytes(self._parts + (other._parts if isinstance(other, Bytes) else tuple(other)))

    def __radd__(self, other: bytes) -> "Bytes":
        return Bytes(other) + self

    def __bytes__(self) -> bytes:
        """The value of a constant string."""
        constants = [part for part in self._parts if isinstance(part, int)]
        if len(constants) < len(self):
            raise PuzzleError("traced Bytes are no Python bytes, as their value is known only on the device")
        return bytes(constants)

    def blocks(self, size: int) -> list["Bytes"]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    def words(self, bits: int, order: Order) -> list[Word]:
        if bits not in (32, 64) or len(self) % (bits // 8):
            raise PuzzleError(f"{len(self)} bytes are not whole {bits}-bit words: pad to 32- or 64-bit ones")
        littles = [block._parts[:: 1 if is_little(order) else -1] for block in self.blocks(bits // 8)]
        return [_pack(p) if bits == 32 else join(_pack(p[:4]), _pack(p[4:])) for p in littles]


def _pack(little: Sequence[_Byte]) -> Word:
    word = u32(sum(part << 8 * place for place, part in enumerate(little) if isinstance(part, int)))
    sources: dict[Node, dict[int, int]] = {}
    for place, part in enumerate(little):
        if not isinstance(part, int):
            sources.setdefault(part[0], {})[place] = part[1]
    for node, picks in sources.items():
        # Bytes that move by one distance move together. Reversing the source first may give fewer moves.
        moves, reversed_moves = _moves(picks), _moves({place: 3 - k for place, k in picks.items()})
        if len(reversed_moves) < len(moves):
            node, moves = make(Op.BSWAP, 32, (node,)), reversed_moves
        for distance, mask in moves.items():
            moved = Word(node) << distance if distance > 0 else Word(node) >> -distance
            survivors = (0xFFFFFFFF << distance if distance > 0 else 0xFFFFFFFF >> -distance) & 0xFFFFFFFF
            word |= moved if mask == survivors else moved & mask
    return word


def _moves(picks: dict[int, int]) -> dict[int, int]:
    masks: dict[int, int] = {}
    for place, k in picks.items():
        masks[8 * (place - k)] = masks.get(8 * (place - k), 0) | 255 << 8 * place
    return masks


def decimal(number: Word, digits: int) -> Bytes:
    """The number's last `digits` decimal digits as ASCII text, with leading zeros."""
    text = Bytes()
    for _ in range(digits):
        text = Bytes.of([u32(number % 10) + ord("0")], "little")[:1] + text
        number //= 10
    return text
