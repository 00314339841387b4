"""Lists of roots, as people paste them and as programs feed them through a pipe."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

from powsmith.nano.roots import usable_roots
from powsmith.text import printable, unwrapped

MAX_ITEM = 8 << 20  # Characters in a line or a JSON value: 100,000 hashes, or 5,000 replies to block_info.

_LONGEST_WORD = 24  # An item this short is a heading or another column, and no damaged hash.

_BARE_TOKEN = re.compile(r"#.*|[{\[]|[^\s,;{\[]+")
# An unclosed string matches too. If it did not, each quote in it would start another scan of the line.
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]')
_NESTING = {"{": 1, "[": 1, "}": -1, "]": -1}


def read_roots(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Yield the roots that each chunk completes, before reading on: their sender may be awaiting the work.

    A bad item raises after the roots before it have been yielded.
    """
    items = _Items()
    roots: list[bytes] = []
    try:
        for lines in _lines(chunks):
            for line in lines:
                for item in items.ending_in(line):
                    roots += usable_roots(item)
            yield roots
            roots = []
        items.finish()
    except ValueError as error:
        yield roots
        raise ValueError(f"line {items.line_number}: {error}") from None


def read_text(chunks: Iterable[bytes]) -> str:
    """All of an input that holds one root, but its lines of comment."""
    text = io.StringIO()
    for lines in _lines(chunks):
        for line in lines:
            _check(line, text.tell())
            text.write("\n" if line.lstrip().startswith("#") else f"{line}\n")
    if not text.getvalue().strip():
        raise ValueError("no root is given, and the input is empty")
    return text.getvalue()


def _check(line: str, before: int) -> None:
    if before + len(line) > MAX_ITEM:
        raise ValueError(f"it is longer than {MAX_ITEM:,} characters")
    if "\0" in line[:4]:
        raise ValueError(
            "the input is UTF-16, as PowerShell's > writes, or is not text: "
            "save it as UTF-8, or pipe it from Get-Content"
        )


def _not_a_label(word: str) -> str:
    if len(word) <= _LONGEST_WORD:
        raise ValueError(
            f"'{printable(word)}' is no root, which has 64 hex digits or is an address: "
            "leave out headings and other columns, or put # before them"
        )
    return word


class _Items:
    """Cuts lines into hashes, addresses and JSON values. Only a JSON value may go on over several."""

    def __init__(self) -> None:
        self.line_number = 0  # Where the latest item began.
        self._lines = 0
        self._json = io.StringIO()  # A value whose brackets are still open.
        self._depth = 0

    def ending_in(self, line: str) -> Iterator[str]:
        self._lines += 1
        if not self._depth:
            self.line_number = self._lines
        _check(line, self._json.tell())
        position = 0
        while True:
            if not self._depth:
                token = _BARE_TOKEN.search(line, position)
                if token is None or token[0].startswith("#"):
                    return
                self.line_number = self._lines
                if token[0] not in _NESTING:
                    position = token.end()
                    if word := unwrapped(token[0]):
                        yield _not_a_label(word)
                    continue
                position = token.start()
            position = self._read_json(line, position)
            if self._depth:
                return
            text, self._json = self._json.getvalue(), io.StringIO()
            yield text

    def _read_json(self, line: str, start: int) -> int:
        """Take in the line up to the bracket that closes the value, and return where that is."""
        for token in _JSON_TOKEN.finditer(line, start):
            self._depth += _NESTING.get(token[0], 0)
            if not self._depth:
                self._json.write(line[start : token.end()])
                return token.end()
        self._json.write(f"{line[start:]}\n")
        return len(line)

    def finish(self) -> None:
        if self._depth:
            raise ValueError("the JSON that starts here is cut short: its brackets do not close")


def _lines(chunks: Iterable[bytes]) -> Iterator[list[str]]:
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder("utf-8-sig")("replace"), translate=True
    )
    rest = ""
    for chunk in chunks:
        lines = decoder.decode(chunk).split("\n")
        lines[0] = rest + lines[0]
        rest = lines.pop()
        yield lines
        if len(rest) > MAX_ITEM:
            break
    yield [rest + decoder.decode(b"", final=True)]
