"""The cache trusts a graph's fingerprint, so any difference must show in it."""

import subprocess
import sys

from powsmith.compiler.kernel import NONCE, ROW, Kernel, fetch, given
from powsmith.compiler.loops import repeat
from powsmith.compiler.words import lookup, u32, u64
from powsmith.puzzles import algorithms


def test_graphs_that_differ_in_one_thing_have_different_fingerprints():
    x, y = given(NONCE), given(ROW)
    words = [x - y, y - x, x + y, x + x, x + 1, x + 2, u64(x) + 1, x.rotr(1), x.rotr(2), x >> 1]
    words += [fetch(x), fetch(x, 1), lookup([1, 2], x), lookup([1, 3], x), lookup([1, 2], x, bits=64)]
    for count in 2, 3:
        words += repeat(count, lambda index, state: [state[1] + index, state[0]], [x, u32(1)])
    kernels = [Kernel([word.node]) for word in words]
    kernels += [Kernel([x.node, y.node]), Kernel([y.node, x.node]), Kernel([x.node, y.node], digest=True)]
    assert len({kernel.fingerprint for kernel in kernels}) == len(kernels)


def test_another_process_gets_the_same_fingerprint():
    program = (
        "from powsmith.puzzles import algorithms as a; print(a.sample('webcash').puzzle.trace().fingerprint)"
    )
    theirs = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert theirs.stdout.strip() == algorithms.sample("webcash").puzzle.trace().fingerprint
