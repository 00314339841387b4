"""A traced hash, and the inputs that a kernel gives it."""

import hashlib
from array import array
from collections.abc import Sequence

from powsmith.compiler.graph import JOB, LANE, STEP, Node, Op, having, line_words_of, ordered, team_of
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word

# NONCE is the nonce's low half. A slice never crosses a multiple of 2^32, so the high half is the job's.
NONCE, NONCE_HIGH, ROW, DATA, ROW_DATA = "nonce", "nonce_high", "row", "data", "row_data"
DATA_END, CONDITION, PAD_LINES = "data_end", "condition", "pad_lines"
_STAGES = {NONCE: LANE, ROW: STEP, ROW_DATA: STEP}


def given(name: str) -> Word:
    return Word(Node(Op.INPUT, 32, (), name, _STAGES.get(name, JOB)))


def fetch(index: Word, offset: int = 0) -> Word:
    return Word(Node(Op.FETCH, 32, (index.node,), offset))


def fetch_bytes(start: Word, size: int) -> Bytes:
    """`size` bytes of the launch's data, from the word at `start`."""
    return Bytes.of([fetch(start, k) for k in range(-(-size // 4))], "little")[:size]


class Kernel:
    """The `outputs` are a filter, which every solution passes, and then the exact test.

    A `sliced` kernel has one test for each of a lane's hashes. One with `scalars` has a further filter and
    test for each of those lanes (see `passes.stitch`). With `digest`, they are the hash's words instead.
    """

    def __init__(
        self,
        outputs: Sequence[Node],
        digest: bool = False,
        sliced: bool = False,
        scalars: int = 0,
        offered: frozenset[str] = frozenset(),
    ) -> None:
        self.outputs, self.digest, self.sliced, self.scalars = list(outputs), digest, sliced, scalars
        self.offered = offered  # The `choices` that a form could make in this hash.
        self.nodes = ordered(outputs)
        self.each = len(outputs) - 1 if sliced else 1  # Hashes of one lane.
        self.team = team_of(self.nodes)
        self.sweeps = having(self.nodes, Op.SWEEP)
        self._fingerprint = ""

    @property
    def filters(self) -> list[Node]:
        """What the hot loop computes."""
        return self.outputs if self.digest else [self.outputs[0], *self.outputs[1 + self.each :: 2]]

    @property
    def tests(self) -> list[Node]:
        return [] if self.digest else [*self.outputs[1 : 1 + self.each], *self.outputs[2 + self.each :: 2]]

    @property
    def has_rows(self) -> bool:
        return not self.sliced and any(output.stage & STEP for output in self.outputs)

    @property
    def checks(self) -> list[Node]:
        return having(self.nodes, Op.CHECK)

    @property
    def line_words(self) -> int:
        return line_words_of(self.nodes)

    @property
    def halved(self) -> bool:
        """Whether a load takes two lines: see `Scratchpad`."""
        return any(len(node.args) - 2 > self.line_words for node in having(self.nodes, Op.LOAD))

    @property
    def wide(self) -> bool:
        """Whether it has 64-bit words, which take two of a GPU's registers each."""
        return any(node.bits == 64 for node in self.nodes)

    @property
    def bits(self) -> int:
        """The width that most of the work has."""
        work = [node for node in ordered(self.filters) if node.op not in (Op.CONST, Op.LOW, Op.HIGH)]
        return 64 if sum(node.bits == 64 for node in work) * 2 > len(work) and not self.sweeps else 32

    @property
    def fingerprint(self) -> str:
        """Equal for equal graphs, in any process."""
        # Python 3.11's `cached_property` has a lock for the whole class, which a fork may leave taken.
        self._fingerprint = self._fingerprint or self._describe()
        return self._fingerprint

    def _describe(self) -> str:
        """Every start waits for this, so each distinct operation is spelt once and nodes are numbers."""
        number = {node: k for k, node in enumerate(self.nodes)}
        operations: dict[tuple[object, ...], int] = {}
        listing = array("I")
        for node in self.nodes:
            operation = node.op, node.bits, node.imm, len(node.args)
            listing.append(operations.setdefault(operation, len(operations)))
            for arg in node.args:
                listing.append(number[arg])
        text = repr((list(operations), [number[output] for output in self.outputs], self.digest))
        return hashlib.sha256(text.encode() + listing.tobytes()).hexdigest()
