"""The host's side of CUDA, over a stand-in for the driver. `test_gpu.py` has the real card."""

import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

from powsmith.engine import Engine, inline, loader, watchdog
from powsmith.engine.areas import Area
from powsmith.errors import DeviceError, NotEnoughMemory
from powsmith.kernels.launch import LaunchArrays
from tests.devices.support import assert_healthy, program_of
from tests.engine.fakes import job, lying, nonces_of, padded, solving
from tests.support import absent, wait_until

WANTED, NONCES = job(300), range(2**32 - 1501, 2**32 + 1500)
SOLVING = solving(WANTED, NONCES)


@pytest.fixture
def card(monkeypatch):
    if not find_spec("cuda"):
        absent("cuda-bindings is absent")
    from powsmith.devices import cuda
    from tests.devices.cuda_stand_in import Driver

    monkeypatch.setattr(cuda, "driver", Driver())
    monkeypatch.setattr(cuda, "_CALLER_NAPS", 1e6)
    monkeypatch.setattr(inline, "WAITING_SECONDS", 1e6)
    monkeypatch.setattr(loader, "_TUNE_AFTER", 1e6)
    return cuda.driver


@pytest.fixture
def idle(card):
    from powsmith.devices.cuda import CudaDevice

    with Engine([CudaDevice(0)]) as engine:
        engine.scan(job(), nonces=range(20_000)).wait(100)
        [worker] = engine.working_on(job())
        wait_until(lambda: not engine.scheduler.searches and not worker._running)
        card.launches.clear()
        yield engine
        card.going.set()


def search_in_every_way(engine):
    assert nonces_of(engine.find_all(WANTED, nonces=NONCES)) == SOLVING
    assert engine.find(WANTED, nonces=NONCES, lowest=True).nonce == SOLVING[0]
    assert engine.find(WANTED, nonces=NONCES).nonce in SOLVING
    assert_healthy(engine)


def test_a_waiting_caller_drives_an_idle_card(card, idle):
    search_in_every_way(idle)
    assert set(card.launches) == {threading.current_thread()}


def test_callers_and_the_card_s_thread_share_it(idle):
    with ThreadPoolExecutor(3) as callers:
        list(callers.map(search_in_every_way, [idle] * 30))


def test_a_large_launch_follows_several_small_ones(idle):
    module = program_of(idle, WANTED).module
    piece = Area(0, 1, NONCES[0], 1501).slice(WANTED, WANTED.test.data)
    for sizes in [0, 0, 0], [3 << 20]:
        launches = [LaunchArrays([piece]) for _ in sizes]
        runs = [
            module.start(arrays.tasks + bytes(size), arrays.results, module.threads)
            for arrays, size in zip(launches, sizes, strict=True)
        ]
        for arrays, run in zip(launches, runs, strict=True):
            run.wait()
            assert [nonce for _, nonce in arrays.outcomes()[0].hits] == [n for n in SOLVING if n < 2**32]


def test_a_launch_that_does_not_fit_ends_only_its_search_and_leaks_nothing(card, idle):
    large = padded(5 << 20)
    card.most_pinned = 4 << 20
    with pytest.raises(NotEnoughMemory):
        idle.scan(large, nonces=NONCES).wait(60)
    assert nonces_of(idle.scan(WANTED, nonces=NONCES).wait(60)) == SOLVING
    idle.close(60)
    assert not card.held


def test_a_full_card_searches_with_the_one_slot_that_it_has(card, idle):
    [worker] = idle.working_on(WANTED)
    slot = worker.device._free_slots.take(1)
    worker.device._free_slots.close()
    worker.device._free_slots.put(slot)
    card.most_pinned = 0
    nonces = range(200_000)
    assert nonces_of(idle.scan(WANTED, nonces=nonces).wait(60)) == solving(WANTED, nonces)
    assert_healthy(idle)


def test_a_job_that_only_just_fits(card, idle):
    large = padded(3 << 20)
    card.most_pinned = (3 << 20) + (900 << 10)
    assert nonces_of(idle.scan(large, nonces=NONCES).wait(60)) == SOLVING


def test_lack_of_memory_under_a_caller_retires_no_card(card, idle):
    launch, caller = card.cuLaunchKernel, threading.current_thread()
    full = (card.CUresult.CUDA_ERROR_OUT_OF_MEMORY,)
    card.cuLaunchKernel = lambda *given: full if threading.current_thread() is caller else launch(*given)
    search_in_every_way(idle)


def test_a_failed_launch_leaks_nothing(card, idle):
    card.failure = card.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS
    with pytest.raises(DeviceError, match="ILLEGAL_ADDRESS"):
        idle.scan(WANTED, nonces=NONCES).wait(60)
    idle.close(60)
    assert not card.held


def test_a_large_slot_is_given_up_for_a_small_launch(card, idle):
    large = padded(20 << 20)
    for each in large, WANTED:
        assert nonces_of(idle.scan(each, nonces=NONCES).wait(60)) == SOLVING
    assert max(card.held.values()) < 20 << 20


def test_a_launch_that_a_caller_gives_up_is_run_again(idle, monkeypatch):
    monkeypatch.setattr("powsmith.devices.cuda._CALLER_NAPS", 0)
    for _ in range(10):
        search_in_every_way(idle)


def test_a_card_that_hangs_under_a_caller_is_retired(card, idle, monkeypatch):
    monkeypatch.setattr("powsmith.devices.cuda._CALLER_NAPS", 0.01)
    monkeypatch.setattr(watchdog, "LAUNCH_TICKS", 1)
    card.going.clear()
    with pytest.raises(DeviceError, match="has not answered"):
        idle.find(WANTED)


def test_a_card_that_lies_to_a_caller_is_retired(card, idle):
    card.answer = lying
    with pytest.raises(DeviceError, match="hash is wrong"):
        idle.find(job(10**9), nonces=range(20))


def test_the_driver_s_error_under_a_caller_retires_the_card(card, idle):
    card.failure = card.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS
    with pytest.raises(DeviceError, match="ILLEGAL_ADDRESS"):
        idle.find(WANTED)
