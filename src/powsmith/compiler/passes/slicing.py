"""Slice a graph of bitwise operations and rotations by bits, over a team of threads.

A register then holds one bit of 32 hashes, and each member of the team holds `share` neighbouring bits of
every 64-bit word. A rotation becomes a renaming of registers plus shuffles between members, and a GPU has a
pipe of its own for those. At the end the words are transposed back, so that each member has whole words of
`share / 2` hashes, and any condition can follow.

Shifts, masks and byte swaps only move bits. So a word is kept as a list of where each bit comes from, and
nothing is computed until a real operation needs it.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from powsmith.compiler.graph import INDEX, LANE, STEP, Node, Op, carried, loop_bit, loop_parts, ordered
from powsmith.compiler.kernel import NONCE
from powsmith.compiler.simplify import make
from powsmith.compiler.team import member, shuffle
from powsmith.compiler.words import Word, halves, lookup, select, u32, u64

HASHES = 32  # Of one team. Its first nonce is a multiple of this.
# A member's place in its team, as an input of the step stage: what depends on it alone goes into a table.
PLACE = "place"
_COUNTED = 5  # The nonce's low bits, which count along a register.
_LOGIC = {Op.AND, Op.OR, Op.XOR, Op.NOT}
_MOVES = {Op.SHL, Op.SHR, Op.ROTR, Op.BSWAP, Op.LOW, Op.HIGH, Op.JOIN}
# For each bit of a position's number, the positions of a register that have it.
_POSITIONS = (0xAAAAAAAA, 0xCCCCCCCC, 0xF0F0F0F0, 0xFF00FF00, 0xFFFF0000)

Planes = tuple[Node, ...]  # A member's registers of one word.
# A bit of some planes, of a word that is the same for the team's hashes, or (None) of their count from 0.
Wire = tuple[Planes | Node | None, int]
Wiring = Sequence[Wire | None]  # For each bit of a word. None is a zero.


def _varying(nodes: Sequence[Node]) -> set[Node]:
    """The nodes that differ between a team's hashes."""
    outside = {node for node in nodes if node.stage < loop_bit(0)}
    varying = {node for node in nodes if node.stage & LANE}
    for loop in [node for node in varying if node.op is Op.LOOP]:
        for node in ordered(loop.args, outside):
            if (node.op is Op.CARRIED and node.imm[1] != INDEX) or not varying.isdisjoint(node.args):
                varying.add(node)
    return varying


def _fits(node: Node) -> bool:
    if node.op is Op.LOOP or node.op is Op.CARRIED:
        return bool(node.imm[0] == 0)
    return node.op in (Op.INPUT, Op.PICK) or (node.op in _LOGIC | _MOVES and node.bits > 1)


def can_slice(nodes: Sequence[Node]) -> bool:
    """Of a whole graph, in order. Most hashes fail early, at their first addition to the nonce."""
    if any(node.stage & STEP or (node.stage & LANE and not _fits(node)) for node in nodes):
        return False
    return all(map(_fits, _varying(nodes)))


def _moved(node: Node, args: Sequence[Wiring]) -> Wiring:
    x, zeros = list(args[0]), [None] * node.bits
    match node.op:
        case Op.SHL:
            return [*zeros[: node.imm], *x][: node.bits]
        case Op.SHR:
            return [*x[node.imm :], *zeros][: node.bits]
        case Op.ROTR:
            return x[node.imm :] + x[: node.imm]
        case Op.BSWAP:
            return x[24:] + x[16:24] + x[8:16] + x[:8]
        case Op.LOW:
            return x[:32]
        case Op.HIGH:
            return x[32:]
    return [*x, *args[1]]


def _sign(word: Word) -> Word:
    """All ones if the top bit is set."""
    return -(word >> 31)


