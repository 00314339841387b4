"""Slicing by bits changes no word of any hash, for random graphs of bitwise operations and moves."""

import random

import pytest

from powsmith.compiler.graph import JOB, Node, Op, ordered
from powsmith.compiler.interpreter import interpret
from powsmith.compiler.kernel import NONCE, given
from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes
from powsmith.compiler.passes import optimise, slicing
from powsmith.compiler.passes.pipes import ONE
from powsmith.compiler.team import shuffle
from powsmith.compiler.words import Word, halves, join, lookup, u32, u64
from tests.compiler.graphs import edgy
from tests.compiler.test_passes import EVERYTHING


def grow(chance, pool, size, in_loop=False):
    def pick(bits):
        word = chance.choice(pool[-3:] if chance.random() < 0.5 else pool) if chance.random() < 0.9 else None
        return (u32 if bits == 32 else u64)(edgy(chance, bits) if word is None else word)

    def loop(bits):
        seed, table = chance.random(), [edgy(chance, 64) for _ in range(3)]

        def body(index, state):
            inner = [*pool[:3], lookup(table, index, 64), u64(index * 7), *state]
            grown = grow(random.Random(seed), inner, 4, in_loop=True)
            return [
                (u32 if word.bits == 32 else u64)(new) for word, new in zip(state, grown[-2:], strict=True)
            ]

        return repeat(3, body, [pick(bits), pick(64) ^ u64(pool[0])])[0]

    def bytes_moved(bits):
        both, start = Bytes.of([pick(64)], "big") + Bytes.of([pick(64)], "little"), chance.randrange(8)
        return both[start : start + bits // 8].words(bits, chance.choice(["big", "little"]))[0]

    kinds = [
        lambda bits: pick(bits) ^ pick(bits),
        lambda bits: pick(bits) ^ ~pick(bits) & pick(bits),
        lambda bits: pick(bits) | pick(bits),
        lambda bits: pick(bits).rotr(chance.randrange(bits)) ^ pick(bits),
        lambda bits: pick(bits) << chance.randrange(bits) ^ pick(bits) >> chance.randrange(bits),
        lambda _: join(halves(pick(64))[1], pick(32)),
        bytes_moved,
        *([] if in_loop else [loop]),
    ]
    for _ in range(size):
        pool.append(chance.choice(kinds)(chance.choice([32, 64, 64])))
    return pool


def random_words(chance):
    low, high = (Word(Node(Op.INPUT, 32, (), name, JOB)) for name in "ab")
    pool = grow(chance, [given(NONCE), join(low, high), low + high], 14)
    return [half for word in pool[-3:] for half in halves(u64(word))]


def test_the_graphs_have_loops_to_slice():
    words = [word for seed in range(12) for word in slicing.sliced(random_words(random.Random(seed)), 2)[0]]
    assert any(node.op is Op.LOOP for node in ordered([word.node for word in words]))


@pytest.mark.parametrize("share", [2, 4, 8])
def test_each_member_gets_the_words_of_its_own_nonces(share, seeds):
    team, each = 64 // share, share // 2
    for seed in seeds(12):
        chance = random.Random(100 * share + seed)
        words = random_words(chance)
        assert slicing.can_slice(ordered(word.node for word in words))
        inputs = {"a": edgy(chance, 32), "b": chance.getrandbits(32), ONE: 1}
        first = chance.getrandbits(32) & -slicing.HASHES
        copies = slicing.sliced(words, share)
        roots = [shuffle(w, team, 0, member).node for member in range(team) for copy in copies for w in copy]
        expected = [
            value
            for nonce in range(first, first + team * each)
            for value in interpret([word.node for word in words], inputs | {NONCE: nonce})
        ]
        for graph in roots, optimise(roots, EVERYTHING):
            assert interpret(graph, inputs | {NONCE: first}) == expected


def test_arithmetic_on_the_nonce_cannot_be_sliced():
    nonce = given(NONCE)
    in_loop = repeat(3, lambda _, state: [state[0] + 1], [nonce])[0]
    for word in nonce + 1, lookup([1, 2], nonce), in_loop:
        assert not slicing.can_slice(ordered([word.rotr(3).node]))
