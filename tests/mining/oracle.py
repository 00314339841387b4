"""Proof-of-work hashes and block parsing that share no code with powsmith."""

import hashlib
import io
import struct


def sha256d(data):
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()


def scrypt(header):
    return hashlib.scrypt(header, salt=header, n=1024, r=1, p=1, dklen=32)


def number(digest):
    return int.from_bytes(digest, "little")


def flip_words(data):
    words = len(data) // 4
    return struct.pack(f"<{words}I", *struct.unpack(f">{words}I", data))


def merkle_root(leaves):
    while len(leaves) > 1:
        pairs = leaves + leaves[-1:]
        leaves = [sha256d(pairs[i] + pairs[i + 1]) for i in range(0, len(leaves), 2)]
    return leaves[0]


def _count(stream):
    first = stream.read(1)[0]
    return first if first < 0xFD else number(stream.read(2 << (first - 0xFD)))


def read_coinbase(block):
    """The block's transaction count, and its coinbase's id, script and outputs."""
    stream = io.BytesIO(block[80:])
    transactions, version = _count(stream), stream.read(4)
    has_witness = block[80 + stream.tell()] == 0
    stream.read(2 * has_witness)
    start = stream.tell()
    assert stream.read(37) == b"\x01" + bytes(32) + b"\xff" * 4
    script = stream.read(_count(stream))
    stream.read(4)
    outputs = [(number(stream.read(8)), stream.read(_count(stream))) for _ in range(_count(stream))]
    body = block[80 + start : 80 + stream.tell()]
    assert not has_witness or stream.read(34) == b"\x01\x20" + bytes(32)
    return transactions, sha256d(version + body + stream.read(4)), script, outputs