class _Slicer:
    def __init__(self, share: int) -> None:
        self.share, self.team = share, 64 // share
        self._place = Word(Node(Op.INPUT, 32, (), PLACE, STEP))
        self.wirings: dict[Node, Wiring] = {}
        self._loops: dict[Node, Node] = {}
        self._planes: dict[tuple[Wire | None, ...], Planes] = {}
        self._whole: dict[Planes, list[list[Word]]] = {}

    def _by_member(self, values: Sequence[int]) -> Word:
        return lookup(values, self._place) if len(set(values)) > 1 else u32(values[0])

    # From words to planes

    def _spread(self, word: Word) -> list[Word]:
        """The planes of a word that all 32 hashes share. Multiplying brings a member's bit to the top."""
        node, members = word.node, range(self.team)
        if node.op in (Op.CONST, Op.TABLE):
            return [self._spread_constants(node, plane) for plane in range(self.share)]
        low, high = halves(word)
        factors = [1 << 32 - self.share - k * self.share % 32 for k in members]
        for_low = [factor if k < self.team // 2 else 0 for k, factor in enumerate(factors)]
        for_high = [factor - taken for factor, taken in zip(factors, for_low, strict=True)]
        own = low * self._by_member(for_low) + high * self._by_member(for_high)
        return [_sign(own * (1 << self.share - 1 - plane)) for plane in range(self.share)]

    def _spread_constants(self, node: Node, plane: int) -> Word:
        """Constants are cut up now, which shows the planes that are all zeros or all ones."""
        entries = node.imm if node.op is Op.TABLE else [node.imm]
        cut = [sum((entry >> k * self.share + plane & 1) << k for k in range(self.team)) for entry in entries]
        if set(cut) in ({0}, {(1 << self.team) - 1}):
            return u32(-1 if cut[0] else 0)
        bits = lookup(cut, Word(node.args[0])) if node.op is Op.TABLE else u32(cut[0])
        return _sign(bits * self._by_member([1 << 31 - k for k in range(self.team)]))

    def _rotated(self, planes: Planes, left: int) -> list[Word]:
        sources = [divmod(plane - left, self.share) for plane in range(self.share)]
        return [shuffle(Word(planes[plane]), self.team, 1, members) for members, plane in sources]

    def _counting(self, places: dict[int, int]) -> list[Word]:
        """Planes that have the given bits of the count. The order undoes that of `_transposed`."""
        last = self.share.bit_length() - 2
        patterns = [*_POSITIONS[:last], *_POSITIONS[last + 1 :], _POSITIONS[last]]
        words = [patterns[places[place]] if place in places else 0 for place in range(64)]
        return [self._by_member(words[plane :: self.share]) for plane in range(self.share)]

    def planes(self, wiring: Wiring) -> Planes:
        """Bits of one source that move by one distance move together."""
        key = tuple(wiring)
        if key in self._planes:
            return self._planes[key]
        masks: dict[tuple[Planes | Node, int], int] = {}
        counted: dict[int, int] = {}
        for place, wire in enumerate(wiring):
            if wire and wire[0] is None:
                counted[place] = wire[1]
            elif wire and wire[0] is not None:
                move = wire[0], (place - wire[1]) % 64
                masks[move] = masks.get(move, 0) | 1 << place
        unused = (1 << 64) - (1 << len(wiring))
        shared, parts = u64(0), [self._counting(counted)]
        for (source, left), mask in masks.items():
            if isinstance(source, Node):
                shared |= u64(Word(source)).rotl(left) & mask
            else:
                kept = self._spread(u64(mask | unused))
                parts.append([x & keep for x, keep in zip(self._rotated(source, left), kept, strict=True)])
        parts.append(self._spread(shared))
        self._planes[key] = tuple(reduce(or_, plane).node for plane in zip(*parts, strict=True))
        return self._planes[key]

    # The graph

    def wiring(self, node: Node) -> Wiring:
        if node in self.wirings:
            return self.wirings[node]
        bits = node.imm if node.op is Op.CONST else -1
        return [(node, bit) if bits >> bit & 1 else None for bit in range(node.bits)]

    def _keys(self, key: int) -> range:
        return range(key * self.share, (key + 1) * self.share)

    def _loop(self, node: Node) -> Node:
        count, initial, following, _ = loop_parts(node)
        values = [plane for word in (*initial, *following) for plane in self.planes(self.wiring(word))]
        keys = tuple(key for old in node.imm[1] for key in self._keys(old))
        return Node(Op.LOOP, 0, (count, *values), (0, keys))

    def _logic(self, node: Node) -> Wiring:
        args = [self.wiring(arg) for arg in node.args]
        if node.op is Op.AND and node.args[1].op is Op.CONST:
            return [wire if keep else None for wire, keep in zip(*args, strict=True)]
        if node.op in (Op.OR, Op.XOR) and not any(x and y for x, y in zip(*args, strict=True)):
            return [x or y for x, y in zip(*args, strict=True)]
        planes = tuple(make(node.op, 32, operands) for operands in zip(*map(self.planes, args), strict=True))
        return [(planes, bit) for bit in range(node.bits)]

    def add(self, node: Node) -> None:
        """Slice a node that differs between the hashes, after its arguments."""
        if node.op is Op.LOOP:
            self._loops[node] = self._loop(node)
        elif node.op is Op.INPUT:
            assert node.imm == NONCE
            self.wirings[node] = [(None if bit < _COUNTED else node, bit) for bit in range(32)]
        elif node.op in _MOVES:
            self.wirings[node] = _moved(node, [self.wiring(arg) for arg in node.args])
            if node.op is Op.ROTR:  # Shuffle where the hash says so, well before the result is needed.
                self.planes(self.wirings[node])
        elif node.op in _LOGIC:
            self.wirings[node] = self._logic(node)
        else:
            if node.op is Op.PICK:
                loop = self._loops[node.args[0]]
                planes = tuple(Node(Op.PICK, 32, (loop,), key) for key in self._keys(node.imm))
            else:
                planes = tuple(carried(0, key, 32) for key in self._keys(node.imm[1]))
            self.wirings[node] = [(planes, bit) for bit in range(node.bits)]

    # From planes to words

    def _partner(self, word: Word, distance: int) -> tuple[Word, Word]:
        """The word of the member above by this distance, and of the one below."""
        return shuffle(word, self.team, 1, distance), shuffle(word, self.team, 1, -distance)

    def _transposed(self, planes: Planes) -> list[list[Word]]:
        """The low and the high half of the word, for each of the member's hashes.

        A bit's place is its member, its register and its position. Each step swaps one bit of the number of
        the member or the register with one bit of the number of the position.
        """
        each, across = self.share // 2, self.team // 2
        upper = member() >= across
        lows, highs = [], []
        for first, second in zip(map(Word, planes[:each]), map(Word, planes[each:]), strict=True):
            theirs = shuffle(select(upper, first, second), self.team, 1, across)
            lows.append(select(upper, theirs, first))
            highs.append(select(upper, second, theirs))
        return [self._square(lows), self._square(highs)]

    def _square(self, words: list[Word]) -> list[Word]:
        for bit, marked in enumerate(_POSITIONS):
            step = 1 << bit
            if step < len(words):
                for k in (k for k in range(len(words)) if not k & step):
                    x, y = words[k], words[k + step]
                    words[k] = x & ~marked | y << step & marked
                    words[k + step] = y & marked | x >> step & ~marked
                continue
            distance = self.team // 2 if step == len(words) else step // self.share
            upper = member() & distance != 0
            keep = select(upper, marked, ~marked)
            for k, word in enumerate(words):
                above, below = self._partner(word, distance)
                words[k] = word & keep | select(upper, below >> step, above * (1 << step)) & ~keep
        return words

    def words(self, root: Node) -> list[Word]:
        """A 32-bit word, for each of the member's hashes."""
        wiring = self.wiring(root)
        source, start = wiring[0] or (None, 0)
        if not (isinstance(source, tuple) and start % 32 == 0):
            source, start = (), 0
        if list(wiring) != [(source, start + bit) for bit in range(32)]:
            source, start = self.planes(wiring), 0
        if source not in self._whole:
            self._whole[source] = self._transposed(source)
        return self._whole[source][start // 32]


def sliced(words: Sequence[Word], share: int) -> list[list[Word]]:
    """These 32-bit words for each of the nonces `first + member * share / 2` and up.

    `first` is the graph's nonce. `share` is a power of two from 2 to 16.
    """
    slicer, nodes = _Slicer(share), ordered(word.node for word in words)
    varying = _varying(nodes)
    for node in nodes:
        if node in varying:
            slicer.add(node)
    copies = [slicer.words(w.node) if w.node in varying else [w] * (share // 2) for w in words]
    return [list(copy) for copy in zip(*copies, strict=True)]
