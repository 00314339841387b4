"""Whom blocks pay. A reward sent to the wrong script is gone, so anything doubtful is refused."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import base58
import bech32m

from powsmith.mining import serial
from powsmith.mining.coins import COINS, Coin, Network
from powsmith.text import hex_bytes, unwrapped

_NETWORKS = [(coin, network) for coin in COINS for network in coin.networks]
_OTHER_CHAINS = "to pay any other chain, give --coinbase-script the scriptPubKey that validateaddress shows"

# In hex. A witness program is a version and one push; its soft fork is all that keeps others from spending.
_WITNESS_PROGRAM = re.compile(r"(?:00|5[1-9a-f]|60)(?:..){3,41}")
_PROTECTED_BY = {"0014": "segwit", "0020": "segwit", "5120": "taproot"}
_LEGACY = re.compile(r"76a914.{40}88ac|a914.{40}87|(?:210[23].{64}|4104.{128})ac")
_BARE_KEY_OR_HASH = re.compile(r"0[23].{64}|04.{128}|.{40}|.{64}")


class BadPayout(ValueError):
    """The payout does not suit the node's chain."""


class Payout(NamedTuple):
    script: bytes
    networks: tuple[tuple[Coin, Network], ...] = ()  # Test networks share prefixes; a script has none.
    soft_fork: str | None = None  # Without it, anyone can spend the output.

    def require(self, coins: Sequence[Coin], chain: str | None = None) -> None:
        """Raise unless an address belongs to one of these coins and, if one is named, to this chain."""
        own = [(coin, network) for coin, network in self.networks if coin in coins]
        if not self.networks or any(chain is None or chain in network.chains for _, network in own):
            return
        names = " or ".join(f"{coin.name} {network.chains[0]}" for coin, network in own or self.networks)
        if chain is None:
            raise BadPayout(f"the payout address is for {names}, which is not mined with {coins[0].hash}")
        known = any(chain in network.chains for coin in coins for network in coin.networks)
        node = f"{coins[0].name} {chain}" if known and len(coins) == 1 else f"a chain named {chain}"
        advice = "" if known else f"; {_OTHER_CHAINS}"
        raise BadPayout(f"the payout address is for {names}, but the node is on {node}{advice}")

    def require_key(self, coin: Coin) -> None:
        """For a chain whose coins have a price. Elsewhere, a script that all can spend has its uses."""
        if self.soft_fork is None and not _LEGACY.fullmatch(self.script.hex()):
            raise BadPayout(
                f"on {coin.name}'s main chain, the payout script must be that of an address or a key"
            )

    def require_protection(self, active: Collection[str]) -> None:
        if self.soft_fork is not None and self.soft_fork not in active:
            raise BadPayout(
                f"the node does not say that {self.soft_fork} is active, so anyone could spend this payout:"
                " use a legacy address"
            )


def parse_payout(text: str) -> Payout:
    """Errors do not repeat the text, which may be a private key pasted by mistake."""
    address = unwrapped(text)
    prefix = address.lower().rpartition("1")[0]
    if prefix in ("ltcmweb", "tmweb"):
        raise ValueError("a block cannot pay an MWEB address; use a legacy or a bech32 one")
    payout = (_segwit(prefix, address) or _legacy(address)) if len(address) <= 90 else None
    if payout is None:
        raise ValueError("the payout address is mistyped or no address: its checksum is wrong")
    if not payout.networks:
        names = ", ".join(coin.name for coin in COINS if coin.networks)
        raise ValueError(f"the payout address is of no chain that is known here ({names}); {_OTHER_CHAINS}")
    return payout


def parse_script(text: str) -> Payout:
    script = hex_bytes(text, "--coinbase-script")
    if not 0 < len(script) <= 10_000:
        raise ValueError("--coinbase-script must be 1 to 10,000 bytes")
    soft_fork = _soft_fork(script)
    if soft_fork is None and _BARE_KEY_OR_HASH.fullmatch(script.hex()):
        raise ValueError(f"--coinbase-script looks like a bare key or hash, not a script; {_OTHER_CHAINS}")
    if not _pushes_fit(script):
        raise ValueError("--coinbase-script is cut short, so nobody could spend it: a push runs past its end")
    return Payout(script, soft_fork=soft_fork)


def _pushes_fit(script: bytes) -> bool:
    place = 0
    while place < len(script):
        opcode = script[place]
        place += 1
        if opcode < 0x4C:
            place += opcode
        elif width := {0x4C: 1, 0x4D: 2, 0x4E: 4}.get(opcode):
            place += width + int.from_bytes(script[place : place + width], "little")
    return place == len(script)


def _soft_fork(script: bytes) -> str | None:
    if not _WITNESS_PROGRAM.fullmatch(script.hex()) or script[1] != len(script) - 2:
        return None
    if script[:2].hex() not in _PROTECTED_BY:
        raise ValueError("the payout is of a future segwit type, which anyone could spend from")
    return _PROTECTED_BY[script[:2].hex()]


def _segwit(prefix: str, address: str) -> Payout | None:
    try:
        version, program = bech32m.decode(prefix, address)
    except (ValueError, IndexError):
        return None
    script = serial.small_number(version) + serial.push(bytes(program))
    networks = tuple((coin, network) for coin, network in _NETWORKS if network.segwit_prefix == prefix)
    return Payout(script, networks, _soft_fork(script))


def _legacy(address: str) -> Payout | None:
    try:
        payload = base58.b58decode_check(address)
    except ValueError:
        return None
    prefix = payload[0] if len(payload) == 21 else None
    digest = payload[1:]
    if networks := tuple((coin, network) for coin, network in _NETWORKS if network.key_prefix == prefix):
        return Payout(b"\x76\xa9\x14" + digest + b"\x88\xac", networks)  # Pay to public key hash.
    networks = tuple((coin, network) for coin, network in _NETWORKS if network.script_prefix == prefix)
    return Payout(b"\xa9\x14" + digest + b"\x87", networks)  # Pay to script hash.
