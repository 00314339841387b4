"""The library's searches, on the real engine."""

import asyncio
import itertools
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from powsmith import nano
from powsmith.engine import shared_engine
from powsmith.nano.work import WINDOW
from tests.nano.facts import EASY, GENESIS, GENESIS_KEY, IMPOSSIBLE, ROOT_A, TRIVIAL, numbered_roots, solves
from tests.support import wait_until

CPU = {"device": "cpu", "threads": 1}


def hashes():
    return sum(device.hashes for device in shared_engine(**CPU).stats())


def await_idle_engine():
    def idle():
        before = hashes()
        time.sleep(0.2)
        return hashes() == before

    wait_until(idle, 20)


@pytest.mark.parametrize("difficulty", ["0", TRIVIAL, EASY])
def test_generated_work_is_valid(difficulty):
    assert solves(ROOT_A, nano.generate(ROOT_A, difficulty, **CPU), difficulty)


def test_the_default_is_enough_to_send_on_the_network():
    for root in numbered_roots(20):
        assert solves(root, nano.generate(root, network="dev", **CPU), "ffc0000000000000")


def test_real_receive_work_for_a_first_block():
    block = {"type": "state", "previous": "0" * 64, "account": GENESIS}
    assert solves(GENESIS_KEY, nano.generate(block, "receive", **CPU), "fffffe0000000000")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"root": bytes(32)}, "all zeros"),
        ({"root": ROOT_A, "timeout": -1}, "timeout"),
        ({"root": ROOT_A, "timeout": float("nan")}, "timeout"),
        ({"root": ROOT_A, "device": "abacus"}, "abacus"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        nano.generate(difficulty=TRIVIAL, **arguments)


@pytest.mark.parametrize(
    "generate",
    [
        nano.generate,
        lambda *arguments, **options: asyncio.run(nano.generate_async(*arguments, **options)),
        lambda root, *arguments, **options: list(nano.generate_many([root] * 9, *arguments, **options)),
    ],
    ids=["plain", "async", "many"],
)
def test_a_timeout_stops_the_search(generate):
    with pytest.raises(TimeoutError):
        generate(ROOT_A, IMPOSSIBLE, timeout=0.05, **CPU)
    await_idle_engine()


def test_many_threads_at_once():
    roots = numbered_roots(32)
    with ThreadPoolExecutor(8) as pool:
        works = pool.map(lambda root: nano.generate(root, EASY, **CPU), roots)
    assert all(solves(root, work, EASY) for root, work in zip(roots, works, strict=True))


def test_async_searches_pass_an_impossible_one_and_cancelling_stops_it():
    roots = numbered_roots(8)

    async def main():
        endless = asyncio.create_task(nano.generate_async(ROOT_A, IMPOSSIBLE, **CPU))
        works = await asyncio.gather(*(nano.generate_async(root, EASY, **CPU) for root in roots))
        endless.cancel()
        with pytest.raises(asyncio.CancelledError):
            await endless
        return works

    assert all(solves(root, work, EASY) for root, work in zip(roots, asyncio.run(main()), strict=True))
    await_idle_engine()


@pytest.mark.parametrize("difficulty", [TRIVIAL, "fffc000000000000"])
def test_a_batch_longer_than_the_window_keeps_its_order(difficulty):
    roots = numbered_roots(WINDOW + 50)
    works = nano.generate_many(roots, difficulty, **CPU)
    assert all(solves(root, work, difficulty) for root, work in zip(roots, works, strict=True))


def test_an_endless_batch_reads_a_window_ahead_and_stops_when_closed():
    numbers = itertools.count(1)
    works = nano.generate_many((f"{number:064x}" for number in numbers), "fffffc0000000000", **CPU)
    assert solves(f"{1:064x}", next(works), "fffffc0000000000")
    works.close()
    assert next(numbers) <= WINDOW + 1
    await_idle_engine()


def test_a_bad_root_in_a_batch_loses_no_earlier_work():
    roots = numbered_roots(3)
    works = nano.generate_many([*roots, "nonsense", ROOT_A], EASY, **CPU)
    assert all(solves(root, next(works), EASY) for root in roots)
    with pytest.raises(ValueError, match="root is not hex"):
        next(works)


def test_a_batch_checks_its_arguments_at_once():
    with pytest.raises(ValueError, match="not one root"):
        nano.generate_many(ROOT_A)
    with pytest.raises(ValueError, match="difficulty"):
        nano.generate_many([ROOT_A], "sned")


@pytest.mark.skipif(sys.platform == "win32", reason="SIGINT cannot be sent to one process")
def test_ctrl_c_stops_a_call():
    script = f"""
from powsmith import nano
nano.generate("{ROOT_A}", "{EASY}", threads=1)
try:
    print("searching", flush=True)
    nano.generate("{ROOT_A}", "{IMPOSSIBLE}", threads=1)
except KeyboardInterrupt:
    print("interrupted")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "searching\n"
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == "interrupted\n"
    assert process.returncode == 0
