"""Random graphs give on every device what they give on plain numbers."""

from functools import lru_cache

import pytest

from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import u32
from powsmith.engine import Engine
from powsmith.kernels.plan import DeviceModel
from powsmith.puzzles import Job, Puzzle
from tests.compiler import graphs
from tests.devices.support import (
    CPU,
    CUDA,
    OPENCL,
    TARGETS,
    WEBGPU,
    assert_healthy,
    engines_on,
    force,
    forms_of,
)


@lru_cache(1)  # Its check keeps the slow oracle's answers.
def random_job(seed):
    return graphs.job(seed, 5 * (seed % 2), 2**31)


def check_random_puzzle(engine, seed, count=21):
    job, nonces = random_job(seed), range(2**32 - 9, 2**32 - 9 + count)
    expected = [(row, nonce) for row in range(job.rows) for nonce in nonces if job.check(row, nonce)[0] < 128]
    assert [solution[:2] for solution in engine.scan(job, nonces=nonces).wait()] == expected
    assert_healthy(engine)


def test_an_inner_loop_that_meets_the_nonce_only_through_an_outer_loop_s_variable():
    def outer(_, state):
        return repeat(3, lambda index, total: [total[0] * 5 + state[0] + index], [u32(1)])

    def check(_, x):
        for _ in range(2):
            x = (125 + 31 * x + 7) % 2**32
        return x.to_bytes(4, "little")

    def hash(attempt):
        return Bytes.of(repeat(2, outer, [attempt.nonce]), "little")

    job = Job(Puzzle("nested", hash, data_size=0, digest_size=4), b"", 2**31, check)
    with Engine("cpu", threads=1) as engine:
        found = engine.scan(job, nonces=range(99)).wait()
    assert [solution.nonce for solution in found] == [x for x in range(99) if check(0, x)[0] < 128]


@pytest.mark.parametrize("target", TARGETS)
def test_random_graphs(target, seeds):
    with engines_on(target) as engines:
        for seed in seeds(4):
            check_random_puzzle(engines(), seed)


def test_random_graphs_in_every_form_of_the_cpu(seeds, monkeypatch):
    for seed in seeds(2):
        with Engine("cpu", threads=1) as engine:
            forms = forms_of(engine._supervisor.workers[0].device, random_job(seed))
        for form in forms[1:]:
            force(monkeypatch, form)
            with Engine("cpu", threads=1) as engine:
                check_random_puzzle(engine, seed, count=64)


@pytest.mark.parametrize(
    ("target", "team"),
    [
        pytest.param(*target.values, team, id=f"{target.id}-{team}", marks=target.marks)
        for target in (CPU, OPENCL, WEBGPU, CUDA)
        for team in ([1] if target in (CPU, OPENCL) else [1, 4])
    ],
)
def test_random_graphs_with_a_scratchpad(target, team, seeds):
    with engines_on(target) as engines:
        device = engines()._supervisor.workers[0].device
        if team > 1 and not device.target.votes:
            pytest.skip("this device's threads cannot exchange words")
        unit = (device.target.processor.vector_bits // 32 if device.name == "cpu" else 32) // team
        device.models = lambda *_: [DeviceModel(unit, 2 * unit, 2 * unit, 0, 1e-6, team=team)]
        for seed in seeds(3):
            job, nonces = graphs.pad_job(seed, 2**31), range(2**32 - 75, 2**32)
            found = [solution.nonce for solution in engines().scan(job, nonces=nonces).wait()]
            assert found == [nonce for nonce in nonces if job.check(0, nonce)[0] < 128]
            assert_healthy(engines())


def test_the_host_s_own_team_runs_random_graphs(seeds):
    with Engine("cpu", threads=1) as engine:
        for seed in seeds(3):
            job, nonce = graphs.pad_job(seed, 0), seed % 2**32
            unchecked = Job(job.puzzle, b"", 0, pad_lines=job.pad_lines)
            assert engine.digest(unchecked, 0, nonce) == job.check(0, nonce)
