"""Seeded random functions, which run on the compiler's words or on plain Python numbers."""

import operator
import random
import struct
from functools import cache, partialmethod, reduce
from types import SimpleNamespace

from powsmith.compiler import loops, team, words
from powsmith.compiler.message import Bytes
from powsmith.puzzles import Job, Puzzle


class Number:
    """What a word should do, said again with nothing of the compiler's."""

    def __init__(self, value, bits):
        self.value, self.bits = int(value) % 2**bits, bits

    def _apply(self, function, other, bits=None):
        return Number(function(self.value, getattr(other, "value", other)), bits or self.bits)

    def __invert__(self):
        return Number(~self.value, self.bits)

    def rotr(self, distance):
        return Number((self.value << self.bits | self.value) >> distance % self.bits, self.bits)


for _name in "add", "sub", "mul", "and", "or", "xor", "lshift", "rshift", "floordiv", "mod":
    setattr(Number, f"__{_name}__", partialmethod(Number._apply, getattr(operator, f"__{_name}__")))
for _name in "eq", "ne", "lt", "le", "gt", "ge":
    setattr(Number, f"__{_name}__", partialmethod(Number._apply, getattr(operator, _name), bits=1))


def _repeat(count, body, state, unroll):
    for index in range(getattr(count, "value", count)):
        state = body(Number(index, 32), state)
    return state


NUMBERS = SimpleNamespace(
    u32=lambda x: Number(getattr(x, "value", x), 32),
    u64=lambda x: Number(getattr(x, "value", x), 64),
    join=lambda low, high: Number(high.value << 32 | low.value, 64),
    select=lambda condition, yes, no: yes if condition.value else no,
    lookup=lambda table, index, bits: Number(table[index.value % len(table)], bits),
    repeat=_repeat,
    turn=lambda quad, places: quad[places:] + quad[:places],
    spread=lambda words, _: words,
    gather=lambda words, _: words,
    shuffled=lambda x, y, cut, order: Number(
        int.from_bytes((x.value.to_bytes(4, order) + y.value.to_bytes(8))[cut : cut + 4], "little"), 32
    ),
)
WORDS = SimpleNamespace(
    **{name: getattr(words, name) for name in ("u32", "u64", "join", "select", "lookup")},
    **{name: getattr(team, name) for name in ("turn", "spread", "gather")},
    repeat=loops.repeat,
    shuffled=lambda x, y, cut, order: (Bytes.of([x], order) + Bytes.of([y], "big"))[cut : cut + 4].words(
        32, "little"
    )[0],
)


def edgy(chance, bits):
    """Carries, identities and equalities hide from uniform numbers."""
    edges = [0, 1, 2, 2**31, 2**32 - 1, 2**32, 2**bits - 1, 2**bits - 2, 2 ** (bits - 1), 0xFFFF]
    return chance.choice(edges) % 2**bits if chance.random() < 0.4 else chance.getrandbits(bits)


class _Grower:
    """Adds values to a pool. Its choices depend on the seed and on widths, never on values."""

    def __init__(self, seed, kind, pool, count, depth):
        self.chance, self.kind, self.pool = random.Random(seed), kind, list(pool)
        self.count, self.depth = count, depth

    def pick(self, bits):
        chance = self.chance
        if chance.random() < 0.12:
            value = edgy(chance, bits)
        else:
            fitting = [value for value in self.pool if value.bits == bits] or self.pool
            value = chance.choice(fitting[-3:] if chance.random() < 0.4 else fitting)
        return (self.kind.u32 if bits == 32 else self.kind.u64)(value)

    def chain(self, bits):
        operations = self.chance.choice(
            [["add"], ["add", "sub"], ["xor"], ["or"], ["and", "or", "xor"], ["mul"]]
        )
        value = self.pick(bits)
        for _ in range(self.chance.choice([1, 1, 2, 4])):
            other = ~self.pick(bits) if self.chance.random() < 0.2 else self.pick(bits)
            value = getattr(value, f"__{self.chance.choice(operations)}__")(other)
        return value

    def shift(self, bits):
        value, distance = self.pick(bits), self.chance.choice([0, 16, 24, 32, 64, *range(bits)])
        return self.chance.choice([value.rotr, value.rotr, value.__lshift__, value.__rshift__])(distance)

    def sigma(self, bits):
        value, (a, b, c) = self.pick(bits), (self.chance.randrange(bits) for _ in range(3))
        return (value.rotr(a) ^ value.rotr(b) ^ value.rotr(c)) + self.pick(bits)

    def arx(self, bits):
        return self.pick(bits).rotr(self.chance.randrange(1, bits)) + self.pick(bits)

    def divide(self, bits):
        divisor = self.chance.choice(
            [1, 3, 7, 10, 64, 1000, 65535, 2**31, 2**32 - 5 if bits == 32 else 2**40]
        )
        return self.chance.choice([operator.floordiv, operator.mod])(self.pick(bits), divisor)

    def condition(self):
        bits, name = self.chance.choice([32, 64]), self.chance.choice(["eq", "ne", "lt", "le", "gt", "ge"])
        plain = getattr(operator, name)(self.pick(bits), self.pick(bits))
        if self.chance.random() < 0.7:
            return plain
        return self.chance.choice([operator.and_, operator.or_, operator.xor])(~plain, self.condition())

    def choose(self, bits):
        return self.kind.select(self.condition(), self.pick(bits), self.pick(bits))

    def table(self, bits):
        entries = [edgy(self.chance, bits) for _ in range(self.chance.randint(5, 8))]
        return self.kind.lookup(
            entries, self.pick(32) if len(entries) == 8 else self.pick(32) % len(entries), bits
        )

    def reshape(self, bits):
        if bits == 64:
            return self.kind.join(self.pick(32), self.kind.u32(self.pick(64) >> 32))
        cut, order = self.chance.randrange(9), self.chance.choice(["big", "little"])
        return self.kind.shuffled(self.pick(32), self.pick(64), cut, order)

    def loop(self, bits):
        if self.depth == 2:
            return self.chain(bits)
        seed, outside = self.chance.random(), list(self.pool)
        widths = [bits, *(self.chance.choice([32, 64]) for _ in range(self.chance.randrange(3)))]

        def body(index, state):
            inner = _Grower(seed, self.kind, [*outside[-4:], index, *state], self.count, self.depth + 1)
            return [inner.grow(2).pick(width) for width in widths]

        count = self.chance.choice([0, 1, 3, 5, self.count, self.count])
        results = self.kind.repeat(count, body, [*map(self.pick, widths)], self.chance.choice([1, 1, 2]))
        self.pool += results[1:]
        return results[0]

    def grow(self, size):
        kinds = [self.chain] * 4 + [self.shift] * 2
        kinds += [self.sigma, self.arx, self.divide, self.choose, self.table, self.reshape, self.loop]
        for _ in range(size):
            self.pool.append(self.chance.choice(kinds)(self.chance.choice([32, 64])))
        return self


