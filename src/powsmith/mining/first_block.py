"""A new chain's genesis block, laid out as Bitcoin's `CreateGenesisBlock` does it."""

from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from powsmith.engine import Engine
from powsmith.errors import NoSolution
from powsmith.mining import headers, serial
from powsmith.mining.coins import coins_of
from powsmith.puzzles import Solution, algorithms
from powsmith.puzzles.header import solved, target_from_bits
from powsmith.puzzles.sha256d import digest as sha256d

COIN = 10**8
# Bitcoin's first bits and the number 4. The function pushes these whatever the chain's own bits are.
_SCRIPT_START = bytes.fromhex("04ffff001d0104")
MAX_MESSAGE = serial.MAX_COINBASE_SCRIPT - len(_SCRIPT_START) - 2
_OP_CHECKSIG = b"\xac"


@dataclass(frozen=True)
class Genesis:
    """Hashes are in hex, as explorers print them."""

    header: bytes
    block: bytes
    hash: str
    pow_hash: str
    merkle_root: str
    time: int
    nonce: int
    chainparams: str  # The lines for `chainparams.cpp`.


@dataclass(frozen=True)
class Draft:
    """All of a genesis block but its nonce. Making one checks it, with `ValueError`."""

    algorithm: str
    message: str
    pubkey: bytes
    time: int
    bits: int
    reward: int = 50 * COIN
    version: int = 1

    def __post_init__(self) -> None:
        coins_of(self.algorithm)
        for name, width in ("time", 32), ("bits", 32), ("reward", 63), ("version", 31):
            value = getattr(self, name)
            if not isinstance(value, int) or not 0 <= value < 2**width:
                raise ValueError(f"the {name} must be a whole number from 0 to {2**width - 1}")
        target_from_bits(self.bits)
        if not isinstance(self.message, str) or "\0" in self.message:
            raise ValueError("the message must be text, with no NUL character")
        if (size := len(self._message)) > MAX_MESSAGE:
            raise ValueError(
                f"the message is {size} bytes in UTF-8, and a coinbase has room for {MAX_MESSAGE}"
            )
        if not isinstance(self.pubkey, bytes) or len(self.pubkey) not in (33, 65):
            raise ValueError("the public key must be 33 or 65 bytes, which is 66 or 130 hex digits")

    @property
    def _message(self) -> bytes:
        return self.message.encode(errors="surrogateescape")

    @property
    def _coinbase(self) -> bytes:
        output = (self.reward, serial.push(self.pubkey) + _OP_CHECKSIG)
        return serial.coinbase(_SCRIPT_START + serial.push(self._message), [output])

    @property
    def expected_hashes(self) -> float:
        return headers.expected_hashes(target_from_bits(self.bits))

    def mine(self, engine: Engine, timeout: float | None = None) -> Genesis:
        """The lowest nonce at the earliest time that has one, so every machine finds the same block."""
        deadline = None if timeout is None else monotonic() + timeout
        root = sha256d(self._coinbase)
        for time in range(self.time, 2**32):
            header = headers.pack(self.version, bytes(32), root, time, self.bits)
            job = algorithms.header_job(self.algorithm, header, target_from_bits(self.bits))
            left = None if deadline is None else max(0, deadline - monotonic())
            with suppress(NoSolution):
                solution = engine.find(job, left, lowest=True)
                return self._finished(solved(header, solution), time, solution)
        raise NoSolution("no nonce solves at any time that a header can hold")

    def _finished(self, header: bytes, time: int, solution: Solution) -> Genesis:
        block_id = coins_of(self.algorithm)[0].block_id(header, solution.value)
        root = headers.displayed(sha256d(self._coinbase))
        reward = self.reward if self.reward % COIN else f"{self.reward // COIN} * COIN"
        numbers = f"{time}, {solution.nonce}, 0x{self.bits:08x}, {self.version}, {reward}"
        # `ToString` compiles in every version of Core, unlike any one way to write a `uint256`.
        key = f'ParseHex("{self.pubkey.hex()}")'
        lines = [
            f"const char* pszTimestamp = {_c_string(self._message)};",
            f"const CScript genesisOutputScript = CScript() << {key} << OP_CHECKSIG;",
            f"genesis = CreateGenesisBlock(pszTimestamp, genesisOutputScript, {numbers});",
            "consensus.hashGenesisBlock = genesis.GetHash();",
            f'assert(consensus.hashGenesisBlock.ToString() == "{block_id}");',
            f'assert(genesis.hashMerkleRoot.ToString() == "{root}");',
        ]
        block = serial.block(header, [self._coinbase])
        proof = f"{solution.value:064x}"
        return Genesis(header, block, block_id, proof, root, time, solution.nonce, "\n".join(lines))


def _c_string(text: bytes) -> str:
    """Octal escapes, because a hex one would swallow the digits after it. `?` could begin a trigraph."""

    def spelt(byte: int) -> str:
        if chr(byte) in '"\\?':
            return f"\\{chr(byte)}"
        return chr(byte) if 0x20 <= byte < 0x7F else f"\\{byte:03o}"

    return f'"{"".join(map(spelt, text))}"'
