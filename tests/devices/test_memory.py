"""Memory plans, and what the host really has."""

import random
import re

import pytest

from powsmith.compiler.scratchpad import Scratchpad
from powsmith.devices import host
from powsmith.devices.cpu.driver import CpuDevice
from powsmith.engine import Engine
from powsmith.errors import NotEnoughMemory
from powsmith.kernels.plan import Demand, DeviceModel, Limits, choose
from powsmith.puzzles import algorithms
from tests.devices.support import program_of
from tests.support import wait_until

MIB, GIB = 1 << 20, 1 << 30
NFACTOR_21 = algorithms.header_job("scrypt-jane:21", bytes(84), 0)


def machine(root, groups, **files):
    """A file system with this /proc/self/cgroup, and these files under /sys/fs/cgroup."""
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{n}": t for n, t in files.items()},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.fixture
def nothing_promised(monkeypatch):
    monkeypatch.setattr(host, "scratchpads", type(host.scratchpads)())


@pytest.mark.parametrize(
    ("groups", "files", "free"),
    [
        pytest.param(
            "0::/a/b",
            {"a/b/memory.max": "max", "a/b/memory.current": 1, "a/memory.max": 90 * MIB}
            | {"a/memory.current": 40 * MIB, "a/memory.stat": f"anon 5\ninactive_file {10 * MIB}"},
            60 * MIB,
            id="an ancestor's limit",
        ),
        pytest.param(
            "0::/",
            {"memory.max": GIB, "memory.high": 9 * MIB, "memory.current": MIB},
            8 * MIB,
            id="no statistics",
        ),
        pytest.param(
            "0::/", {"memory.max": MIB, "memory.current": 2 * MIB, "memory.stat": "anon 1"}, 0, id="over"
        ),
        pytest.param(
            "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x",
            {"memory/memory.limit_in_bytes": 30 * MIB, "memory/memory.usage_in_bytes": 10 * MIB}
            | {"memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {MIB}"},
            21 * MIB,
            id="version 1",
        ),
    ],
)
def test_control_groups_limit_memory(tmp_path, nothing_promised, groups, files, free):
    assert host.free_memory(machine(tmp_path, groups, **files)) == free


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/a", {"a/cpu.max": "max 100000", "cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "1600000 100000"}, 8),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": 200, "cpu,cpuacct/cpu.cfs_period_us": 100}, 2),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100}, 8),
    ],
)
def test_control_groups_and_affinity_limit_cores(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert host.cores(machine(tmp_path, groups, **files)) == cores


def test_a_plan_never_exceeds_what_is_free_or_allowed():
    chance, planned, pad = random.Random(5), 0, Scratchpad()
    NFACTOR_21.puzzle.trace(pad=pad)
    for _ in range(500):
        unit = chance.choice([1, 4, 16, 32])
        busy = unit * chance.choice([1, 3, 16, 528])
        model = DeviceModel(unit, busy, 2 * busy, 0.5, 1e-7, chance.choice([1, 2]))
        lines, free = 1 << chance.randrange(1, 27), int(2 ** chance.uniform(10, 40))
        limits = Limits(*(chance.choice([None, some]) for some in (GIB, 10.0, chance.randint(1, 64))))
        budget = min(free, limits.memory or free)
        try:
            plan = choose([model], Demand(pad, lines, 128), free, limits, "some device")
        except NotEnoughMemory as error:
            needed, available = map(int, re.findall(r"(\d+) bytes", str(error)))
            gap = limits.lookup_gap or 64
            lane_bytes = 64 * (lines + 1) if gap == 2 else 128 * -(-lines // gap)
            assert needed == unit * lane_bytes > available == budget
            continue
        planned += 1
        assert plan.lanes % unit == 0 < plan.lanes <= model.most
        assert 128 * lines <= plan.gap * plan.lane_bytes
        assert plan.lanes * plan.lane_bytes <= min(budget, 128 << 32)
        assert limits.lookup_gap in (None, plan.gap)
    assert 100 < planned < 490


def loaded(engine, job):
    engine.warm(job)
    return program_of(engine, job)


def test_nfactor_21_under_a_2_gib_limit_takes_half_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(host, "free_memory", lambda: 2 * GIB)
    with Engine("cpu", threads=200) as engine:
        plan = loaded(engine, NFACTOR_21).plan
    assert plan.lanes * plan.lane_bytes <= GIB
    assert f"1.00 GiB of memory allows {plan.lanes} lanes" in caplog.text


def test_when_nothing_fits_the_error_has_both_sizes():
    with Engine("cpu", threads=1, memory=MIB) as engine:
        with pytest.raises(
            NotEnoughMemory, match=r"cpu needs \d+ bytes .* and 1048576 bytes .* are available"
        ):
            engine.solve(NFACTOR_21).wait()
        assert engine.stats()[0].retired is None


def test_untouched_scratchpads_are_not_promised_twice(tmp_path):
    root = machine(tmp_path, "0::/", **{"memory.max": 8 * GIB, "memory.current": 0})
    before = host.free_memory(root)
    device = CpuDevice(1)
    memory = device.allocate(3 * GIB)
    assert host.free_memory(root) < before - GIB
    device.release(memory)
    wait_until(lambda: host.free_memory(root) > before - GIB)


def test_a_search_is_cancelled_in_the_middle_of_a_512_mib_hash():
    """The next job is served, and no hash of the first was ever finished."""
    with Engine("cpu", threads=1, memory=256 * MIB, lookup_gap=32) as engine:
        program = loaded(engine, NFACTOR_21)
        first_steps, search = program.steps, engine.solve(NFACTOR_21)
        wait_until(lambda: program.steps != first_steps)
        search.cancel()
        easy = algorithms.header_job("scrypt-jane:4", bytes(84), 2**254)
        assert engine.solve(easy).wait().value <= 2**254
        assert search.hashes == 0
