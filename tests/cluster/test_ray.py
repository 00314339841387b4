"""Searches on a real Ray cluster on loopback. Its head has one CPU, and tests add nodes."""

import hashlib
import importlib
import inspect
import os
import signal
import socket
import subprocess
from contextlib import closing, suppress

import psutil
import pytest

from examples import md5
from powsmith import cluster as back_end
from powsmith.api import Bytes, Engine, Job, NotEnoughMemory, Prefix, Puzzle, PuzzleError, sha256
from powsmith.engine.areas import Area
from powsmith.engine.measure import rates
from powsmith.engine.programs import Program
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import algorithms, nano, webcash
from tests import manual
from tests.cluster import loopback
from tests.devices.support import assert_healthy
from tests.nano.facts import EASY, ROOT_A, solves
from tests.nano.serving import serving
from tests.support import POWSMITH, run, wait_until

ROOT = bytes(range(32))


@pytest.fixture(scope="module")
def cluster():
    with loopback.cluster(cpus=1) as running:
        yield running


@pytest.fixture(scope="module")
def ray(cluster):
    return importlib.import_module("ray")


def nano_oracle(nonces, threshold):
    digests = {n: hashlib.blake2b(n.to_bytes(8, "little") + ROOT, digest_size=8).digest() for n in nonces}
    return [n for n, digest in digests.items() if int.from_bytes(digest, "little") >= threshold]


def freeze(process):
    with suppress(psutil.NoSuchProcess):
        process.suspend()


def actors(node):
    found = []
    for process in node.processes():
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.name().startswith("ray::Worker") and process.status() != "zombie")
    return found


def only_actor(node):
    """Once those of earlier tests have gone."""
    return wait_until(lambda: len(found := actors(node)) == 1 and found)[0]


@pytest.fixture(scope="class")
def engine(cluster):
    with Engine(["ray", "ray"]) as engine:  # Named twice, it is used once.
        yield engine
        assert_healthy(engine)


class TestOneWorker:
    def test_a_scan_is_exact_across_2_to_the_32_and_when_half_solve(self, engine):
        nonces = range(2**32 - 20_001, 2**32 + 20_002)
        found = engine.scan(nano.job(ROOT, 1 << 63), nonces=nonces).wait()
        assert [solution.nonce for solution in found] == nano_oracle(nonces, 1 << 63)

    def test_many_searches_share_it(self, engine):
        puzzles = [Prefix(b"%03d" % number) for number in range(100)]
        for puzzle, search in [(puzzle, engine.solve(puzzle.job(14))) for puzzle in puzzles]:
            assert hashlib.sha256(puzzle.message(search.wait())).digest() < b"\x00\x04"

    def test_a_puzzle_runs_from_a_module_that_the_nodes_lack(self, engine, tmp_path, monkeypatch):
        (tmp_path / "only_here.py").write_text(inspect.getsource(md5))
        monkeypatch.syspath_prepend(tmp_path)
        challenge = importlib.import_module("only_here").challenge(b"stamp:")
        assert hashlib.md5(challenge.message(engine.solve(challenge.job(16)).wait())).digest()[:2] == b"\0\0"

    def test_a_memory_hard_scan_is_exact_when_it_is_paused_and_preempted(self, engine):
        header, n, target = bytes(76), 1 << 15, (1 << 255) - 1
        search = engine.scan(
            algorithms.header_job(f"scrypt:{n}", header + bytes(4), target), nonces=range(70)
        )
        wait_until(lambda: search.hashes)
        urgent = algorithms.header_job(f"scrypt:{n}", b"\1" * 80, target)
        assert engine.solve(urgent, priority=1).wait().value <= target
        messages = [header + nonce.to_bytes(4, "little") for nonce in range(70)]
        digests = [hashlib.scrypt(m, salt=m, n=n, r=1, p=1, dklen=32) for m in messages]
        assert [s.digest for s in search.wait()] == [digest for digest in digests if digest[-1] < 128]

    def test_errors_of_a_puzzle_cost_no_worker(self, engine):
        def branches(attempt):
            return sha256(Bytes.of([attempt.nonce if attempt.nonce > 1 else ~attempt.nonce], "big"))

        for hash, advice in (branches, "select"), (lambda _: None, "must return Bytes"):
            with pytest.raises(PuzzleError, match=advice):
                engine.solve(Job(Puzzle("mine", hash, data_size=0), b"", 1 << 250)).wait()

    def test_webcash_secrets_stay_with_the_coordinator(self, engine, monkeypatch):
        from ray import cloudpickle

        from powsmith.cluster.remote import RemoteDevice

        sent, send = [], RemoteDevice.send
        monkeypatch.setattr(
            RemoteDevice, "send", lambda self, *call: (sent.append(call), send(self, *call))[1]
        )
        opening = b'{"webcash": ["e1:secret:' + b"5ec2e7" * 11 + b'"], '
        solution = engine.solve(webcash.stamped(opening, 1_700_000_000, 16)).wait()
        preimage, traffic = webcash.preimage(opening, 1_700_000_000, solution), cloudpickle.dumps(sent)
        assert hashlib.sha256(preimage).digest()[:2] == b"\0\0"
        assert {"load", "start"} <= {call[0] for call in sent}
        assert b"5ec2e7" not in traffic
        assert not any(preimage[start : start + 8] in traffic for start in range(32, 112))


