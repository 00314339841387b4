"""SHA-1 against hashlib, and BLAKE3 against its authors' Rust code, at the edges of blocks and chunks."""

import hashlib

import pytest
from blake3 import blake3 as reference

from powsmith.api import Bytes, blake3, sha1
from tests.hashes.test_hashes import edges, randbytes, run


@pytest.mark.parametrize("size", edges(64, 55, 56, 119, 120))
def test_sha1(size):
    assert run(sha1, randbytes(size)) == hashlib.sha1(randbytes(size)).digest()


@pytest.mark.parametrize("size", edges(64, 1023, 1024, 1025))
def test_blake3(size):
    assert run(blake3, randbytes(size)) == reference(randbytes(size)).digest()


# Three and five chunks leave a last one with no sibling; four make a full tree. Constants fold as they go.
@pytest.mark.parametrize("size", [2048, 2049, 4096, 4097, 7 * 1024])
def test_blake3_trees(size):
    assert bytes(blake3(Bytes(randbytes(size)))) == reference(randbytes(size)).digest()