def function(seed, kind, inputs, size=25):
    """Some values of both widths. The first input belongs to the job, and also counts loops."""
    grower = _Grower(seed, kind, inputs, inputs[0] & 3, 0).grow(size)
    return [*grower.pool[-2:], *(grower.pick(bits) for bits in (32, 32, 32, 64, 64, 64))]


def _stirred(seed, kind, inputs, size):
    """One word, whose top bit depends on every bit of the function's values."""
    total = kind.u32(inputs[2])
    for value in function(seed, kind, inputs, size):
        for half in value, value.rotr(32):
            total = ((total ^ kind.u32(half)) * 0x9E3779B1).rotr(15)
    return total * 0x85EBCA6B


@cache
def puzzle(seed, rows, size=60):
    def hash(attempt):
        inputs = [*attempt.data[:4].words(32, "little"), *attempt.data[4:].words(64, "little"), attempt.nonce]
        if rows:
            inputs += [attempt.row, *attempt.row_data.words(64, "little")]
        return Bytes.of([_stirred(seed, WORDS, inputs, size)], "big")

    return Puzzle(f"random {seed}", hash, data_size=12, digest_size=4, nonces=2**64, row_size=8 * rows)


def job(seed, rows, target, size=60):
    """With `rows`, on both axes. Its check runs on plain numbers."""
    chance = random.Random(seed)
    data, table = chance.randbytes(12), chance.randbytes(8 * rows)

    def check(row, nonce):
        inputs = [*map(Number, struct.unpack("<IQ", data), (32, 64)), Number(nonce, 64)]
        if rows:
            inputs += [Number(row, 32), Number(*struct.unpack_from("<Q", table, 8 * row), 64)]
        return _stirred(seed, NUMBERS, inputs, size).value.to_bytes(4)

    return Job(puzzle(seed, bool(rows), size), data, target, cache(check), rows=rows or 1, table=table)


def _with_pad(seed, kind, nonce, n, pad):
    """Two sweeps of random steps over a scratchpad, with a turn of each quad between them."""
    chance = random.Random(seed)
    turns, size = [chance.randrange(4) for _ in range(4)], chance.choice([16, 32])

    def step(number, index, state):
        inner = _Grower(f"{seed}/{number}", kind, [index], 0, 2)
        value = inner.grow(3).pick(32)
        quads = [state[k : k + 4 // pad.team] for k in range(0, len(state), 4 // pad.team)]
        turned = [word for k, quad in enumerate(quads) for word in kind.turn(quad, turns[k % 4])]
        return [(x * 0x9E3779B1 + value).rotr(number + 7) ^ y for x, y in zip(state, turned, strict=True)]

    def fill(index, state):
        pad.store(index, state, when=index < n)
        return step(0, index, state)

    def read(index, state):
        line = kind.gather(state[: 4 // pad.team], pad.team)[0]
        loaded = pad.load(line % n, state, when=(line >> 31) == 0)
        return step(1, index, [x + y for x, y in zip(state, loaded, strict=True)])

    state = kind.spread([nonce * (2 * k + 3) + k for k in range(size)], pad.team)
    for body in fill, read:
        state = pad.sweep(lambda index, _: index < n, body, state)
    return reduce(operator.xor, kind.gather(state, pad.team)[::3])


class _PlainPad(dict):
    team = 1

    def sweep(self, going, body, state):
        index = Number(0, 32)
        while going(index, state).value:
            index, state = index + 1, body(index, state)
        return state

    def store(self, line, words, when):
        self[line.value] = words

    def load(self, line, otherwise, when):
        return self[line.value] if when.value else otherwise


def pad_job(seed, target):
    """Its graph has sweeps, loads and stores, and on a team of lanes, shuffles."""
    n = 3 + seed % 5

    def hash(attempt):
        return Bytes.of([_with_pad(seed, WORDS, attempt.nonce, n, attempt.pad)], "big")

    def check(_, nonce):
        return _with_pad(seed, NUMBERS, Number(nonce, 32), n, _PlainPad()).value.to_bytes(4)

    return Job(
        Puzzle(f"random {seed}", hash, data_size=0, digest_size=4), b"", target, cache(check), pad_lines=n
    )