def test_a_stop_ends_a_running_launch_and_one_that_waits(cluster):
    """Left alone, each would take an hour."""
    job, fleet = Prefix(b"").job(256), back_end.fleet()
    [device] = fleet.arrivals()
    with closing(fleet), closing(device):
        recipe = Recipe(job.puzzle, job.test.kind, device.target)
        program = Program(device, recipe.build(form := recipe.forms()[0]), form)
        piece = Area(0, 64, 0, 10**9).slice(job, job.test.data)
        launches = [program.launch([piece]) for _ in range(2)]
        actor = only_actor(cluster.head)
        idle = actor.cpu_times().user
        wait_until(lambda: actor.cpu_times().user > idle + 0.1)
        for launch in reversed(launches):
            launch.stop(0)
        assert [outcome.complete for launch in launches for outcome in launch.wait()] == [False, False]


def test_a_scan_is_exact_while_a_node_is_killed_and_another_joins(cluster):
    nonces, job = range(10**6), nano.job(ROOT, 0xFF << 56)
    with Engine("ray") as engine:
        engine.warm(job)
        engine.throttle(0, "ray:0")  # The head's worker leaves it all to the other two.
        with cluster.node(cpus=1) as doomed:
            wait_until(lambda: len(engine.stats()) == 2)
            found = []
            actor = only_actor(doomed)
            search = engine.scan(
                job, nonces=nonces, on_solution=lambda s: (found.append(s.nonce), freeze(actor))
            )
            wait_until(lambda: found and search.launches)  # It has delivered some, and holds more.
        assert not search.done()
        with cluster.node(cpus=1):
            search.wait()
            assert sorted(found) == nano_oracle(nonces, job.target)
            head, killed, joined = engine.stats()
            assert (head.hashes, killed.hashes + joined.hashes) == (0, len(nonces))
            assert (killed.hashes > 0, joined.hashes > 0, "Ray lost it" in killed.retired) == (
                True,
                True,
                True,
            )


def test_a_crashed_worker_is_replaced(cluster):
    with Engine("ray") as engine:
        only_actor(cluster.head).kill()
        found = engine.scan(nano.job(ROOT, 0xF << 60), nonces=range(10_000)).wait()
        assert [solution.nonce for solution in found] == nano_oracle(range(10_000), 0xF << 60)
        assert [(device.name, bool(device.retired)) for device in engine.stats()] == [
            ("ray:0", True),
            ("ray:1", False),
        ]


