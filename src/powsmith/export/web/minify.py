"""A shorter text of a generated shader, which is most of a page's download.

The renderer writes one operation a line, each with a name that is never used again for another. Those names
are what does not compress, so most are done away with. The operations stay the same.
"""

import re
from collections import Counter

_NAME = re.compile(r"\bv\d+\b")
_LET = re.compile(r"let (v\d+) = (.*);")
_LONGEST = 200  # Characters of an expression that is moved. Drivers limit how deeply they nest.


def _movable(expression: str) -> bool:
    """Atomics keep their order. Literals alone stay too: their overflow is an error, unlike a `let`'s."""
    return bool(_NAME.search(expression)) and "atomic" not in expression and len(expression) <= _LONGEST


def _inlined(lines: list[str]) -> list[str]:
    """A value that only the next `let` uses is written in its place there."""
    mentions = Counter(name for line in lines for name in _NAME.findall(line))
    kept: list[str] = []
    for line in lines:
        while kept and _LET.fullmatch(line) and (before := _LET.fullmatch(kept[-1])):
            name, expression = before.groups()
            if mentions[name] != 2 or name not in _NAME.findall(line) or not _movable(expression):
                break
            line = re.sub(rf"\b{name}\b", f"({expression})", line)
            kept.pop()
        kept.append(line)
    return kept


def minified(wgsl: str) -> str:
    lines = [line.partition("//")[0].strip() for line in wgsl.splitlines()]
    # Only a word needs a space to part it from the next.
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(_inlined(lines)))
