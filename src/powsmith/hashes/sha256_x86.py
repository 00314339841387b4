"""SHA-256's compression with the x86 SHA extensions (Intel's manual, volume 2, SHA256RNDS2 and its kin)."""

from collections.abc import Iterable, Iterator, Sequence

from powsmith.compiler.native import Instruction, add_quads, as_quad
from powsmith.compiler.words import Word, u32
from powsmith.hashes.sha256_rounds import K, one_round, sigma0, sigma1

Quad = Sequence[Word]


def _split(state: Sequence[Word]) -> tuple[Quad, Quad]:
    a, b, c, d, e, f, g, h = state
    return [h, g, d, c], [f, e, b, a]


def _merge(hgdc: Quad, feba: Quad) -> list[Word]:
    (h, g, d, c), (f, e, b, a) = hgdc, feba
    return [a, b, c, d, e, f, g, h]


def _two_rounds(hgdc: Quad, feba: Quad, words: Quad) -> Quad:
    return _split(one_round(one_round(_merge(hgdc, feba), words[0]), words[1]))[1]


def _start_words(oldest: Quad, following: Quad) -> Quad:
    return [word + sigma0(after) for word, after in zip(oldest, [*oldest[1:], following[0]], strict=True)]


def _finish_words(started: Quad, newest: Quad) -> Quad:
    words = list(newest)
    for word in started:
        words.append(word + sigma1(words[-2]))
    return words[4:]


RNDS2 = Instruction("llvm.x86.sha256rnds2", _two_rounds)
MSG1 = Instruction("llvm.x86.sha256msg1", _start_words)
MSG2 = Instruction("llvm.x86.sha256msg2", _finish_words)


def _schedule(block: Sequence[Word]) -> Iterator[Quad]:
    """With the constants added. Each quad is traced just before its rounds."""
    w = list(block)
    for t in range(0, 64, 4):
        if t >= 16:
            w += MSG2(add_quads(MSG1(w[-16:-12], w[-12:-8]), w[-7:-3]), w[-4:])
        yield add_quads(w[t : t + 4], [u32(k) for k in K[t : t + 4]])


def rounds(state: Sequence[Word], schedule: Iterable[Quad]) -> list[Word]:
    older, newer = start = _split(state)
    for words in schedule:
        older = RNDS2(older, newer, words)
        newer = RNDS2(newer, older, as_quad([*words[2:]] * 2))
    return _merge(add_quads(start[0], older), add_quads(start[1], newer))


def compress(state: Sequence[Word], block: Sequence[Word]) -> list[Word]:
    return rounds(state, _schedule(block))
