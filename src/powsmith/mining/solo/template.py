"""From a `getblocktemplate` reply to headers, and from a solved header to a block (BIP 22, 23, 34, 141)."""

import re
import secrets
import struct
from collections.abc import Collection
from typing import Annotated, Any, NamedTuple

import msgspec

from powsmith.mining import headers, serial
from powsmith.mining.solo.address import Payout
from powsmith.mining.work import Share
from powsmith.puzzles.algorithms import BIP_320_MASK
from powsmith.puzzles.header import target_from_bits
from powsmith.puzzles.sha256d import digest as sha256d
from powsmith.text import hex_bytes, hex_number

MAX_SIGNATURE = 64  # Bytes, which leaves room for the height, the extranonce and a node's flags.
# Few enough bits that no deployment in progress is signalled by accident.
VERSION_MASK = BIP_320_MASK & 0x001FFFFF
_COMMITMENT_PREFIX = bytes.fromhex("6a24aa21a9ed")
_RULES_THAT_ASK_NOTHING = ("csv", "taproot", "signet")  # A signet's signature is checked for separately.
_HARMLESS_FIELDS = ("capabilities", "mutable", "vbavailable")
_DEMAND = re.compile("coinbase|commitment|founder|fund|masternode|pay|reward|superblock|treasury", re.I)

Word = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class Transaction(msgspec.Struct):
    data: str
    txid: str | None = None
    hash: str = ""  # The id, from a node that is older than segwit.


class Template(msgspec.Struct):
    version: Word
    previousblockhash: str
    bits: str
    curtime: Word
    height: Annotated[int, msgspec.Meta(ge=1, lt=500_000_000)]  # Above that, a lock time is a date.
    coinbasevalue: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
    transactions: list[Transaction]
    rules: list[str] | None = None
    vbrequired: Word = 0
    coinbaseaux: dict[str, str] | None = None
    mintime: Word = 0
    noncerange: str = "00000000ffffffff"
    longpollid: str | None = None
    workid: str | None = None
    default_witness_commitment: str | None = None
    signet_challenge: str | None = None
    mweb: str | None = None


def unknown_demands(reply: dict[str, Any], rules: Collection[str]) -> list[str]:
    """What a template asks for that our blocks would lack, given the `rules` that we follow.

    BIP 9 marks a rule that must be understood with `!`. Chains with masternodes just add fields.
    Nodes add plain facts too, so an unknown field is a demand only if it has parts or a telling name.
    """
    named = map(str, reply["rules"]) if isinstance(reply.get("rules"), list) else ()
    known = [f"!{rule}" for rule in (*rules, *_RULES_THAT_ASK_NOTHING)]
    demands = [rule for rule in named if rule.startswith("!") and rule not in known]
    for name, value in reply.items():
        is_known = name in Template.__struct_fields__ or name in _HARMLESS_FIELDS
        if value and not is_known and (isinstance(value, dict | list) or _DEMAND.search(name)):
            demands.append(name)
    return demands


def active_rules(template: Template, from_node: Collection[str]) -> set[str]:
    """btcd lists no rules in its templates, and commits to witnesses only when a block has some."""
    if template.rules is not None:
        return {rule.removeprefix("!") for rule in template.rules}
    return {*from_node, "segwit"} if template.default_witness_commitment else set(from_node)


def _commitment_script(text: str) -> bytes:
    commitment = hex_bytes(text, "default_witness_commitment")
    if len(commitment) == 32:  # btcd gives the hash alone.
        return _COMMITMENT_PREFIX + commitment
    if len(commitment) < 38 or not commitment.startswith(_COMMITMENT_PREFIX):
        raise ValueError("default_witness_commitment is neither a hash nor BIP 141's script")
    return commitment


class Reward(NamedTuple):
    """Our part of a coinbase."""

    payout: Payout
    signature: bytes = b""


class Blocks:
    """The blocks that a template allows. They differ in the extranonce of their coinbase."""

    count = 2**32

    def __init__(self, template: Template, reward: Reward) -> None:
        self.height = template.height
        self.parent = hex_bytes(template.previousblockhash, "previousblockhash", 32)[::-1]
        self._version = template.version | template.vbrequired
        # Only a BIP 9 version has bits to spare. Merged mining, for one, keeps the chain's id there.
        has_spare_bits = self._version >> 29 == 1 and not self._version & VERSION_MASK
        self.version_mask = VERSION_MASK if has_spare_bits else 0
        self._time = max(template.curtime, template.mintime)
        self._bits = hex_number(template.bits, "bits", 32)
        self.target = target_from_bits(self._bits)
        first, last = struct.unpack(">II", hex_bytes(template.noncerange, "noncerange", 8))
        self.nonces = range(first, last + 1)
        if not self.nonces:
            raise ValueError("noncerange is empty")
        # The ids are the node's own: that of Litecoin's HogEx is not the hash of its data.
        ids = [hex_bytes(given.txid or given.hash, "a txid", 32)[::-1] for given in template.transactions]
        self._branch = headers.merkle_branch(ids)
        self._transactions = [bytes.fromhex(transaction.data) for transaction in template.transactions]
        self._mweb = bytes.fromhex(template.mweb) if template.mweb else None
        self._workid = template.workid
        self._outputs = [(template.coinbasevalue, reward.payout.script)]
        if commitment := template.default_witness_commitment:
            self._outputs.append((0, _commitment_script(commitment)))
        # Core offers a commitment even before segwit is active, when a witness makes the block invalid.
        self._has_witness = bool(commitment) and "segwit" in active_rules(template, ())
        self._salt = secrets.token_bytes(8)  # Two miners that pay one address must not do the same work.
        flags = b"".join(hex_bytes(value, "coinbaseaux") for value in (template.coinbaseaux or {}).values())
        self._notes = flags + (serial.push(reward.signature) if reward.signature else b"")
        if len(self._script(0)) > serial.MAX_COINBASE_SCRIPT:
            raise ValueError("coinbaseaux, with --coinbase-sig if given, does not fit in a coinbase")

    def _script(self, index: int) -> bytes:
        extranonce = self._salt + struct.pack("<I", index)
        return serial.height_script(self.height) + serial.push(extranonce) + self._notes

    def _coinbase(self, index: int, witness: bool) -> bytes:
        # The sequence and the lock time are those that BIP 54 will require; they are valid without it.
        return serial.coinbase(
            self._script(index),
            self._outputs,
            version=2,
            sequence=0xFFFFFFFE,
            lock_time=self.height - 1,
            witness=witness,
        )

    def header(self, index: int) -> bytes:
        root = headers.merkle_root(self._coinbase(index, witness=False), self._branch)
        return headers.pack(self._version, self.parent, root, self._time, self._bits)

    def block_id(self, share: Share) -> str:
        return headers.displayed(sha256d(share.header))

    def submission(self, share: Share) -> list[object]:
        coinbase = self._coinbase(share.number, self._has_witness)
        block = serial.block(share.header, [coinbase, *self._transactions], self._mweb).hex()
        return [block] if self._workid is None else [block, {"workid": self._workid}]
