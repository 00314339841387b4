"""Each scheme and pattern again, from its specification. Nothing here comes from powsmith."""

import re

from Cryptodome.Hash import keccak as _keccak

DEPLOYER = "0x4e59b44847b379578588920cA78FbF26c0B4956C"
CREATEX = "0xba5Ed099633D3B313e4D5F7bdc1305d3c28ba5Ed"
ME = "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266"  # The first of anvil's accounts.
CODE = "0x600160005360016000f3"  # It deploys one byte.
BASE, OWNER = "GpMZbSM2GgvTKHJirzeGfMFoaZ8UR2X7F4v8vHTvxFbL", "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"


def raw(text):
    return bytes.fromhex(text.removeprefix("0x"))


def keccak(*parts):
    return _keccak.new(data=b"".join(parts), digest_bits=256).digest()


def create2(salt, deployer=DEPLOYER, code=CODE):
    return keccak(b"\xff", raw(deployer), salt, keccak(raw(code)))[12:]


def create3(salt, factory):
    proxy = create2(salt, factory, "67363d3d37363d34f03d5260086018f3")
    return keccak(b"\xd6\x94", proxy, b"\x01")[12:]


def eip55(address):
    marks = int.from_bytes(keccak(address.hex().encode()))
    return "0x" + "".join(c.upper() if marks >> 255 - 4 * k & 1 else c for k, c in enumerate(address.hex()))


def assert_found(found, regex):
    """That a find for the usual deployer and code is right, and that its text matches."""
    assert found[0] == eip55(create2(raw(found[1])))
    assert re.fullmatch(regex, found[0][2:]), found


def solana(seed):
    from solders.pubkey import Pubkey

    return Pubkey.create_with_seed(Pubkey.from_string(BASE), seed, Pubkey.from_string(OWNER))
