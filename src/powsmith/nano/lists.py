"""Lists of roots, as people paste them and as programs feed them through a pipe."""

import codecs
import io
from collections.abc import Iterable, Iterator

from powsmith.nano.roots import usable_root

MAX_LINE = 1 << 20


def read_roots(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Yield the roots that each chunk completes, before reading on: their sender may be awaiting the work.

    Roots and addresses are separated by white space; a JSON block takes one line. A bad line raises after
    the roots before it have been yielded.
    """
    number = 0
    for lines in _lines(chunks):
        roots: list[bytes] = []
        for line in lines:
            number += 1
            try:
                if len(line) > MAX_LINE:
                    raise ValueError(f"it is longer than {MAX_LINE:,} characters")
                roots += map(usable_root, [line] if line.lstrip().startswith("{") else line.split())
            except ValueError as error:
                yield roots
                raise ValueError(f"line {number}: {error}") from None
        yield roots


def _lines(chunks: Iterable[bytes]) -> Iterator[list[str]]:
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder("utf-8-sig")("replace"), translate=True
    )
    rest = ""
    for chunk in chunks:
        *lines, rest = (rest + decoder.decode(chunk)).split("\n")
        yield lines
        if len(rest) > MAX_LINE:
            break
    yield [rest + decoder.decode(b"", final=True)]
