"""Pool and solo mining.

    settings -> sources (stratum/, solo/) -> failover -> dispatch -> the engine
                   ^                                        |
                   +---------------- shares ----------------+

A `Source` talks to one server and offers `Work`. `failover` keeps the sources connected and picks whose
work counts, `dispatch` cuts that work into searches, and `ledger` sees that none is cut twice.
What differs from chain to chain is in `coins`.
"""

from powsmith.mining.calls import find_genesis, mine_blocks
from powsmith.mining.first_block import Genesis
from powsmith.mining.work import Block

__all__ = ["Block", "Genesis", "find_genesis", "mine_blocks"]
