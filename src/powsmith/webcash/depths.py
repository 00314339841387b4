"""Which secret to use next, so that the master secret alone recovers everything.

Recovery walks a chain from depth 0 and gives up after `GAP` depths that the server has never seen. Counting
depths up would break that after 20 unpaid solutions in a row. So each chain has a *frontier*, the depth
after the last one known to be used on the server, and no secret is handed out `SPAN` or more beyond it.
Whichever of those are paid, in whatever order, fewer than `SPAN` unused depths lie before each.

The frontier is learnt from the server at each start. No file has to be right for this to hold.
"""

import itertools
from collections.abc import Container

from powsmith.webcash.client import Server
from powsmith.webcash.protocol import HEALTH_BATCH, Health, State
from powsmith.webcash.tokens import Chain
from powsmith.webcash.wallet import Wallet

GAP = 20
SPAN = 16


async def scan(
    wallet: Wallet, server: Server, chain: Chain, start: int, through: int, gap: int = GAP, tries: int = 1
) -> dict[int, Health]:
    """The used depths from `start` on: all before `through`, and on until `gap` in a row are unused."""
    used: dict[int, Health] = {}
    frontier = start
    while start < max(through, frontier + gap):
        depths = range(start, start + HEALTH_BATCH)
        healths = await server.health([wallet.secret(chain, depth) for depth in depths], tries)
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
            if used := await scan(self._wallet, server, self._chain, start, through=0):
                self.saw(max(used))
                return

    def saw(self, depth: int) -> None:
        """Note that the server has this depth's secret."""
        self.depth = max(self.depth, depth + 1)

    def choose(self, busy: Container[int | None]) -> int | None:
        """A depth within reach, if one is not busy: by preference one whose secret was never sent."""
        limit = self.depth + SPAN
        depths = itertools.chain(range(max(self.depth, self._recorded), limit), range(self.depth, limit))
        return next((depth for depth in depths if depth not in busy), None)
