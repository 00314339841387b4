"""scrypt (Litecoin) and scrypt-jane (Yacoin): RFC 7914 with r = p = 1 and the header as password and salt."""

import hashlib
from functools import cache, partial

from powsmith.compiler.message import Bytes
from powsmith.hashes import keccak, sha256
from powsmith.hashes.mixes import CHACHA8, SALSA8, Mix
from powsmith.hashes.pbkdf2 import Hash, pbkdf2
from powsmith.hashes.romix import romix
from powsmith.puzzles.base import Attempt, Job, Puzzle
from powsmith.puzzles.header import attempted

FAMILIES: dict[str, tuple[Hash, Mix]] = {
    "scrypt": (Hash(partial(sha256.sha256, rolled=True), sha256.BLOCK), SALSA8),
    "scrypt-jane": (Hash(partial(keccak.keccak512, compact=True), 72), CHACHA8),
}
MAX_N = 1 << 31
_SELF_TEST_N = 32
# Headers and hashes at N = 32: Yacoin's genesis block, and a block that a Yacoin test node accepted.
_KNOWN_JANE = {
    80: (
        "01000000000000000000000000000000000000000000000000000000000000000000000"
        "04f24f24c9df325e9dd69ccb721806db2f7d7579dfad391a57666f09f41768b67b4e38951ffff0f1e7df10100",
        "e5531375f88f6038ffccfc3ac4aba952109a01ad5e41de3c111806c90f060000",
    ),
    84: (
        "070000004888a286960b5db7c4c6368fdeac483325b14e8cf0ab8c922797c5b95e33df1d"
        "a59b9e3177cfc4036e998688c75f233d08d9c9e237dbd26e05bb133ad4d9db90f423c16a00000000ffff00203b000000",
        "d94d566ec29f0aadb996ef860d4aec628a35ca32ea52d3980a2a13e9514e6100",
    ),
}


def _hash(family: str, attempt: Attempt) -> Bytes:
    hash, mix = FAMILIES[family]
    [n], header = attempt.data[:4].words(32, "little"), attempt.data[4:] + Bytes.of([attempt.nonce], "little")
    block = pbkdf2(hash, header, header, 128).words(32, "little")
    return pbkdf2(hash, header, Bytes.of(romix(mix, block, n, attempt.pad), "little"), 32)


@cache
def _puzzle(family: str, header_size: int) -> Puzzle:
    return Puzzle(family, partial(_hash, family), data_size=header_size, order="little")


def _job(
    family: str, header: bytes, n: int, target: int, self_test: Job | None, known: tuple[int, bytes] | None
) -> Job:
    def by_hashlib(row: int, nonce: int) -> bytes:
        message = attempted(header, row, nonce)
        return hashlib.scrypt(message, salt=message, n=n, r=1, p=1, dklen=32)

    # OpenSSL refuses larger N at r = 1.
    check = by_hashlib if family == "scrypt" and n < 1 << 16 else None
    puzzle, data = _puzzle(family, len(header)), n.to_bytes(4, "little") + header[:-4]
    pad_lines = max(n, _SELF_TEST_N)  # The self-test runs in the same scratchpad.
    return Job(puzzle, data, target, check, pad_lines=pad_lines, self_test=self_test, known=known)


@cache
def _self_test(family: str, header_size: int) -> Job:
    header, digest = map(bytes.fromhex, _KNOWN_JANE[header_size])
    known = (int.from_bytes(header[-4:], "little"), digest) if family == "scrypt-jane" else None
    return _job(family, header, _SELF_TEST_N, 0, None, known)


def check_n(n: int) -> int:
    if not 2 <= n <= MAX_N or n & (n - 1):
        raise ValueError(f"scrypt's N must be a power of two from 2 to 2^31, not {n}")
    return n


def job(family: str, header: bytes, n: int, target: int) -> Job:
    if len(header) not in (80, 84):
        raise ValueError(f"a {family} header is 80 or 84 bytes, not {len(header)}")
    return _job(family, header, check_n(n), target, _self_test(family, len(header)), None)