def test_other_jobs_keep_their_cpus_and_an_unusable_gpu_is_reported(cluster, ray, caplog):
    hidden = {"CUDA_VISIBLE_DEVICES": "99", "OCL_ICD_VENDORS": os.devnull, "VK_DRIVER_FILES": os.devnull}
    with cluster.node(cpus=3, gpus=1, env=hidden):
        tenant = ray.remote(num_cpus=2)(type("Tenant", (), {})).remote()
        wait_until(lambda: ray.available_resources().get("CPU") == 2)
        with Engine("ray") as engine:
            wait_until(lambda: len(engine.stats()) == 2 and "no GPU that powsmith can use" in caplog.text)
            assert [device.description.endswith(" 1 thread") for device in engine.stats()] == [True, True]
            assert list(rates(engine, algorithms.sample("nano"), 0)) == ["ray"]
        ray.kill(tenant)
    # Until Ray has given that node up, later tests would be offered its GPU.
    wait_until(lambda: sum(node["Alive"] for node in ray.nodes()) == 1)


def test_too_little_memory_is_the_searchs_error(cluster):
    with Engine("ray", memory=1000) as engine:
        with pytest.raises(NotEnoughMemory, match="1000 bytes"):
            engine.solve(algorithms.header_job("scrypt", bytes(80), 1 << 250)).wait()
        assert_healthy(engine)


def test_the_command_scans_and_gives_its_workers_back(cluster):
    finished = run(
        "scan", "nano", ROOT.hex(), "--count", 9999, "--target", "ff" + "0" * 14, "--device", "ray"
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    assert list(map(int, finished.stdout.split())) == nano_oracle(range(9999), 0xFF << 56)
    wait_until(lambda: not actors(cluster.head))


def test_the_manuals_commands(cluster):
    """The fixture stands in for `ray start` and sets RAY_ADDRESS."""
    example = manual.block("docs/cluster.md", "sh")
    bench, serve = (line.split()[1:] for line in example.splitlines() if line.startswith("powsmith "))
    finished = run(*bench, "--seconds", 0.3)
    assert (finished.returncode, "H/s" in finished.stdout) == (0, True)
    wait_until(lambda: not actors(cluster.head))
    assert serve[:2] == ["nano", "serve"]
    with serving(devices=serve[2:]) as server:
        work = server.call("work_generate", hash=ROOT_A, difficulty=EASY)[1]["work"]
        assert solves(ROOT_A, work, EASY) and server.status()["devices"] == "ray:0"
    wait_until(lambda: not actors(cluster.head))


def test_the_cluster_never_learns_a_pools_password_and_sigterm_ends_cleanly(cluster, ray):
    importlib.import_module("powsmith.cluster.connection").connect()  # To read the list of jobs.
    with socket.create_server(("127.0.0.1", 0)) as pool:
        url = f"stratum+tcp://127.0.0.1:{pool.getsockname()[1]}"
        arguments = ["mine", "-a", "sha256d", "-o", url, "-u", "me", "-p", "hunter2", "--device", "ray"]
        with subprocess.Popen([*POWSMITH, *arguments], stderr=subprocess.PIPE, text=True) as miner:
            try:
                pool.settimeout(120)
                with pool.accept()[0]:
                    wait_until(lambda: actors(cluster.head))
                    jobs = ray._private.state.jobs()
                    miner.send_signal(signal.SIGTERM)
                    errors = miner.communicate(timeout=60)[1]
            finally:
                miner.kill()
    assert miner.pid in [job["DriverPid"] for job in jobs]
    assert "hunter2" not in repr(jobs)
    assert not [log for log in cluster.folder.rglob("*") if log.is_file() and b"hunter2" in log.read_bytes()]
    assert miner.returncode in (0, 128 + signal.SIGTERM)
    assert "Traceback" not in errors and "SIGTERM received" not in errors
