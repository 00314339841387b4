"""Mint a Hashcash stamp, with a SHA-1 that is defined here from scratch.

    python examples/hashcash.py alice@example.com 24

A stamp is `1:bits:date:resource::salt:counter`, and its SHA-1 starts with `bits` zero bits. The counter is
free text, so it is laid out for speed: zeros fill a block up to the row's digits, and the nonce's digits
start the last block. Its schedule then depends on the nonce alone, and is computed once for many rows.
"""

import argparse
import base64
import hashlib
import os
import time

from powsmith.api import Attempt, Bytes, Job, Puzzle, Word, decimal, solve, u32

IV = [u32(word) for word in (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0)]
DIGITS = 9  # Of the row, and of the nonce.


def compress(state: list[Word], block: Bytes) -> list[Word]:
    """SHA-1, as in FIPS 180-4, section 6.1.2."""
    w = block.words(32, "big")
    for t in range(16, 80):
        w.append((w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16]).rotl(1))
    a, b, c, d, e = state
    for t in range(80):
        f, k = [
            (d ^ b & (c ^ d), 0x5A827999),
            (b ^ c ^ d, 0x6ED9EBA1),
            (b & c | d & (b | c), 0x8F1BBCDC),
            (b ^ c ^ d, 0xCA62C1D6),
        ][t // 20]
        a, b, c, d, e = w[t] + k + e + f + a.rotl(5), a, b.rotl(30), c, d
    return [old + new for old, new in zip(state, (a, b, c, d, e), strict=True)]


def stamp_hash(attempt: Attempt) -> Bytes:
    midstate, bit_length, text = attempt.data[:20], attempt.data[20:24], attempt.data[24:]
    state = compress(midstate.words(32, "big"), text + decimal(attempt.row, DIGITS))
    last = decimal(attempt.nonce, DIGITS) + b"\x80" + bytes(59 - DIGITS) + bit_length
    return Bytes.of(compress(state, last), "big")


PUZZLE = Puzzle("hashcash", stamp_hash, data_size=24 + 64 - DIGITS, digest_size=20, nonces=10**DIGITS)


def stamp(header: bytes, row: int, nonce: int) -> bytes:
    return header + b"0" * (-(len(header) + DIGITS) % 64) + b"%0*d%0*d" % (DIGITS, row, DIGITS, nonce)


def job(header: bytes, bits: int) -> Job:
    """`header` is the stamp up to its counter."""
    message = stamp(header, 0, 0)
    *blocks, text = Bytes(message[: -2 * DIGITS]).blocks(64)
    state = IV
    for block in blocks:  # On constants, the same function just computes.
        state = compress(state, block)
    data = bytes(Bytes.of([*state, u32(8 * len(message))], "big") + text)

    def check(row: int, nonce: int) -> bytes:
        return hashlib.sha1(stamp(header, row, nonce)).digest()

    return Job(PUZZLE, data, PUZZLE.zero_bits(bits), check, rows=10**DIGITS)


def mint(resource: str, bits: int, device: str | None = None) -> str:
    if ":" in resource:
        raise ValueError("a resource cannot hold a colon, which separates a stamp's fields")
    date, salt = time.strftime("%y%m%d", time.gmtime()), base64.b64encode(os.urandom(12)).decode()
    header = f"1:{bits}:{date}:{resource}::{salt}:".encode()
    solution = solve(job(header, bits), device=device)
    return stamp(header, solution.row, solution.nonce).decode()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Mint a Hashcash stamp.")
    parser.add_argument("resource", help="what the stamp is for, such as a mail address")
    parser.add_argument("bits", type=int, nargs="?", default=20, help="leading zero bits (default: 20)")
    parser.add_argument("--device", help="cpu, cuda, opencl, webgpu or ray (default: the best)")
    try:
        print(mint(**vars(parser.parse_args())))
    except ValueError as error:
        parser.error(str(error))
