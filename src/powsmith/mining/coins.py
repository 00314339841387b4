"""What the miner knows of each chain. A new coin is one record in `COINS`."""

from typing import Literal, NamedTuple

from powsmith.mining.headers import DIFFICULTY_ONE, displayed
from powsmith.puzzles import algorithms
from powsmith.puzzles.sha256d import digest as sha256d


class Network(NamedTuple):
    """One form of addresses, and the chains that use it."""

    chains: tuple[str, ...]  # As `getblockchaininfo` names them: Core's name first, then btcd's and others.
    key_prefix: int
    script_prefix: int
    segwit_prefix: str | None = None


class Coin(NamedTuple):
    name: str
    hash: str  # The algorithm, without its parameters.
    share_unit: int  # The target of a pool's difficulty 1.
    protocol: Literal["getblocktemplate", "getwork"] = "getblocktemplate"
    rules: tuple[str, ...] = ()  # Those that a client must name to get a template.
    networks: tuple[Network, ...] = ()
    genesis: str | None = None  # Of the main chain. Every coin calls that `main`, so this tells them apart.
    rolls_version: bool = False
    id_is_proof: bool = False  # A block is known by its proof of work, not by its header's SHA-256d.

    def block_id(self, header: bytes, proof: int) -> str:
        return f"{proof:064x}" if self.id_is_proof else displayed(sha256d(header))


MAIN = ("main", "mainnet")
_SCRYPT_UNIT = DIFFICULTY_ONE << 16

# The first coin of each hash stands for all of them where no address says more: in pools, and at genesis.
COINS = (
    Coin(
        "Bitcoin",
        "sha256d",
        DIFFICULTY_ONE,
        rules=("segwit",),
        networks=(
            Network(MAIN, 0x00, 0x05, "bc"),
            Network(("test", "testnet3", "testnet4", "signet"), 0x6F, 0xC4, "tb"),
            Network(("regtest",), 0x6F, 0xC4, "bcrt"),
            Network(("simnet",), 0x3F, 0x7B, "sb"),
        ),
        genesis="000000000019d6689c085ae165831e934ff763ae46a2a6c172b3f1b60a8ce26f",
        rolls_version=True,
    ),
    Coin(
        "Litecoin",
        "scrypt",
        _SCRYPT_UNIT,
        rules=("segwit", "mweb"),
        # Its nodes still take Bitcoin's script prefixes too. Such an address is far more likely a mistake.
        networks=(
            Network(MAIN, 0x30, 0x32, "ltc"),
            Network(("test", "testnet4"), 0x6F, 0x3A, "tltc"),
            Network(("regtest",), 0x6F, 0x3A, "rltc"),
        ),
        genesis="12a765e31ffd4059bada1e25190f6e98c99d9714d334efa41a195a7e7e04bfe2",
    ),
    Coin(
        "Dogecoin",
        "scrypt",
        _SCRYPT_UNIT,
        networks=(
            Network(MAIN, 0x1E, 0x16),
            Network(("test",), 0x71, 0xC4),
            Network(("regtest",), 0x6F, 0xC4),
        ),
        genesis="1a91e3dace36e2be3bf030a65679fe821aa1d6ef92e7c9902eb318182c355691",
    ),
    Coin("Yacoin", "scrypt-jane", _SCRYPT_UNIT, protocol="getwork", id_is_proof=True),
)


def coins_of(algorithm: str) -> list[Coin]:
    """The coins that are mined with an algorithm such as `scrypt:2048`. Raises `ValueError` if none is."""
    name = algorithms.parse_for_headers(algorithm).name
    if coins := [coin for coin in COINS if coin.hash == name]:
        return coins
    raise ValueError(f"no chain is mined with {name}: use {', '.join(dict.fromkeys(c.hash for c in COINS))}")
