"""Interrupts, devices that never answer, exit handlers and forks: none of them leaves anything hanging."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from powsmith.devices import registry
from powsmith.engine import Engine, watchdog
from powsmith.errors import DeviceError
from tests.devices.support import open_engine
from tests.engine.fakes import Fake, install, job, nonces_of, solving
from tests.engine.test_process import posix, python
from tests.support import wait_until


@pytest.fixture
def impatient(monkeypatch):
    """Quick ticks, and so many of them that a slow device is not retired until a test allows fewer."""
    monkeypatch.setattr(watchdog, "TICK_SECONDS", 0.05)
    monkeypatch.setattr(watchdog, "LAUNCH_TICKS", 4000)
    monkeypatch.setattr(watchdog, "COMPILE_TICKS", 4000)


def test_a_device_that_never_answers_is_retired_and_its_work_goes_to_another(impatient, monkeypatch):
    monkeypatch.setattr(watchdog, "LAUNCH_TICKS", 50)
    hung = Fake("fake:0")
    hung.going.clear()
    with Engine([hung, Fake("fake:1")]) as engine:
        engine.throttle(0, "fake:1")
        search = engine.scan(job(10), nonces=range(5000))
        wait_until(lambda: hung.turns)
        engine.throttle(1)
        assert nonces_of(search.wait(60)) == solving(job(10), range(5000))
        assert "has not answered" in engine.stats()[0].retired
        hung.going.set()  # Its late answer counts for nothing.
        wait_until(lambda: hung.closed)
        assert search.hashes == 5000


def test_loads_that_wait_for_each_other_are_not_taken_for_a_hang(monkeypatch):
    monkeypatch.setattr(watchdog, "COMPILE_TICKS", 3)
    monkeypatch.setattr(watchdog, "TICK_SECONDS", 3600)  # The test ticks.
    with Engine([Fake()]) as engine:
        [worker], dog = engine._supervisor.workers, watchdog.Watchdog()
        loads = [worker.loader._driver() for _ in range(4)]
        for load in loads:
            load.__enter__()
        for load in loads[:-1]:  # The driver takes them in turn, each in good time.
            for _ in range(3):
                dog.tick([worker])
            load.__exit__(None, None, None)
        assert not worker.retired
        for _ in range(4):
            dog.tick([worker])
        loads[-1].__exit__(None, None, None)
        assert "has not answered" in worker.retired


def test_nobody_waits_for_ever_for_a_driver_that_never_lists_its_cards(impatient, monkeypatch):
    over = threading.Event()
    install(monkeypatch)
    monkeypatch.setattr(watchdog, "DISCOVERY_TICKS", 3)
    monkeypatch.setattr(registry, "best_gpus", lambda *_: over.wait() and [])
    with Engine(threads=1) as engine:
        engine.warming(job()).result(60)
        over.set()


@posix
def test_a_stopped_webgpu_process_is_retired_and_ended(impatient, monkeypatch):
    with open_engine("webgpu") as engine:
        engine.solve(job(10)).wait()
        child = psutil.Process(engine._supervisor.workers[0].device.child.process.pid)
        child.send_signal(signal.SIGSTOP)
        wait_until(lambda: child.status() == psutil.STATUS_STOPPED)
        monkeypatch.setattr(watchdog, "LAUNCH_TICKS", 10)
        with pytest.raises(DeviceError, match="has not answered"):
            engine.solve(job(10)).wait(60)
        wait_until(lambda: not child.is_running())


@posix
def test_a_process_that_slept_does_not_take_its_device_for_hung():
    code = """
        import signal, subprocess
        from powsmith.engine import watchdog

        watchdog.TICK_SECONDS, watchdog.LAUNCH_TICKS, card = 0.05, 50, Fake()
        card.going.clear()
        engine = Engine([card])
        search = engine.solve(job(10))
        wait_until(lambda: card.turns)
        subprocess.run(f"kill -STOP {os.getpid()}; sleep 3; kill -CONT {os.getpid()}", shell=True)
        card.going.set()
        print(bool(search.wait(60)), engine.stats()[0].retired)
    """
    assert python(code) == ("True None\n", "", 0)


@posix
def test_interrupts_at_random_moments_leave_no_lock_and_no_search():
    code = """
        from benchmarks.endurance import interrupt

        # Python reports an interrupt that strikes a finalizer, and drops it.
        sys.unraisablehook = lambda lost: lost.exc_type is KeyboardInterrupt or sys.__unraisablehook__(lost)
        print(interrupt("cpu", 1500))
    """
    assert python(code) == ("0\n", "", 0)


@posix
def test_a_timeout_that_passes_during_a_signal_s_handler_still_ends_the_wait():
    code = """
        from powsmith.engine.future import SafeFuture

        signal.signal(signal.SIGALRM, lambda *_: time.sleep(0.15))
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        print(SafeFuture().ends_within(0.1))
    """
    assert python(code) == ("False\n", "", 0)


@posix
def test_a_handler_s_exit_is_neither_lost_nor_taken_for_the_check_s():
    code = """
        import random
        fired, exits, wanted = [], 0, job(100)
        signal.signal(signal.SIGALRM, lambda *_: fired.append(1) or sys.exit())
        engine = Engine("cpu", threads=1)
        engine.warm(wanted)
        engine.scan(job(), nonces=range(10**6)).wait()
        sys.unraisablehook = lambda dropped: fired.append("in a destructor")
        for delay in random.Random(0).sample(range(100, 2000), 300):
            fired.clear()
            try:
                signal.setitimer(signal.ITIMER_REAL, delay / 1e6)
                while not fired:
                    engine.find_all(wanted, nonces=range(3000))
                exits += "in a destructor" in fired
            except SystemExit:
                exits += 1
        print(exits)
    """
    assert python(code) == ("300\n", "", 0)


@posix
def test_ctrl_c_while_the_caller_retires_a_device_strands_no_other_search():
    code = """
        import logging
        from tests.engine.fakes import A, B, honest, lying

        class Strike(logging.Handler):
            def emit(self, record):
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.2)

        logging.getLogger("powsmith").addHandler(Strike())
        engine = Engine([Fake(answer=lambda piece: lying(piece) if piece.data == A else honest(piece))])
        other = engine.solve(job(root=B))
        try:
            engine.find(job(10**12, A))
        except KeyboardInterrupt:
            print(type(other.exception(60)).__name__)
    """
    assert python(code) == ("DeviceError\n", "", 0)


@posix
def test_ctrl_c_during_a_fork_leaves_the_compiler_free():
    code = """
        import random
        from contextlib import suppress
        import powsmith.compiler.assembler

        sys.unraisablehook = lambda dropped: None
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in random.Random(0).sample(range(20, 1000), 300):
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay / 1e6)
                if not os.fork():
                    os._exit(0)
                time.sleep(0.002)
                signal.setitimer(signal.ITIMER_REAL, 0)
        print(solves(Engine("cpu", threads=1)))
    """
    assert python(code) == ("True\n", "", 0)


def test_an_exit_handler_can_search_with_a_new_kernel(tmp_path):
    """It is added before the engine is imported, and so runs after the engine's own."""
    code = """
import atexit
def last():
    from powsmith import nano
    root, easy = "11" * 32, "ffff000000000000"
    print(nano.validate(root, nano.generate(root, easy, timeout=100), easy))
atexit.register(last)
import powsmith.engine
"""
    environment = os.environ | {"POWSMITH_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, timeout=200)
    assert (done.stdout.split(), done.stderr) == ([b"True"], b"")


@posix
def test_searches_that_a_child_inherits_end_there():
    code = """
        from powsmith import nano

        def roots():  # No search ends before all have been started.
            shared_engine(threads=1).throttle(0)
            yield from ["11" * 32] * 250
            shared_engine(threads=1).throttle(1)

        works = nano.generate_many(roots(), "fffffe0000000000", threads=1)
        next(works)
        if not os.fork():
            try:
                list(works)
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code) == ("the search was started before a fork, and runs in the parent\n", "", 0)


def test_engines_that_close_at_any_moment_leave_no_thread_and_no_code():
    """Closing strikes loaders, self-tests, checks without `hashlib`, and programs that are being dropped."""
    code = """
        import random, threading, time
        from powsmith.api import Bytes, Job, Puzzle
        from powsmith.devices.cpu.code import Code
        from powsmith.engine import loader

        linked, link, close = set(), Code._link, Code.close
        Code._link = lambda code, *given: linked.add(code) or link(code, *given)
        Code.close = lambda code: linked.discard(code) or close(code)
        chance, loader.MAX_PROGRAMS = random.Random(1), 1
        for _ in range(60):
            with Engine("cpu", threads=2) as engine:
                for _ in range(4):
                    new = Puzzle("new", lambda a: Bytes.of([a.nonce], "big"), data_size=0, digest_size=4)
                    engine.scan(Job(new, b"", 99), nonces=range(200)).ends_within(chance.random() / 100)
        wait_until(lambda: threading.active_count() == 1)
        print(len(linked))
    """
    assert python(code) == ("1\n", "", 0)  # The workers' loop stays.


def test_an_engine_that_is_dropped_closes_once_its_searches_are_gone(impatient):
    card = Fake()
    card.going.clear()
    search = Engine([card]).solve(job(10))
    gc.collect()
    time.sleep(4 * watchdog.TICK_SECONDS)
    card.going.set()
    assert solving(job(10), [search.wait(60).nonce])
    del search
    wait_until(lambda: gc.collect() >= 0 and card.closed)
