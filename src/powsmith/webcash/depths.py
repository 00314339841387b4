"""Which secret to use next, so that the master secret alone recovers everything.

Recovery walks a chain from depth 0 and gives up after `GAP` depths that the server has never seen. Counting
depths up would break that after 20 unpaid solutions in a row. So each chain has a *frontier*, the depth
after the last one known to be used on the server, and no secret is handed out `SPAN` or more beyond it.
Whichever of those are paid, in whatever order, fewer than `SPAN` unused depths lie before each.

The frontier is learnt from the server at each start. No file has to be right for this to hold.

One rule comes before that: a secret that the wallet holds is never handed out, whatever the server says of
it. Where those fill the span, the next free depth is taken, and recovery needs its own, longer, patience.
"""

import itertools
from collections.abc import Collection, Container
from typing import NamedTuple

from powsmith.errors import PowsmithError
from powsmith.webcash.client import EXAMINED_AT_ONCE, Server
from powsmith.webcash.contents import Contents
from powsmith.webcash.protocol import Health, State
from powsmith.webcash.tokens import RECOVERY_GAP, Chain
from powsmith.webcash.wallet import Wallet

GAP = 20  # The reference client's.
SPAN = 16
LONGEST_SCAN = 10_000_000  # Above the 6 million solutions of the public server's first eleven epochs.


class Place(NamedTuple):
    chain: Chain
    depth: int


def locate(contents: Contents, secrets: Collection[str]) -> dict[str, Place]:
    """Where on the wallet's chains these lie, for those that do."""
    places: dict[str, Place] = {}
    for chain in Chain:
        # Newest first, since that is where an interrupted command leaves them.
        for depth in range(contents.depths[chain.name] + GAP)[::-1][:LONGEST_SCAN]:
            if len(places) == len(secrets):
                return places
            if (secret := contents.secret(chain, depth)) in secrets:
                places[secret] = Place(chain, depth)
    return places


async def scan(
    contents: Contents, server: Server, chain: Chain, start: int, through: int, gap: int = GAP, tries: int = 1
) -> dict[int, Health]:
    """The used depths from `start` on: all before `through`, and on until `gap` in a row are unused."""
    used: dict[int, Health] = {}
    frontier, limit = start, start + LONGEST_SCAN
    while start < (end := max(through, frontier + gap)):
        if end > limit:
            raise PowsmithError(f"the {chain.name} chain is over {LONGEST_SCAN:,} deep, too deep to search")
        depths = range(start, start + EXAMINED_AT_ONCE)
        healths = await server.cross_examine([contents.secret(chain, depth) for depth in depths], tries)
        for depth, health in zip(depths, healths, strict=True):
            if health.state is not State.UNKNOWN:
                used[depth], frontier = health, depth + 1
        start = depths.stop
    return used


class Frontier:
    def __init__(self, wallet: Wallet, chain: Chain) -> None:
        self._wallet, self._chain = wallet, chain
        self.depth = 0

    @property
    def _recorded(self) -> int:
        return self._wallet.contents.depths[self._chain.name]

    async def survey(self, server: Server) -> None:
        """The wallet's own count is only a hint: a backup's is behind, and failures leave it ahead."""
        for start in dict.fromkeys([max(0, self._recorded - GAP), 0]):
            if await self._scan_from(server, start):
                return

    async def catch_up(self, server: Server) -> None:
        """With whatever a copy of the wallet has used since the survey."""
        await self._scan_from(server, self.depth)

    async def _scan_from(self, server: Server, start: int) -> bool:
        """Return whether any depth was in use."""
        used = await scan(self._wallet.contents, server, self._chain, start, through=0)
        if used:
            self.saw(max(used))
        return bool(used)

    def saw(self, depth: int) -> None:
        """Note that the server has this depth's secret."""
        self.depth = max(self.depth, depth + 1)

    def choose(self, busy: Container[int | None]) -> int | None:
        """A depth within reach, if one is not busy: by preference one whose secret was never sent."""
        contents = self._wallet.contents
        holds = contents.holds()

        def free(depth: int) -> bool:
            return depth not in busy and not holds(contents.secret(self._chain, depth))

        limit = self.depth + SPAN
        depths = itertools.chain(range(max(self.depth, self._recorded), limit), range(self.depth, limit))
        if (depth := next(filter(free, depths), None)) is not None:
            return depth
        for depth in range(self.depth, self.depth + RECOVERY_GAP):
            if depth in busy:  # Once that is settled, it is free or the frontier has passed it.
                return None
            if free(depth):
                return depth
        raise PowsmithError(
            f"{self._wallet.path} holds {RECOVERY_GAP:,} secrets in a row that the server does not know: "
            f"they may be coins on another, so mine into a new wallet"
        )
