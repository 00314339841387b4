"""Hands out every attempt at most once, whatever a server repeats or changes.

Job ids, extranonces and clean flags are the server's word, and two different jobs can spell the same
header. So the ledger goes by the header itself: for each one it knows the next nonce that nobody has had.
It leaves the version out, which makes a change of the rolling mask harmless too.
"""

from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from powsmith.mining.work import Work

# Over an hour of the fastest card's headers, in 4 MiB. Only a server that leaves little room for an
# extranonce can repeat a header at all, since every job starts from a random one.
REMEMBERED = 16_384


class Claim(NamedTuple):
    number: int
    header: bytes
    nonces: range


class Ledger:
    def __init__(self) -> None:
        self._next_nonce: OrderedDict[bytes, int] = OrderedDict()

    def claims(self, work: Work, size: int) -> Iterator[Claim]:
        """The rest of the work, at most `size` nonces at a time. A claim is spent once it is yielded."""
        for number in range(work.headers.count):
            header = work.headers.header(number)
            while nonces := self._take(header[4:-4], work.nonces, size):
                yield Claim(number, header, nonces)

    def _take(self, stem: bytes, allowed: range, size: int) -> range:
        start = max(allowed.start, self._next_nonce.pop(stem, 0))
        nonces = range(start, min(start + size, allowed.stop))
        self._next_nonce[stem] = start + len(nonces)
        if len(self._next_nonce) > REMEMBERED:
            self._next_nonce.popitem(last=False)
        return nonces
