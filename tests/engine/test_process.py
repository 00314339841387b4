"""The engine in a process of its own: imports, fork, exit, Ctrl-C, idling, and the cache on disk."""

import os
import signal
import subprocess
import sys
from textwrap import dedent

import pytest

from tests.support import ROOT

posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork and signals")

PRELUDE = """
import os, signal, sys, threading, time, traceback
from powsmith.engine import Engine, shared_engine
from tests.engine.fakes import Fake, install, job, solving
from tests.support import wait_until

def running(function, thread=None):
    frames = sys._current_frames()
    stacks = map(traceback.walk_stack, [frames[thread.ident]] if thread else frames.values())
    return any(frame.f_code.co_name == function for stack in stacks for frame, _ in stack)

def solves(engine, expected=10**4):
    return bool(solving(job(expected), [engine.solve(job(expected)).wait(100).nonce]))
"""
SOLVE = "print(solves(shared_engine('cpu', 1)))"


def start(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + dedent(code)],
        cwd=ROOT,
        env={name: str(value) for name, value in (os.environ | environment).items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        return (*process.communicate(timeout=200), process.returncode)
    finally:
        process.kill()


def python(code, **environment):
    return finish(start(code, **environment))


def test_an_easy_job_imports_no_gpu_library():
    code = "print(solves(shared_engine(threads=1), 10), {'cuda', 'pyopencl', 'wgpu'} & set(sys.modules))"
    assert python(code) == ("True set()\n", "", 0)


def test_the_process_exits_with_searches_running():
    code = """
        search = shared_engine("cpu", 2).solve(job())
        wait_until(lambda: search.hashes)
    """
    assert python(code) == ("", "", 0)


def test_the_exit_does_not_wait_for_a_thread_that_waits_for_the_compiler():
    """A thread that the exit waits for may need LLVM, so the exit must not have taken its lock yet."""
    code = """
        from powsmith.compiler.assembler import compile_object, host
        from powsmith.engine.lifetime import in_background

        def compile_late():
            wait_until(lambda: engine.scheduler.closed)
            compile_object("", host())
            print("compiled", flush=True)

        engine = shared_engine("cpu", 1)
        in_background(compile_late, "late", gpu=True)
    """
    assert python(code) == ("compiled\n", "", 0)


@pytest.mark.parametrize("cause", ["solve", "warming"])
def test_the_exit_does_not_wait_for_the_cpu_s_tuning(cause):
    code = f"""
        from powsmith.engine import loader, tuner

        def tune(self):
            tuning.set()
            wait_until(lambda: engine.scheduler.closed)
            time.sleep(4.5)
            print("waited for", flush=True)

        tuner.Race.run, loader._TUNE_AFTER, tuning = tune, 0.01, threading.Event()
        loader.remembered = lambda *_: None
        engine = shared_engine("cpu", 1)
        engine.{cause}(job())
        tuning.wait()
    """
    assert python(code) == ("", "", 0)


def test_a_system_that_refuses_threads_fails_the_search_rather_than_hanging():
    stdout, stderr, _ = python("""
        def refuse(_):
            raise RuntimeError("can't start new thread")

        engine = Engine(threads=1)
        threading.Thread.start = refuse
        try:
            solves(engine)
        except RuntimeError as error:
            print(error)
    """)
    assert stdout == "cpu is retired: can't start new thread\n"
    assert "Traceback" not in stderr


@posix
def test_ctrl_c_cancels_the_search_and_leaves_the_engine_usable():
    process = start("""
        def announce():
            wait_until(lambda: search.hashes and running("ends_within", threading.main_thread()))
            print(flush=True)

        search = shared_engine("cpu", 1).solve(job())
        threading.Thread(target=announce).start()
        try:
            search.wait()
        except KeyboardInterrupt:
            print(search.cancelled(), solves(shared_engine("cpu", 1)))
    """)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert finish(process) == ("True True\n", "", 0)


@posix
def test_children_forked_at_any_moment_can_search(tmp_path):
    """The first ones are forked while the parent compiles."""
    code = """
        engine = shared_engine("cpu", 2)
        endless, children, (gate, opener) = engine.solve(job()), [], os.pipe()
        for stage in "render", "compile_object", "prove", "never":
            wait_until(lambda: endless.hashes or running(stage))
            if not (child := os.fork()):
                signal.alarm(150)
                os.read(gate, 1)
                sys.exit(not (solves(engine) and solves(shared_engine("cpu", 1))))
            children.append(child)
        wait_until(lambda: endless.hashes and endless.cancel())
        os.write(opener, bytes(4))
        print({os.waitpid(child, 0)[1] for child in children}, solves(engine))
    """
    assert python(code, POWSMITH_CACHE=tmp_path) == ("{0} True\n", "", 0)


@posix
def test_ctrl_c_while_a_fork_waits_for_the_compiler_is_no_deadlock():
    code = """
        from powsmith.compiler import assembler

        def compile():
            with assembler.LLVM_BUSY:
                inside.set()
                time.sleep(0.2)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                time.sleep(0.2)
                assembler.llvm.create_context().close()

        inside, sys.unraisablehook = threading.Event(), lambda _: None
        signal.alarm(60)
        threading.Thread(target=compile).start()
        inside.wait()
        try:
            if not os.fork():
                os._exit(0)
        except KeyboardInterrupt:  # It struck before or after the wait.
            pass
        print("went on")
    """
    assert python(code)[::2] == ("went on\n", 0)


@posix
def test_a_child_forked_while_another_thread_frees_llvm_s_objects_can_search():
    code = """
        import llvmlite.binding as llvm
        import powsmith.compiler.assembler

        def linger():
            if threading.current_thread().name == "freeing":
                inside.set()
                time.sleep(0.3)

        inside, context = threading.Event(), llvm.create_context()
        llvm.ffi.register_lock_callback(linger, lambda: None)
        threading.Thread(target=context.close, name="freeing").start()
        inside.wait()
        if not os.fork():
            signal.alarm(60)
            sys.exit(not solves(shared_engine("cpu", 1)))
        print(os.wait()[1])
    """
    assert python(code) == ("0\n", "", 0)


@posix
@pytest.mark.parametrize("software", [False, True])
def test_a_child_forked_after_a_gpu_started_uses_the_cpu(software):
    stdout, stderr, _ = python(f"""
        import pytest
        card = Fake("cuda:0")
        card.software = {software}
        install(pytest.MonkeyPatch(), cuda=[card])
        engine = shared_engine(threads=1)
        engine.warm(job())
        if not os.fork():
            engine.warm(job())
            with pytest.raises(RuntimeError, match="use spawn"):
                Engine("cuda")
            print(solves(engine), [device.name for device in engine.stats()])
        else:
            os.wait()
    """)
    assert stdout == "True ['cpu']\n"
    assert stderr == "using the CPU: GPUs do not work in a child forked after one was started\n" * (
        not software
    )


def test_waiting_spins_no_core():
    """The limit is on processor time, which a loaded machine does not stretch."""
    code = """
        card = Fake()
        card.going.clear()
        idle, waiting = Engine("cpu", threads=2), Engine([card])
        solves(idle)
        search = waiting.solve(job())
        wait_until(lambda: card.turns)
        before = time.process_time()
        try:
            search.wait(1)
        except TimeoutError:
            print(time.process_time() - before < 0.1)
        card.going.set()
    """
    assert python(code) == ("True\n", "", 0)


def test_processes_share_a_cold_cache_and_a_new_job_compiles_nothing(tmp_path):
    processes = [start(SOLVE, POWSMITH_CACHE=tmp_path) for _ in range(2)]
    assert [finish(process) for process in processes] == [("True\n", "", 0)] * 2
    assert not list(tmp_path.glob("*.*"))
    code = """
        from powsmith.compiler import assembler
        assembler._compile = None
        print(bool(Engine("cpu", threads=1).solve(job(999, bytes(32))).wait()))
    """
    assert python(code, POWSMITH_CACHE=tmp_path) == ("True\n", "", 0)


def test_a_damaged_cache_only_costs_time(tmp_path):
    python(SOLVE, POWSMITH_CACHE=tmp_path)
    sound = {path: path.read_bytes() for path in sorted(tmp_path.iterdir())}
    assert len(sound) >= 2
    for damage in (
        lambda k, content: content[: len(content) // 2 * (k % 2)],
        lambda _, content: content[:-300] + bytes(byte ^ 255 for byte in content[-300:]),
        lambda k, _: list(sound.values())[k - 1],  # Another kernel's file, sound in itself.
    ):
        for number, (path, content) in enumerate(sound.items()):
            path.write_bytes(damage(number, content))
        assert python(SOLVE, POWSMITH_CACHE=tmp_path) == ("True\n", "", 0)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == sound


@posix
def test_a_home_that_cannot_be_written_only_costs_time(tmp_path):
    """It is a file, since the tests may run as root."""
    (home := tmp_path / "home").touch()
    assert python(SOLVE, HOME=home, POWSMITH_CACHE=None, XDG_CACHE_HOME=None) == ("True\n", "", 0)
