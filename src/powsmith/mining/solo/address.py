"""Payout addresses. A reward sent to the wrong script is gone, so anything doubtful is refused."""

from typing import NamedTuple

import base58
import bech32m


class Network(NamedTuple):
    coin: str
    chains: tuple[str, ...]  # As `getblockchaininfo` names them.
    key_prefix: int
    script_prefix: int
    segwit_prefix: str

    def __str__(self) -> str:
        return f"{self.coin} {self.chains[0]}"


# Litecoin's nodes still take Bitcoin's script prefixes too. Such an address is far more likely a mistake.
NETWORKS = (
    Network("Bitcoin", ("main",), 0x00, 0x05, "bc"),
    Network("Bitcoin", ("test", "testnet4", "signet"), 0x6F, 0xC4, "tb"),
    Network("Bitcoin", ("regtest",), 0x6F, 0xC4, "bcrt"),
    Network("Litecoin", ("main",), 0x30, 0x32, "ltc"),
    Network("Litecoin", ("test",), 0x6F, 0x3A, "tltc"),
    Network("Litecoin", ("regtest",), 0x6F, 0x3A, "rltc"),
)
COINS = {"sha256d": "Bitcoin", "scrypt": "Litecoin"}


class Payout(NamedTuple):
    script: bytes
    networks: tuple[Network, ...]  # Test networks share prefixes.

    def require(self, coin: str, chain: str | None = None) -> None:
        """Raise unless the address belongs to this coin and, if one is named, to this chain."""
        if not any(n.coin == coin and (chain is None or chain in n.chains) for n in self.networks):
            own = [n for n in self.networks if n.coin == coin] or self.networks
            wanted = f"the node is on {coin} {chain}" if chain else f"the algorithm is {coin}'s"
            raise ValueError(f"the payout address is for {' or '.join(map(str, own))}, but {wanted}")


def parse_payout(text: str) -> Payout:
    """Errors do not repeat the text, which may be a private key pasted by mistake."""
    address = text.strip()
    prefix = address.lower().rpartition("1")[0]
    if prefix in ("ltcmweb", "tmweb"):
        raise ValueError("a block cannot pay an MWEB address; use a legacy or a bech32 one")
    segwit = tuple(network for network in NETWORKS if network.segwit_prefix == prefix)
    try:
        if len(address) > 90:
            raise ValueError
        if segwit:
            version, program = bech32m.decode(prefix, address)
        else:
            payload = base58.b58decode_check(address)
    except (ValueError, IndexError):
        raise ValueError("the payout address is mistyped or no address: its checksum is wrong") from None
    return Payout(_witness_script(version, bytes(program)), segwit) if segwit else _legacy(payload)


def _witness_script(version: int, program: bytes) -> bytes:
    if (version, len(program)) not in ((0, 20), (0, 32), (1, 32)):
        raise ValueError("the payout address is of a future segwit type, which anyone could spend from")
    return bytes([version and 0x50 + version, len(program)]) + program


def _legacy(payload: bytes) -> Payout:
    if len(payload) == 21:
        prefix, digest = payload[0], payload[1:]
        if networks := tuple(network for network in NETWORKS if network.key_prefix == prefix):
            return Payout(b"\x76\xa9\x14" + digest + b"\x88\xac", networks)  # Pay to public key hash.
        if networks := tuple(network for network in NETWORKS if network.script_prefix == prefix):
            return Payout(b"\xa9\x14" + digest + b"\x87", networks)  # Pay to script hash.
    raise ValueError("the payout address is neither Bitcoin's nor Litecoin's")
