"""Each puzzle's hash of one attempt, from its specification. Nothing here imports powsmith."""

import hashlib
import struct
from base64 import b64encode

from Cryptodome.Hash import keccak


def nano(root, work):
    return hashlib.blake2b(struct.pack("<Q", work) + root, digest_size=8).digest()


def with_nonce(header, nonce):
    return header[:-4] + struct.pack("<I", nonce)


def versions(header, mask):
    """All that differ from the header's only within the mask, ascending."""
    found = [int.from_bytes(header[:4], "little") & ~mask]
    for bit in range(32):
        if mask >> bit & 1:
            found += [version | 1 << bit for version in found]
    return sorted(found)


def sha256d(header):
    return hashlib.sha256(hashlib.sha256(header).digest()).digest()


def webcash(prefix, nonce):
    return hashlib.sha256(prefix + b64encode(b"%06d}" % nonce)).digest()


def scrypt(header, n):
    return hashlib.scrypt(header, salt=header, n=n, r=1, p=1, dklen=32)


def keccak256(message):
    return keccak.new(data=message, digest_bits=256).digest()


def keccak512(message):
    return keccak.new(data=message, digest_bits=512).digest()


def keccak_pbkdf2(password, salt, size):
    """RFC 8018 with one iteration, over HMAC (RFC 2104) with Keccak-512's block of 72 bytes."""
    key = (keccak512(password) if len(password) > 72 else password).ljust(72, b"\0")
    inner, outer = (bytes(byte ^ pad for byte in key) for pad in (0x36, 0x5C))
    blocks = (keccak512(outer + keccak512(inner + salt + k.to_bytes(4))) for k in range(1, size // 64 + 2))
    return b"".join(blocks)[:size]


_COLUMNS = [(k, k + 4, k + 8, k + 12) for k in range(4)]
_DIAGONALS = [(0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)]


def chacha8(block):
    x = list(block)
    for a, b, c, d in (_COLUMNS + _DIAGONALS) * 4:
        for total, added, turned, by in (a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7):
            x[total] = x[total] + x[added] & 0xFFFFFFFF
            word = x[turned] ^ x[total]
            x[turned] = (word << by | word >> 32 - by) & 0xFFFFFFFF
    return [new + old & 0xFFFFFFFF for new, old in zip(x, block, strict=True)]


def scrypt_jane(header, n):
    """RFC 7914 with r = p = 1, Keccak-512 and ChaCha20/8."""

    def xor(left, right):
        return [a ^ b for a, b in zip(left, right, strict=True)]

    def block_mix(block):
        first = chacha8(xor(block[16:], block[:16]))
        return first + chacha8(xor(first, block[16:]))

    x, table = list(struct.unpack("<32I", keccak_pbkdf2(header, header, 128))), []
    for _ in range(n):
        table.append(x)
        x = block_mix(x)
    for _ in range(n):
        x = block_mix(xor(x, table[x[16] % n]))
    return keccak_pbkdf2(header, struct.pack("<32I", *x), 32)
