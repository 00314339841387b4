"""`python -m benchmarks`: every feature through every interface, beside its peers.

Each module here is one suite, with a function `run(device: str) -> Iterator[Figure]`.
"""

from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    note: str = ""
