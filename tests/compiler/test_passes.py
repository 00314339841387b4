"""Tracing means what plain numbers do, and no pass changes what the interpreter gives."""

import random
from functools import lru_cache

import pytest

from powsmith.compiler.choices import Choices, choosing
from powsmith.compiler.graph import JOB, LANE, STEP, Node, Op, ordered
from powsmith.compiler.interpreter import interpret
from powsmith.compiler.kernel import NONCE, PAD_LINES, given
from powsmith.compiler.loops import rounds
from powsmith.compiler.passes import Machine, optimise, passes
from powsmith.compiler.passes.pipes import ONE
from powsmith.compiler.passes.rewrite import deduplicate, rewrite
from powsmith.compiler.passes.stitch import scalar_nonce, stitch
from powsmith.compiler.scratchpad import Scratchpad
from powsmith.compiler.words import Word
from powsmith.puzzles import algorithms
from tests.compiler.graphs import NUMBERS, WORDS, Number, edgy, function, pad_job

GRAPHS = 80
INPUTS = {f"{stage}/{half}": stage for stage in (JOB, LANE, STEP) for half in range(3)}
EVERYTHING = Machine(
    wide=False,
    ternary=True,
    rotate_add=True,
    short_chains=True,
    multiplier_pipe=True,
    dot_load=5,
    dot_halves=True,
    frugal=True,
    keeps_order=True,
)
MACHINES = {
    "plain": Machine(),
    "ternary": Machine(ternary=True),
    "pairs": Machine(wide=False, wide_add=False),
    "multiplied carries": Machine(wide=False, wide_add=False, multiply_carry=True),
    "everything": EVERYTHING,
}


def arguments(kind, words):
    """A word of each width for each stage."""
    return [word for k in range(0, 9, 3) for word in (words[k], kind.join(words[k + 1], words[k + 2]))]


def results(seed, kind, words):
    """The first depends on all, as a kernel's filter does. Some passes look only at what that needs."""
    values = function(seed, kind, arguments(kind, words))
    return [sum((kind.u64(value) for value in values), kind.u64(0)), *values]


@lru_cache(GRAPHS)
def case(seed):
    """A graph's roots, and some inputs with the results that plain numbers give."""
    words = [Word(Node(Op.INPUT, 32, (), name, stage)) for name, stage in INPUTS.items()]
    chance, trials = random.Random(seed), []
    for _ in range(3):
        inputs = {name: edgy(chance, 32) for name in INPUTS}
        numbers = [Number(value, 32) for value in inputs.values()]
        trials.append((inputs | {ONE: 1}, [result.value for result in results(seed, NUMBERS, numbers)]))
    return [word.node for word in results(seed, WORDS, words)], trials


def assert_preserves(transform, seeds):
    for seed in seeds(GRAPHS):
        roots, trials = case(seed)
        changed = transform(roots)
        for inputs, expected in trials:
            assert interpret(changed, inputs) == expected


def test_the_interpreter_agrees_with_plain_numbers(seeds):
    assert_preserves(lambda roots: roots, seeds)


def test_the_graphs_have_every_operation_that_a_hash_can_write_and_every_stage():
    nodes = [node for seed in range(GRAPHS) for node in ordered(case(seed)[0])]
    written = "add sub mul div and or xor not shl shr rotr bswap eq lt select low high join table loop"
    assert {node.op for node in nodes} >= set(written.split())
    assert {node.stage & 7 for node in nodes} == set(range(8))


@pytest.mark.parametrize("name", passes(EVERYTHING))
def test_each_pass_alone_preserves_meaning(name, seeds):
    transform = passes(EVERYTHING)[name]
    assert_preserves(lambda roots: transform(deduplicate(roots)), seeds)


@pytest.mark.parametrize("name", passes(EVERYTHING))
def test_the_graphs_give_each_pass_something_to_do(name):
    def listing(roots):
        return [(node.op, node.imm) for node in ordered(deduplicate(roots))]

    transform = passes(EVERYTHING)[name]
    graphs = [deduplicate(case(seed)[0]) for seed in range(GRAPHS)]
    assert sum(listing(transform(roots)) != listing(roots) for roots in graphs) > GRAPHS // 8


@pytest.mark.parametrize("machine", MACHINES)
def test_all_passes_in_order_preserve_meaning(machine, seeds):
    assert_preserves(lambda roots: optimise(roots, MACHINES[machine]), seeds)


def test_a_rotation_that_cancels_itself_is_not_factored_as_one():
    x = Word(Node(Op.INPUT, 32, (), "x", LANE))
    roots = [((x.rotr(3) ^ x.rotr(8) ^ x.rotr(3)) + x).node, ((x.rotr(9) ^ x.rotr(1) ^ x.rotr(9)) + x).node]
    factored = passes(EVERYTHING)["factor rotations"](deduplicate(roots))
    assert interpret(factored, {"x": 0x1200}) == [0x1212, 0x1B00]


def test_splitting_leaves_no_64_bit_work(seeds):
    for seed in seeds(GRAPHS):
        wide = [node for node in ordered(optimise(case(seed)[0], MACHINES["pairs"])) if node.bits == 64]
        assert {node.op for node in wide} <= {Op.JOIN, Op.CONST}


def per_hash(algorithm):
    job = algorithms.sample(algorithm)
    roots = optimise(job.puzzle.trace(job.test.kind).outputs, Machine(ternary=True))[:1]
    return sum(node.stage | JOB == roots[0].stage | JOB for node in ordered(roots))


def test_the_passes_derive_the_miners_tricks():
    """A whole compression is 1,570 such operations, and its schedule 480 of them."""
    fixed, rolling, webcash = map(per_hash, ["sha256d", "sha256d+roll", "webcash"])
    assert fixed < 2900
    assert rolling < fixed - 400
    assert webcash < 1090


@pytest.mark.parametrize("scalars", [1, 3, 13])
def test_each_stitched_lane_hashes_its_own_nonce(scalars, seeds):
    """Thirteen lanes take several waves."""
    for seed in seeds(20):
        roots, [(inputs, _), *_] = case(seed)
        [root] = rewrite(roots[-1:], lambda node, _: given(NONCE).node if node.imm == f"{LANE}/0" else None)
        nonces = [edgy(random.Random(seed + scalar), 32) for scalar in range(1 + scalars)]
        names = [NONCE, *map(scalar_nonce, range(scalars))]
        stitched = interpret(stitch([root], [root], scalars), inputs | dict(zip(names, nonces, strict=True)))
        assert stitched == [interpret([root], inputs | {NONCE: nonce})[0] for nonce in nonces]


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("team", [1, 2, 4])
def test_the_passes_preserve_sweeps_loads_stores_and_shuffles(machine, team, seeds):
    for seed in seeds(6):
        job, nonce = pad_job(seed, 0), seed % 2**32
        roots = optimise(job.puzzle.trace(pad=Scratchpad(team=team)).outputs, MACHINES[machine])
        [word] = interpret(roots, {NONCE: nonce, ONE: 1, PAD_LINES: job.pad_lines})
        assert word.to_bytes(4, "little") == job.check(0, nonce)


@pytest.mark.parametrize("alike", [range(0), range(3, 3), range(1, 6), range(7)])
@pytest.mark.parametrize("roll", [None, 1, 2, 9])
def test_rounds_mean_the_same_however_they_are_rolled(alike, roll):
    with choosing(Choices(roll=roll)):
        [word] = rounds(7, lambda index, state: [state[0] * 10 + index], [given(NONCE)], alike)
    assert interpret([word.node], {NONCE: 9}) == [90123456]
