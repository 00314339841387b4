"""`python -m benchmarks`: every feature through every interface, beside its peers.

Each module here is one suite, with a function `run(device: str) -> Iterator[Figure]`. Its other public
generators are its parts, which can be run alone.
"""

from typing import NamedTuple

GAP = 1.2  # A figure that is slower than this is marked.


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    note: str = ""
    slower: float = 1  # Its time, over that of the best way to do the same work.
