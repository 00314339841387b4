"""What every renderer has in common: scheduling a graph into nested blocks of statements.

A search loop speaks to a `Writer` in words. It computes each node once, in the outermost block that asked for
it. A renderer supplies only the abstract methods, which speak in its own `Value`s.
"""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import StrEnum, auto
from itertools import count
from typing import Any, NamedTuple

from powsmith.compiler.graph import INDEX, OUTSIDE_LOOPS, Fault, Node, Op, loop_bit, loop_parts, ordered
from powsmith.compiler.words import Word, select, u32


class Value(NamedTuple):
    text: str
    bits: int
    vector: bool = False  # On a CPU: one element for each lane.


class Deferred(NamedTuple):
    """In the place of a value that is known, and is fetched only where it is first needed."""

    fetch: Callable[[], Any]


class Space(StrEnum):
    """Writable arrays of 32-bit words."""

    RESULTS = auto()  # Shared by all threads, and read afresh each time.
    ROWS = auto()  # The step stage's values, shared by a workgroup.
    STATE = auto()  # What a paused lane keeps.


class Builtin(StrEnum):
    LANE = auto()  # A GPU thread's number in the launch; on a CPU, the vector 0, 1, 2...
    LANES = auto()  # How many there are.
    THREAD = auto()  # Its number in the workgroup; 0 on a CPU.
    THREADS = auto()  # The workgroup's size; 1 on a CPU.
    PAD_LANE = auto()  # LANE, counted from the start of the scratchpad buffer that holds it.


