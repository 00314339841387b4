"""The address puzzles as `hash`, `scan`, `bench` and `kernel` take them: one message, cut into fields."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

from powsmith.puzzles import create2, create3, createx, solana
from powsmith.puzzles.base import Job
from powsmith.puzzles.conditions import Condition, Mask, Ranges

# Prefixes that nobody will meet, of the kinds that `powsmith salt` makes.
_HEX_PREFIX = Mask(b"\xff" * 12 + bytes(8), bytes(20))
_BASE58_PREFIX = Ranges([(58**42 * 9, 58**42 * 9 + 58**25), (58**43 * 9, 58**43 * 9 + 58**26)])


class Scheme(NamedTuple):
    fields: dict[str, int]  # Their names and sizes.
    address: Callable[..., bytes]  # Of the fields.
    make: Callable[..., Job]  # Of the fields and a target.
    hard: Condition

    def _cut(self, message: bytes) -> list[bytes]:
        if len(message) != sum(self.fields.values()):
            layout = ", ".join(f"{name} ({size})" for name, size in self.fields.items())
            raise ValueError(
                f"the message is {sum(self.fields.values())} bytes, not {len(message)}: {layout}"
            )
        return [message[start:stop] for start, stop in pairwise([0, *accumulate(self.fields.values())])]

    def digest(self, message: bytes) -> bytes:
        return self.address(*self._cut(message))

    def job(self, message: bytes, target: int) -> Job:
        return self.make(*self._cut(message), target)

    def sample(self) -> Job:
        return self.make(*self._cut(bytes(range(sum(self.fields.values())))), self.hard)


SCHEMES = {
    "create2": Scheme(
        {"deployer": 20, "salt": 32, "code hash": 32}, create2.address, create2.job, _HEX_PREFIX
    ),
    "create3": Scheme({"factory": 20, "salt": 32}, create3.address, create3.job, _HEX_PREFIX),
    "createx": Scheme({"caller as a word": 32, "salt": 32}, createx.address, createx.job, _HEX_PREFIX),
    "solana": Scheme({"base": 32, "seed": 32, "owner": 32}, solana.address, solana.job, _BASE58_PREFIX),
}
