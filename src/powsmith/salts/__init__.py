"""Salts that give a contract or an account the address that you want.

    >>> from powsmith import salts
    >>> found = salts.create2(init_code="0x6001600155", starts_with="c0de").find()
    >>> salts.create2_address(found.salt, init_code="0x6001600155") == found.address
    True

Computing an address loads no back end; the first search does. The manual is docs/salts.md.
"""

from powsmith.salts.code import init_code
from powsmith.salts.ethereum import (
    DEFAULT_DEPLOYER,
    Found,
    create2,
    create2_address,
    create3,
    create3_address,
    createx,
    createx_address,
    safe,
    safe_address,
)
from powsmith.salts.goal import Goal, Options, Stream
from powsmith.salts.hooks import HOOK_FLAGS
from powsmith.salts.masters import Master, tempo, tempo_master_id
from powsmith.salts.patterns import Pattern
from powsmith.salts.seeds import Account, solana, solana_address

__all__ = [
    "DEFAULT_DEPLOYER",
    "HOOK_FLAGS",
    "Account",
    "Found",
    "Goal",
    "Master",
    "Options",
    "Pattern",
    "Stream",
    "create2",
    "create2_address",
    "create3",
    "create3_address",
    "createx",
    "createx_address",
    "init_code",
    "safe",
    "safe_address",
    "solana",
    "solana_address",
    "tempo",
    "tempo_master_id",
]
