"""A traced hash, and the inputs that a kernel gives it."""

import hashlib
from collections.abc import Sequence

from powsmith.compiler.graph import JOB, LANE, STEP, Node, Op, ordered
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word

# NONCE is the nonce's low half. A slice never crosses a multiple of 2^32, so the high half is the job's.
NONCE, NONCE_HIGH, ROW, DATA, ROW_DATA = "nonce", "nonce_high", "row", "data", "row_data"
DATA_END = "data_end"
_STAGES = {NONCE: LANE, NONCE_HIGH: JOB, ROW: STEP, DATA: JOB, DATA_END: JOB, ROW_DATA: STEP}


def given(name: str) -> Word:
    return Word(Node(Op.INPUT, 32, (), name, _STAGES[name]))


def fetch(index: Word, offset: int = 0) -> Word:
    return Word(Node(Op.FETCH, 32, (index.node,), offset))


def fetch_bytes(start: Word, size: int) -> Bytes:
    """`size` bytes of the launch's data, from the word at `start`."""
    return Bytes.of([fetch(start, k) for k in range(-(-size // 4))], "little")[:size]


class Kernel:
    """`outputs` is the word that decides a search, and that of each side lane (see `passes.weave`).

    With `digest`, it is every word of the hash.
    """

    def __init__(self, outputs: Sequence[Node], digest: bool = False) -> None:
        self.outputs, self.digest, self._fingerprint = list(outputs), digest, ""
        self.nodes = ordered(outputs)
        self.sides = 0 if digest else len(outputs) - 1
        self.team: int = next((n.imm[0] for n in self.nodes if n.op is Op.SHUFFLE), 1)  # Lanes for each hash.

    @property
    def has_rows(self) -> bool:
        return any(output.stage & STEP for output in self.outputs)

    @property
    def sweeps(self) -> list[Node]:
        return [node for node in self.nodes if node.op is Op.SWEEP]

    @property
    def row_words(self) -> int:
        """The width of a scratchpad row, or of each member's share of it."""
        return max((len(node.args) - 2 for node in self.nodes if node.op is Op.STORE), default=0)

    @property
    def bits(self) -> int:
        """The width that most of the work has."""
        return (
            64
            if sum(node.bits == 64 for node in self.nodes) * 2 > len(self.nodes) and not self.sweeps
            else 32
        )

    @property
    def fingerprint(self) -> str:
        """Equal for equal graphs, in any process."""
        # Python 3.11's `cached_property` has a lock for the whole class, which a fork may leave taken.
        self._fingerprint = self._fingerprint or self._describe()
        return self._fingerprint

    def _describe(self) -> str:
        number = {node: k for k, node in enumerate(self.nodes)}
        listing = [
            (node.op.value, node.bits, [number[a] for a in node.args], node.imm) for node in self.nodes
        ]
        text = repr((listing, [number[output] for output in self.outputs], self.digest))
        return hashlib.sha256(text.encode()).hexdigest()
