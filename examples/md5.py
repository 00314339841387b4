"""A hash from scratch: MD5, as RFC 1321 has it, and a nonce that gives its digest leading zero bits.

    python examples/md5.py "some text" 28

These few lines run on every device. The commands take them too:

    powsmith solve --hash examples/md5.py:md5 --prefix "some text" --bits 28
    powsmith bench examples/md5.py:PUZZLE
"""

import argparse
import hashlib
import math

from powsmith.api import Attempt, Bytes, Prefix, Puzzle, Word, u32

IV = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476)
T = [int(2**32 * abs(math.sin(i + 1))) for i in range(64)]
# For each round: its function, its shifts, and the word that step i reads.
ROUNDS = [
    (lambda x, y, z: x & y | ~x & z, (7, 12, 17, 22), lambda i: i),
    (lambda x, y, z: x & z | y & ~z, (5, 9, 14, 20), lambda i: 1 + 5 * i),
    (lambda x, y, z: x ^ y ^ z, (4, 11, 16, 23), lambda i: 5 + 3 * i),
    (lambda x, y, z: y ^ (x | ~z), (6, 10, 15, 21), lambda i: 7 * i),
]


def compress(state: list[Word], x: list[Word]) -> list[Word]:
    """Section 3.4. Words wrap at 32 bits."""
    a, b, c, d = state
    for i in range(64):
        f, shifts, k = ROUNDS[i // 16]
        a, b, c, d = d, b + (a + x[k(i) % 16] + T[i] + f(b, c, d)).rotl(shifts[i % 4]), b, c
    return [old + new for old, new in zip(state, (a, b, c, d), strict=True)]


def md5(message: Bytes) -> Bytes:
    padding = b"\x80" + bytes(-(len(message) + 9) % 64) + (8 * len(message)).to_bytes(8, "little")
    state = [u32(word) for word in IV]
    for block in (message + padding).blocks(64):
        state = compress(state, block.words(32, "little"))
    return Bytes.of(state, "little")


def seed_and_nonce(attempt: Attempt) -> Bytes:
    """A layout of our own: sixteen bytes of the job's data, then the nonce as four bytes."""
    return md5(attempt.data + Bytes.of([attempt.nonce], "little"))


PUZZLE = Puzzle("md5", seed_and_nonce, data_size=16, digest_size=16)


def challenge(text: bytes) -> Prefix:
    """The text, then a decimal nonce. hashlib checks the device before it starts, and each find."""
    return Prefix(text, hash=md5, check=lambda message: hashlib.md5(message).digest())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Extend a text so that its MD5 starts with zero bits.")
    parser.add_argument("text")
    parser.add_argument("bits", type=int, nargs="?", default=20, help="leading zero bits (default: 20)")
    parser.add_argument("--device", help="cpu, gpu or ray (default: the best)")
    given = parser.parse_args()
    try:
        found = challenge(given.text.encode()).solve(given.bits, device=given.device)
    except ValueError as error:
        parser.error(str(error))
    print(f"{found.digest.hex()}  {given.text}{found.nonce}")
