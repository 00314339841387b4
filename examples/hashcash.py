"""Mint a Hashcash stamp.

    python examples/hashcash.py alice@example.com 24

A stamp is `1:bits:date:resource::salt:counter`, and its SHA-1 starts with `bits` zero bits. The counter is
free text, so it is laid out for speed: zeros fill a block up to the nonce's high digits, and its low digits
start the last block. That block's schedule is then computed once for many hashes.
"""

import argparse
import base64
import os
import time

from powsmith.api import Prefix

HIGH_DIGITS = 7


def challenge(header: bytes) -> Prefix:
    """`header` is the stamp up to its counter."""
    return Prefix(header + b"0" * (-(len(header) + HIGH_DIGITS) % 64), hash="sha1")


def mint(resource: str, bits: int, device: str | None = None) -> str:
    if ":" in resource:
        raise ValueError("a resource cannot hold a colon, which separates a stamp's fields")
    date, salt = time.strftime("%y%m%d", time.gmtime()), base64.b64encode(os.urandom(12)).decode()
    stamps = challenge(f"1:{bits}:{date}:{resource}::{salt}:".encode())
    return stamps.message(stamps.solve(bits, device=device)).decode()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Mint a Hashcash stamp.")
    parser.add_argument("resource", help="what the stamp is for, such as a mail address")
    parser.add_argument("bits", type=int, nargs="?", default=20, help="leading zero bits (default: 20)")
    parser.add_argument("--device", help="cpu, gpu or ray (default: the best)")
    try:
        print(mint(**vars(parser.parse_args())))
    except ValueError as error:
        parser.error(str(error))
