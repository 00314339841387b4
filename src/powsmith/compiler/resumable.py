"""The search loop for hashes with a scratchpad, which outlast a launch.

Each lane is a state machine. Phase 0 takes a nonce and computes up to the first sweep, phase k runs sweep k
and then computes up to the next one, and the last tests the hash. A launch advances all lanes by a number
of steps and leaves their state in memory for the next.
"""

from powsmith.compiler.graph import INDEX, Fault, Node, Op, loop_bit, loop_parts, ordered
from powsmith.compiler.kernel import PAD_LINES, Kernel, fetch, given
from powsmith.compiler.layout import Header, Status
from powsmith.compiler.search_loop import OpenTask
from powsmith.compiler.verifier import varies_by_lane
from powsmith.compiler.words import Word, select, u32
from powsmith.compiler.writer import Builtin, Space, Value, Writer

_PHASE, _OFFSET, _INDEX = range(3)  # Slots of a lane's state. The sweeps' variables follow.
_IDLE = 0xFFFF  # The phase of a lane that found no nonce left.


class _Lanes:
    """A GPU thread, or one of the vectors that a CPU thread takes turns on."""

    def __init__(self, writer: Writer, task: OpenTask, group: Word) -> None:
        self.writer, self.task, self.sweeps = writer, task, task.kernel.sweeps
        self.slots: dict[Node, dict[int, int]] = {}
        writer.state_words = _INDEX + 1
        for sweep in self.sweeps:
            self.slots[sweep] = {key: writer.state_words + k for k, key in enumerate(sweep.imm[1])}
            writer.state_words += len(sweep.imm[1])
        if writer.width:
            self.start, self.stride = group * (writer.state_words * writer.width), u32(writer.width)
        else:
            self.start, self.stride = writer.builtin(Builtin.LANE), writer.builtin(Builtin.LANES)
        self.group, self.team = group, task.kernel.team
        writer.compute([self.start.node])

    def load(self, slot: int) -> Word:
        return self.writer.load(Space.STATE, self.start + self.stride * slot, vector=slot > _INDEX)

    def save(self, slot: int, word: Word | int) -> None:
        self.writer.store(Space.STATE, self.start + self.stride * slot, word, vector=slot > _INDEX)

    def reset(self) -> None:
        self.save(_PHASE, 0)
        self.save(_OFFSET, self.start // self.team - self.stride // self.team)

    def require_progress(self) -> None:
        """Once a turn is often enough to notice a sweep that does not end."""
        index, busy = self.load(_INDEX), self.load(_PHASE) - 1 < len(self.sweeps)
        with self.writer.when(busy & (index >= 1 << 24) & (index >> 14 >= given(PAD_LINES))):
            self.writer.store(Space.RESULTS, self.task.status(Status.FAULT), Fault.SWEEP)

    def turn(self, steps: Value) -> None:
        """Go on from the present phase: by one step on a CPU, by all of `steps` on a GPU."""
        writer = self.writer
        with writer.when(self.load(_PHASE) == 0):
            if writer.width:
                offset = writer.claim(self.task.status(Status.CURSOR), writer.width // self.team)
            else:
                offset = self.load(_OFFSET) + self.stride // self.team
            self.save(_OFFSET, offset)
            self.save(_PHASE, _IDLE)
            # Lanes past the end run along with their neighbours; their hits are not recorded.
            with writer.when(writer.any_lane(offset < self.task.count)):
                self._after(0)
        for phase, sweep in enumerate(self.sweeps, 1):
            with writer.when(self.load(_PHASE) == phase):
                finished = self._run(sweep, steps)
                with writer.when(finished):
                    self._after(phase)

    def _after(self, phase: int) -> None:
        """The plain work between this phase's sweep and the next."""
        writer, offset = self.writer, self.load(_OFFSET)
        self.task.enter(offset)
        for sweep in self.sweeps[:phase]:
            writer.known[sweep] = {key: writer.value(self.load(s)) for key, s in self.slots[sweep].items()}
        if phase == len(self.sweeps):
            self.task.finish(u32(0), offset)
            self.save(_PHASE, 0)
            return
        sweep = self.sweeps[phase]
        initial = loop_parts(sweep)[1]
        writer.compute(initial)
        for slot, node in zip(self.slots[sweep].values(), initial, strict=True):
            self.save(slot, Word(node))
        self.save(_INDEX, 0)
        self.save(_PHASE, phase + 1)

    def _run(self, sweep: Node, steps: Value) -> Word:
        """Advance a sweep, and tell whether it has ended."""
        writer, slots = self.writer, {**self.slots[sweep], INDEX: _INDEX}
        going, _, following, effects = loop_parts(sweep)
        self.task.enter(self.load(_OFFSET))
        lane = self.group * writer.width + writer.builtin(Builtin.PAD_LANE)
        apart = lane % writer.interleave
        writer.pad_start = (lane - apart) * fetch(u32(Header.PAD_LINES)) + apart
        writer.compute([writer.pad_start.node, going, *following, *effects])

        return self._step(sweep, slots, steps) if writer.width else self._steps(sweep, slots, steps)

    def _step(self, sweep: Node, slots: dict[int, int], steps: Value) -> Word:
        """A CPU takes one step, and then the other vectors have their turn, in which a prefetch arrives.

        The state does not fit the registers, so each word is loaded when needed and saved when ready.
        """
        writer = self.writer
        going, _, following, effects = loop_parts(sweep)
        with writer.loop_body(0, {}):
            self._compute([going], slots, {})
            busy = writer.value(writer.any_lane(Word(going)))
        with writer.when(writer.word(busy)), writer.loop_body(0, {}):
            self._compute([*following, *effects], slots, dict(zip(sweep.imm[1], following, strict=True)))
            self.save(_INDEX, self.load(_INDEX) + 1)
            writer.set(steps, writer.get(steps) - 1)
        return ~writer.word(busy)

    def _compute(self, roots: list[Node], slots: dict[int, int], results: dict[int, Node]) -> None:
        writer, nodes = self.writer, ordered(roots, self.writer.known)
        place = {node: k for k, node in enumerate(nodes)}
        old = {node.imm[1]: place[node] for node in nodes if node.op is Op.CARRIED and node.imm[0] == 0}
        saves: dict[int, list[int]] = {}
        for key, result in results.items():
            saves.setdefault(max(place.get(result, 0), old.get(key, 0)), []).append(key)
        for k, node in enumerate(nodes):
            if node.op is Op.CARRIED and node.imm[0] == 0:
                writer.bind(node.imm, self.load(slots[node.imm[1]]))
            if node.stage < loop_bit(1):
                writer.compute([node])
            for key in saves.get(k, ()):
                self.save(slots[key], Word(results[key]))

    def _steps(self, sweep: Node, slots: dict[int, int], steps: Value) -> Word:
        """A GPU keeps the state in registers for all the steps that it has left."""
        writer = self.writer
        going, _, following, effects = loop_parts(sweep)
        variables = {key: writer.variable(self.load(slot)) for key, slot in slots.items()}
        with writer.forever():
            current = {key: writer.read(variable) for key, variable in variables.items()}
            with writer.loop_body(0, current):
                busy = writer.any_lane(Word(going)) if varies_by_lane(going) else Word(going)
                writer.leave(~busy | (writer.get(steps) == 0))
                writer.compute([*following, *effects])
                writer.set(steps, writer.get(steps) - 1)
                results = [*map(Word, following), writer.word(current[INDEX]) + 1]
                for variable, word in zip(variables.values(), results, strict=True):
                    writer.set(variable, word)
        for key, slot in slots.items():
            self.save(slot, writer.get(variables[key]))
        return writer.get(steps) != 0


def write_resumable_search(writer: Writer, kernel: Kernel) -> None:
    writer.line_words, writer.team, writer.max_rows = kernel.line_words, kernel.team, 1
    if kernel.halved and writer.together:
        writer.interleave = 1  # The two lines of a load then lie together.
    task = OpenTask(writer, kernel, u32(0))
    writer.bind(PAD_LINES, fetch(u32(Header.PAD_LINES)))
    groups = writer.word(writer.value(fetch(u32(Header.GROUPS))))
    with writer.when(fetch(u32(Header.FRESH)) != 0), writer.count(0, groups) as group:
        _Lanes(writer, task, group).reset()
    steps, working = writer.variable(fetch(u32(Header.STEPS)) * groups), writer.variable(0)
    with writer.forever():
        writer.set(working, 0)
        with writer.count(0, groups) as group:
            lanes = _Lanes(writer, task, group)
            lanes.turn(steps)
            writer.set(working, select(lanes.load(_PHASE) == _IDLE, writer.get(working), 1))
        # A CPU's last pass over its vectors may take `steps` below zero.
        spent = writer.get(steps) - 1 >= 1 << 31
        writer.leave((writer.get(working) == 0) | spent | writer.any_lane(task.stopped()))
    with writer.when(writer.get(working) != 0):
        writer.store(Space.RESULTS, task.status(Status.PAUSED), 1)
        with writer.count(0, groups) as group:
            _Lanes(writer, task, group).require_progress()
    task.close()