class Writer(ABC):
    width = 0  # Lanes in a CPU's vector. On a GPU, where each thread is one lane, 0.
    threads = 1  # In a GPU's workgroup.
    bound_tables = b""  # The tables' bytes, if the host must bind them.
    max_rows = 128  # Of one task. The search loop lowers it to what fits a workgroup's memory.
    interleave = 1  # Lanes whose scratchpad lines of one number lie side by side.

    def __init__(self) -> None:
        self.code: list[str] = []
        self.tables: dict[tuple[tuple[int, ...], int], str] = {}
        self.inputs: dict[object, Value] = {}  # By name; loop variables by (level, key).
        self.known: MutableMapping[Node, Any] = {}
        self.row_table_words = self.state_words = 0  # The sizes of ROWS, and of one lane's STATE.
        self.pad_start = u32(0)  # The lane's first scratchpad line.
        self.line_words, self.team = 0, 1  # As the kernel has them.
        self.in_step = False  # Whether a GPU's neighbouring threads must take each branch together.
        self.live = u32(0) == 0  # False in lanes past the task's end, whose checks do not count.
        self.fault: Value | None = None  # The variable that a failed check sets.
        self._stages = OUTSIDE_LOOPS
        self._numbers = count()

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def table(self, node: Node) -> str:
        return self.tables.setdefault((node.imm, node.bits), f"table{len(self.tables)}")

    # Scheduling

    def compute(self, roots: Sequence[Node], stages: int | None = None) -> None:
        """Compute, here, all that `roots` need and that depends on `stages` alone."""
        later = ~(self._stages if stages is None else stages)
        for node in ordered(roots, self.known):
            if not node.stage & later:
                self.known[node] = self._counted_loop(node) if node.op is Op.LOOP else self._node(node)

    def value(self, word: Word | int) -> Value:
        node = (word if isinstance(word, Word) else u32(word)).node
        self.compute([node])
        value: Value = self._known(node)
        return value

    def _known(self, node: Node) -> Any:
        if isinstance(value := self.known[node], Deferred):
            value = self.known[node] = value.fetch()
        return value

    def word(self, value: Value) -> Word:
        node = Node(Op.INPUT, value.bits)
        self.known[node] = value
        return Word(node)

    def bind(self, name: object, word: Word) -> None:
        self.inputs[name] = self.value(word)

    def _node(self, node: Node) -> Any:
        args = [self._known(arg) for arg in node.args]
        match node.op:
            case Op.CONST:
                return self.constant(node.imm, node.bits)
            case Op.INPUT | Op.CARRIED:
                return self.inputs[node.imm]
            case Op.PICK:
                return args[0][node.imm]
            case Op.CHECK:
                self._check(self.word(args[0]), node.imm)
                return args[1]
            case Op.LOAD | Op.STORE | Op.PREFETCH:
                when = None if node.args[0].op is Op.CONST and node.args[0].imm else args[0]
                return self._effect(node.op, when, self.word(args[1]), args[2:])
        return self.operation(node, args)

    def _effect(self, op: Op, when: Value | None, number: Word, words: list[Value]) -> list[Value]:
        if op is Op.STORE and when:  # It is the same in all lanes.
            with self.when(self.word(when)):
                return self._effect(op, None, number, words)
        line = self.pad_start + number * self.interleave
        if op is Op.PREFETCH:
            self.prefetch(line)
            return []
        return self.move_lines(op, when, line, words)

    def _check(self, sound: Word, fault: int) -> None:
        assert self.fault
        failed = ~sound if fault == Fault.LINE else self.live & ~sound  # No nonce excuses a stray line.
        failed = self.any_lane(failed) if self.width else failed
        self.set(self.fault, select(failed, fault, self.get(self.fault)))

    @contextmanager
    def _scope(self, block: AbstractContextManager[None]) -> Iterator[None]:
        outer = self.known
        self.known = outer.new_child() if isinstance(outer, ChainMap) else ChainMap({}, outer)
        with block:
            yield
        self.known = outer

    @contextmanager
    def loop_body(self, level: int, variables: dict[int, Value]) -> Iterator[None]:
        """Within this, nodes of the loop at `level` can be computed from the given values."""
        self.inputs.update({(level, key): value for key, value in variables.items()})
        outer, self._stages = self._stages, self._stages | loop_bit(level)
        with self._scope(nullcontext()):  # The next loop of this level has other values for the same nodes.
            yield
        self._stages = outer

    def _counted_loop(self, node: Node) -> dict[int, Value]:
        level, keys = node.imm
        trips, initial, following, _ = loop_parts(node)
        # An outer loop's variables may be vectors, though their stage does not say so.
        outer = (self.known.get(arg) for inner in ordered([node], self.known) for arg in inner.args)
        vector = any(isinstance(value, Value) and value.vector for value in outer)
        variables = {key: self.declare(self._known(x), vector) for key, x in zip(keys, initial, strict=True)}
        with self.count(0, Word(trips)) as index:
            current = {key: self.read(variable) for key, variable in variables.items()}
            with self.loop_body(level, {INDEX: self.value(index), **current}):
                self.compute(following)
                for variable, result in zip(variables.values(), following, strict=True):
                    self.assign(variable, self._known(result))
        return {key: self.read(variable) for key, variable in variables.items()}

    # Statements, in words

    def variable(self, initial: Word | int) -> Value:
        return self.declare(self.value(initial), False)

    def get(self, variable: Value) -> Word:
        return self.word(self.read(variable))

    def set(self, variable: Value, word: Word | int) -> None:
        self.assign(variable, self.value(word))

    def when(self, condition: Word) -> AbstractContextManager[None]:
        return self._scope(self.branch(self.value(condition)))

    def forever(self) -> AbstractContextManager[None]:
        return self._scope(self.repeat())

    def leave(self, condition: Word) -> None:
        self.break_if(self.value(condition))

    def leave_at_end(self, offset: Word, end: Word) -> None:
        """Of the nonces, on a GPU. A thread may go on with its neighbours, and is then not `live`."""
        self.leave(~self.any_lane(offset < end))

    @contextmanager
    def count(self, start: Word | int, end: Word | int, step: Word | int = 1) -> Iterator[Word]:
        counter = self.variable(start)
        with self.forever():
            index = self.get(counter)
            self.leave(index >= end)
            yield index
            self.set(counter, index + step)

    def builtin(self, which: Builtin) -> Word:
        return self.word(self.special(which))

    def load(self, space: Space, index: Word, vector: bool = False) -> Word:
        return self.word(self.memory_load(space, self.value(index), vector))

    def store(self, space: Space, index: Word, word: Word | int, vector: bool = False) -> None:
        self.memory_store(space, self.value(index), self.value(word), vector)

    def claim(self, index: Word, amount: Word | int) -> Word:
        """Add to a word of RESULTS atomically, and give what it held."""
        return self.word(self.atomic_add(self.value(index), self.value(amount)))

    def set_apart(self, roots: Sequence[Node]) -> None:
        """`roots` are seldom computed, so a driver's compiler should not change other code to suit them."""
        return

    def any_lane(self, condition: Word) -> Word:
        """Whether it holds for any of the lanes that run in step with this one."""
        return condition

    def element(self, word: Word, lane: Word) -> Word:
        """One lane of a CPU's vector."""
        return word

    def load_quad(self, start: Word, offset: int) -> list[Value]:
        """Four words of ROWS. `start` and `offset` are multiples of four."""
        return [self.value(self.load(Space.ROWS, start + (offset + k))) for k in range(4)]

    def store_row(self, start: Word, words: Sequence[Word]) -> None:
        """`start` is a multiple of four, and the words up to the next one after the row are spare."""
        for place, word in enumerate(words):
            self.store(Space.ROWS, start + place, word)

    @property
    def together(self) -> bool:
        """Whether neighbouring threads move each other's lines: see `render.lines`."""
        return False

    def prefetch(self, line: Word) -> None:
        """Only a CPU has other work to do before the load."""
        return

    def move_lines(self, op: Op, when: Value | None, line: Word, words: list[Value]) -> list[Value]:
        """LOAD or STORE as many of the lane's lines as the words fill."""
        moved = []
        for start in range(0, len(words), self.line_words):
            moved += self.scratchpad(op, when, self.value(line), words[start : start + self.line_words])
            line += self.interleave
        return moved

    # A renderer's part

    @abstractmethod
    def constant(self, value: int, bits: int) -> Value: ...

    @abstractmethod
    def operation(self, node: Node, args: list[Value]) -> Value | list[Value]: ...

    @abstractmethod
    def declare(self, initial: Value, vector: bool) -> Value:
        """A new variable."""

    @abstractmethod
    def read(self, variable: Value) -> Value:
        """A copy, which later assignments leave alone."""

    @abstractmethod
    def assign(self, variable: Value, value: Value) -> None: ...

    @abstractmethod
    def branch(self, condition: Value) -> AbstractContextManager[None]: ...

    @abstractmethod
    def repeat(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def break_if(self, condition: Value) -> None: ...

    @abstractmethod
    def special(self, which: Builtin) -> Value: ...

    @abstractmethod
    def memory_load(self, space: Space, index: Value, vector: bool) -> Value: ...

    @abstractmethod
    def memory_store(self, space: Space, index: Value, value: Value, vector: bool) -> None: ...

    @abstractmethod
    def atomic_add(self, index: Value, amount: Value) -> Value: ...

    @abstractmethod
    def barrier(self) -> None:
        """Wait for the workgroup, and see what it wrote to ROWS."""

    @abstractmethod
    def scratchpad(self, op: Op, when: Value | None, line: Value, words: list[Value]) -> list[Value]:
        """LOAD or STORE `line_words` words, at the 64-bit offset `line * line_words`."""

    @abstractmethod
    def source(self) -> str:
        """The whole program around `code`, with the entry point `search`."""
