"""What only OpenCL and WebGPU have to cope with: caps on buffers and grids, compilers, several drivers."""

import hashlib
import os
import subprocess
import sys
import time
import weakref
from types import SimpleNamespace

import pytest

from powsmith.compiler.cost import CostModel
from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import halves, lookup, u64
from powsmith.devices import cards, registry
from powsmith.devices.webgpu.direct import DirectDevice, _listed, adapters
from powsmith.engine import Engine, programs, tuner
from powsmith.engine.areas import Area
from powsmith.engine.pad_program import PadProgram
from powsmith.errors import DeviceError, NotEnoughMemory, PuzzleError
from powsmith.kernels.plan import Limits
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import Job, Puzzle, algorithms, nano
from tests.devices import oracles
from tests.devices.support import assert_healthy, program_of
from tests.support import absent, wait_until

ROOT, HEADER = hashlib.sha256(b"root").digest(), bytes(range(84))
THRESHOLD = 0xFF << 56
PACKAGES = {"opencl": "pocl-opencl-icd", "webgpu": "mesa-vulkan-drivers"}


def find(backend):
    try:
        return registry.named([backend])[0]
    except DeviceError as error:
        return absent(f"{error} (Debian package {PACKAGES[backend]})")


def direct(backend):
    """In this process, where a test can reach into it."""
    device = find(backend)
    if backend == "webgpu":
        name, device = device.name, DirectDevice(adapters()[device._place])
        device.name = name
    return device


@pytest.fixture(params=["opencl", "webgpu"])
def device(request):
    device = direct(request.param)
    yield device
    device.close()


@pytest.fixture
def lavapipe():
    device = direct("webgpu")
    if not device.iterations:
        pytest.skip("this driver does not limit loops")
    yield device
    device.close()


def small(name, word):
    """A puzzle that compiles at once. `word` gives its deciding word."""
    return Puzzle(name, lambda attempt: Bytes.of([word(attempt)], "big"), data_size=4, digest_size=4)


SCATTER = small("scatter", lambda attempt: attempt.nonce * 0x9E3779B1)


def scattered(nonces, bound):
    return [nonce for nonce in range(nonces) if nonce * 0x9E3779B1 % 2**32 <= bound]


BLANK = Job(SCATTER, bytes(4), 0)


def piece(nonces, bound, data=0):
    job = Job(SCATTER, data.to_bytes(4, "little"), bound)
    return Area(0, 1, 0, nonces).slice(job, job.test.data)


def recipe_of(device, puzzle):
    device.open()
    return Recipe(puzzle, BLANK.test.kind, device.target)


def load(device, puzzle, form=None):
    recipe = recipe_of(device, puzzle)
    form = form or recipe.forms()[0]
    return programs.Program(device, recipe.build(form), form)


def load_pad(device, job, pad_lines):
    device.open()
    recipe = Recipe(job.puzzle, job.test.kind, device.target)
    return PadProgram(device, recipe, pad_lines, Limits(lookup_gap=1))


def most_nonces(program, puzzle):
    return program.capacity(CostModel(puzzle.trace().nodes).of(None)).nonces


def hits(launch):
    [outcome] = launch.wait()
    assert outcome.complete
    return sorted(nonce for _, nonce in outcome.hits)


# Scratchpads


def test_a_scratchpad_is_split_where_buffers_are_capped(device):
    n, nonces, target = 64, range(100), 1 << 255
    # The cap is no multiple of a lane, and the last buffer is only partly used.
    device.traits = device.traits._replace(buffer_bytes=7 * 128 * n + 4000, buffers=5, unit=8, cores=32)
    device.target.warp = 8
    job = algorithms.header_job("scrypt-jane:5", HEADER, target)
    digests = {nonce: oracles.scrypt_jane(oracles.with_nonce(HEADER, nonce), n) for nonce in nonces}
    sizes, allocate = [], device.allocate
    device.allocate = lambda size: sizes.append(size) or allocate(size)
    with Engine([device], lookup_gap=1) as engine:
        found = engine.scan(job, nonces=nonces).wait()
        assert_healthy(engine)
    assert [s.nonce for s in found] == [k for k in nonces if int.from_bytes(digests[k], "little") <= target]
    lanes = [size / (128 * n) for size in sizes[1:]]
    in_teams = device.target.votes and not device.software  # Those fill a buffer in pairs.
    assert lanes == ([6] * 5 if in_teams else [7, 7, 7, 7, 4])


def test_opencl_lanes_lie_beyond_4_gib_in_one_buffer():
    """Lanes are 512 MiB apart but use few lines, so few pages are touched. A wrap would put two on one."""
    device, n, lines, lanes = find("opencl"), 64, 1 << 22, 10
    if not device.software or device.traits.buffer_bytes < 128 * lines * lanes:
        pytest.skip("it needs a large buffer that costs nothing until it is touched")
    device.free_memory = lambda _: 128 * lines * lanes
    device.traits = device.traits._replace(cores=lanes)
    job = algorithms.header_job("scrypt-jane:5", HEADER, 0)
    program = load_pad(device, job, lines)
    program.steps = program.max_steps = n  # All lanes fill their lines before any reads.
    tops = [oracles.scrypt_jane(oracles.with_nonce(HEADER, k), n) for k in range(lanes)]
    assert program.plan.lanes == lanes
    for nonce, top in enumerate(int.from_bytes(top, "little") for top in tops):
        for bound in top - 1, top:
            bounded = Job(job.puzzle, job.data, bound, pad_lines=lines)
            launch = program.launch([Area(0, 1, 0, lanes).slice(bounded, bounded.test.data)])
            while (outcomes := launch.wait()) is None:
                pass
            assert ((0, nonce) in outcomes[0].hits) == (bound == top)
    program.close()


def test_a_lane_larger_than_any_buffer_is_refused_with_the_cap(device):
    device.traits = device.traits._replace(buffer_bytes=1 << 16, buffers=4)
    job = algorithms.header_job("scrypt-jane:9", HEADER, 0)
    with pytest.raises(NotEnoughMemory, match="only in 4 buffers of 64"):
        load_pad(device, job, job.pad_lines)


def test_a_failed_allocation_gives_back_the_earlier_buffers(device):
    device.traits = device.traits._replace(buffer_bytes=1 << 20, buffers=4, cores=32)
    job, held = algorithms.header_job("scrypt-jane:9", HEADER, 0), []
    allocate, release = device.allocate, device.release

    def scarce(size):
        if len(held) == 2:
            raise NotEnoughMemory("taken by another program")
        held.append(allocate(size))
        return held[-1]

    device.allocate, device.release = scarce, lambda buffer: release(held.pop(held.index(buffer)))
    with pytest.raises(NotEnoughMemory, match="another program"):
        load_pad(device, job, job.pad_lines)
    assert not held


def test_an_nvidia_card_is_planned_from_its_own_free_memory(device, monkeypatch):
    twins = [cards.NvidiaCard("twin", f"0000:0{k}:00.0", 1024, k << 30) for k in (2, 4)]
    monkeypatch.setattr(cards, "nvidia_cards", lambda: twins)
    device.software, device.vendor = False, cards.NVIDIA
    device.traits = device.traits._replace(shares_memory=False)
    monkeypatch.setattr(device, "_handle", SimpleNamespace(global_mem_size=8 << 30), raising=False)
    device.pci = twins[1].pci
    assert 3 << 30 <= device.free_memory(None) < 4 << 30
    device.pci = None  # It may be either.
    assert 1 << 30 <= device.free_memory(64 << 30) < 2 << 30


# Grids and loops


def test_a_slice_larger_than_the_largest_grid_is_searched_whole(device):
    device.traits, device.target.threads = device.traits._replace(groups=3), 16
    program = load(device, SCATTER)
    assert program.threads <= 48
    assert hits(program.launch([piece(1001, 1 << 29)])) == scattered(1001, 1 << 29)


def test_launches_in_flight_keep_their_own_results(device):
    program = load(device, SCATTER)
    first, second = (program.launch([piece(5000, bound)]) for bound in (1 << 27, 1 << 28))
    crowded = program.launch([piece(100 + k, 1 << 31) for k in range(64)])  # It outgrows a new slot.
    assert hits(second) == scattered(5000, 1 << 28)
    assert hits(first) == scattered(5000, 1 << 27)
    assert [len(o.hits) for o in crowded.wait()] == [len(scattered(100 + k, 1 << 31)) for k in range(64)]


def test_the_largest_launch_that_lavapipe_is_given_skips_nothing(lavapipe):
    lavapipe.traits = lavapipe.traits._replace(groups=1)
    puzzle = small("count", lambda attempt: ~repeat(20, lambda _, x: [x[0] + 1], [attempt.nonce])[0])
    program = load(lavapipe, puzzle)
    last = most_nonces(program, puzzle) - 1
    outcomes = program.launch([piece(last + 1, 2**32 - 1 - (last + 20))] * 64).wait()
    assert [outcome.hits for outcome in outcomes] == [[(0, last)]] * 64


def test_a_loop_that_lavapipe_cuts_short_is_an_error(lavapipe):
    def spin(attempt):
        [count] = attempt.data.words(32, "little")
        return repeat(count, lambda _, x: [x[0] * 5 + 1], [attempt.nonce])[0]

    program = load(lavapipe, small("spin", spin))
    assert hits(program.launch([piece(3, 2**32 - 1, data=60_000)])) == [0, 1, 2]
    with pytest.raises(DeviceError, match="ended a loop early"):
        program.launch([piece(3, 2**32 - 1, data=70_000)]).wait()
    with Engine([lavapipe]) as engine:  # It counts beforehand.
        with pytest.raises(PuzzleError, match="65,535 iterations"):
            engine.solve(Job(small("spin", spin), (70_000).to_bytes(4, "little"), 2**31)).wait()
        assert_healthy(engine)


@pytest.mark.parametrize("backend", ["opencl", "webgpu"])
@pytest.mark.parametrize("shared", [True, False], ids=["one condition", "one each"])
def test_many_searches_with_megabytes_of_condition(backend, shared):
    """Together they would pass the 128 MiB that WebGPU promises a buffer."""
    bounds = [1 << 28 if shared else (1 << 28) + k for k in range(40)]
    jobs = {bound: Job(SCATTER, bytes(4), bound) for bound in bounds}
    for job in jobs.values():
        job.test.data += bytes(4 << 20)
    with Engine([backend]) as engine:
        engine.scan(BLANK, nonces=range(100_000)).wait()
        engine.throttle(0)
        searches = [engine.scan(jobs[bound], nonces=range(100)) for bound in bounds]
        engine.throttle(1)
        for search, bound in zip(searches, bounds, strict=True):
            assert [solution.nonce for solution in search.wait()] == scattered(100, bound)
        assert_healthy(engine)


def test_a_job_larger_than_any_buffer_ends_only_its_own_search(device):
    device.traits = device.traits._replace(buffer_bytes=1 << 20)
    large = Job(SCATTER, bytes(4), 1 << 28)
    large.test.data += bytes(1 << 20)
    with Engine([device]) as engine:
        engine.scan(BLANK, nonces=range(100_000)).wait()
        engine.throttle(0)
        before, refused, after = (engine.scan(job, nonces=range(100)) for job in (BLANK, large, BLANK))
        engine.throttle(1)
        with pytest.raises(NotEnoughMemory, match="allows 1048576"):
            refused.wait()
        assert [solution.nonce for solution in before.wait() + after.wait()] == [0, 0]
        assert_healthy(engine)


def test_an_opencl_error_that_is_not_about_memory_is_the_device_s(monkeypatch):
    device = find("opencl")
    import pyopencl as cl

    device.open()
    contradictory = cl.mem_flags.READ_ONLY | cl.mem_flags.WRITE_ONLY
    monkeypatch.setattr(cl, "mem_flags", SimpleNamespace(READ_ONLY=contradictory))
    with pytest.raises(DeviceError, match="INVALID_VALUE") as failure:
        device.slot(4)
    assert not isinstance(failure.value, NotEnoughMemory)
    monkeypatch.undo()
    with pytest.raises(NotEnoughMemory):
        device.slot(1 << 50)
    device.close()


def test_opencl_slots_that_are_given_up_leave_room_for_one_that_just_fits(monkeypatch):
    device = find("opencl")
    from powsmith.devices import opencl

    make, live = opencl.cl.Buffer, weakref.WeakSet()

    class Capped(make):
        def __init__(self, context, flags, size):
            fits = size + sum(buffer.size for buffer in live) <= 7 << 20
            super().__init__(context, flags, size if fits else 1 << 50)
            if fits:  # NVIDIA's driver refuses the other only at its first use, so it takes no memory.
                live.add(self)

    monkeypatch.setattr(opencl.cl, "Buffer", Capped)
    small, large, too_large = (Job(SCATTER, bytes(4), 1 << 28) for _ in range(3))
    for mib, job in (1, small), (3, large), (5, too_large):
        job.test.data += bytes(mib << 20)
    with Engine([device]) as engine:
        refusal = engine.scan(too_large, nonces=range(100)).exception(60)
        assert isinstance(refusal, NotEnoughMemory)
        [worker] = engine.working_on(small)
        worker._cramped_until = 0
        for job in small, large:
            found = engine.scan(job, nonces=range(100)).wait(60)
            assert [solution.nonce for solution in found] == scattered(100, 1 << 28)
        assert not worker._cramped_until  # Each fitted at the first try.


def test_a_webgpu_device_that_cannot_be_opened_says_why():
    device = find("webgpu")
    device.description += ", unplugged"
    with Engine([device]) as engine, pytest.raises(DeviceError, match="its adapter is gone"):
        engine.scan(BLANK, nonces=range(100)).wait()


def test_waiting_sleeps(device):
    program = load(device, SCATTER)
    busy, waited = time.thread_time(), time.perf_counter()
    nonces = min(most_nonces(program, SCATTER), device.cores() << 15)
    while time.perf_counter() < waited + 0.5:
        program.launch([piece(nonces, 0)] * 64).wait()
    assert time.thread_time() - busy < 0.5 * (time.perf_counter() - waited)


# Compilers


@pytest.mark.parametrize("int64", [True, False])
@pytest.mark.parametrize("maker", [cards.NVIDIA, cards.AMD], ids=["nvidia", "amd"])
def test_every_form_that_a_card_may_be_given_is_exact(device, maker, int64):
    """Wide tables and shifts of constants too, which WGSL refuses if they overflow as it compiles."""
    table = [0xFEDCBA9876543210, 0x0123456789ABCDEF, 2**64 - 1, 1 << 63]

    def traced(attempt):
        wide = (u64(attempt.nonce) | 0xFFFFFFFF << 32).rotr(7) * 0x9E3779B97F4A7C15
        low, high = halves((wide + lookup(table, attempt.nonce, bits=64)) // 1000)
        return (low.rotr(6) ^ low.rotr(11)) + high + low

    def plain(nonce):
        def rotr(x, distance, bits):
            return (x >> distance | x << bits - distance) % 2**bits

        wide = rotr(nonce | 0xFFFFFFFF << 32, 7, 64) * 0x9E3779B97F4A7C15
        high, low = divmod((wide + table[nonce % 4]) % 2**64 // 1000, 2**32)
        return ((rotr(low, 6, 32) ^ rotr(low, 11, 32)) + high + low) % 2**32

    target = device.target
    target.software, target.nvidia, target.int64 = False, maker == cards.NVIDIA, int64 and target.int64
    puzzle, expected = small("wide", traced), [nonce for nonce in range(999) if plain(nonce) <= 1 << 31]
    for form in recipe_of(device, puzzle).forms():
        program = load(device, puzzle, form._replace(threads=32))
        assert hits(program.launch([piece(999, 1 << 31)])) == expected


def test_a_tuned_kernel_is_built_once_and_not_timed_again(device, monkeypatch, tmp_path):
    monkeypatch.setenv("POWSMITH_CACHE", str(tmp_path))
    monkeypatch.setattr(tuner, "_HEAT_SECONDS", 60)  # A race that is given up is not remembered.
    device.target.software, builds, build = False, [], device.build
    device.build = lambda *arguments: builds.append(1) or build(*arguments)
    choices = []
    for _ in range(2):
        builds.clear()
        with Engine([device]) as engine:
            engine.warm(BLANK)
            program = program_of(engine, BLANK)
            choices.append((program.form, program.threads, len(builds)))
        monkeypatch.setattr(tuner.Race, "run", lambda _: pytest.fail("it was timed again"))
    assert choices[0][2] > 1
    assert choices[1] == (*choices[0][:2], 1)


def misspelling(device, where):
    build = device.build

    def misspelt(artifact, memory):
        code = artifact.code.replace(b"lanes =", b"lanes = misspelt_name +")
        return build(artifact._replace(code=code) if where in code else artifact, memory)

    device.build = misspelt


def test_a_driver_that_builds_nothing_shows_its_log_and_the_work_moves_on(device):
    misspelling(device, b"search")
    with Engine([device]) as engine, pytest.raises(DeviceError, match=r"retired(?s:.*)misspelt_name"):
        engine.solve(nano.job(ROOT, THRESHOLD)).wait()
    with Engine([device, "cpu"], threads=1) as engine:
        assert oracles.nano(ROOT, engine.solve(nano.job(ROOT, THRESHOLD)).wait().nonce)[7] == 0xFF


def test_a_puzzle_that_the_driver_cannot_build_ends_its_own_search(device):
    misspelling(device, b"0x9e3779b1")
    with Engine([device]) as engine:
        with pytest.raises(PuzzleError, match=r"scatter cannot be compiled(?s:.*)misspelt_name"):
            engine.solve(BLANK).wait()
        assert engine.solve(
            Job(small("other", lambda attempt: attempt.nonce.rotr(1)), bytes(4), 2**31)
        ).wait()
        assert_healthy(engine)


def test_opencl_works_with_a_home_that_cannot_be_written(tmp_path):
    name = find("opencl").name
    (tmp_path / "file").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "POWSMITH_CACHE"], str(tmp_path / "file" / "below"))
    code = (
        "from powsmith.devices import registry; "
        f"[device] = registry.named([{name!r}]); device.open(); "
        "from types import SimpleNamespace as Artifact; "
        "code = b'__kernel void search(uint a, uint b, uint one) {}'; "
        "print(device.build(Artifact(code=code), []).function_name)"
    )
    environment = os.environ | nowhere | {"POCL_CACHE_DIR": str(tmp_path)}  # PoCL itself needs one.
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("search\n", 0), done.stderr


# Loss


class InChild:
    """It runs its code when the child unpickles it, with wgpu's device as `gpu`."""

    def __init__(self, code):
        self.code = "import gc\n[gpu] = (x for x in gc.get_objects() if type(x).__name__ == 'GPUDevice')\n"
        self.code += code

    def __reduce__(self):
        return exec, (self.code, {})


def destroy(device):
    """wgpu reports this kind of loss."""
    device.send("load", "ask", "description", InChild("gpu.destroy()"))()


def panic(device):
    """A failed submission aborts wgpu-native, whether a lost card or, as here, a lost buffer is the cause."""
    code = """
buffer = gpu.create_buffer(size=4, usage="COPY_DST")
encoder = gpu.create_command_encoder()
encoder.clear_buffer(buffer)
commands = encoder.finish()
buffer.destroy()
gpu.queue.submit([commands])
"""
    with pytest.raises(DeviceError, match=r"its process ended.*Error in wgpuQueueSubmit"):
        device.send("load", "ask", "name", InChild(code))()


@pytest.mark.parametrize("lose", [destroy, panic])
def test_a_lost_webgpu_device_raises_and_never_hangs(lose):
    device = find("webgpu")
    program = load(device, SCATTER)
    lose(device)
    for _ in range(2):
        with pytest.raises(DeviceError, match=r"lost|cannot be read"):
            program.launch([piece(1000, 0)]).wait()
    device.close()
    assert hits(load(device, SCATTER).launch([piece(99, 1 << 30)])) == scattered(99, 1 << 30)
    device.close()


def test_a_webgpu_process_keeps_nothing_of_past_launches_and_ends_with_its_parent():
    device = find("webgpu")
    program = load(device, SCATTER)
    for _ in range(20):
        program.launch([piece(10, 0)]).wait()
    check = """
[served] = (x for x in gc.get_objects() if type(x).__name__ == "Served")
assert len(served.kept | served._started) == 1
"""
    assert device.send("load", "ask", "description", InChild(check))() == device.description
    process = device.child.process
    process.stdin.close()  # As the parent's death would.
    assert process.wait(60) == 0
    device.close()


def test_a_failed_opencl_kernel_raises_and_never_hangs():
    import pyopencl

    device = find("opencl")
    program, slot = load(device, SCATTER), device.slot(1 << 17)
    device._free_slots.put(slot)
    launch = program.launch([piece(1000, 0)])
    slot._event.wait()
    failed = slot._event = pyopencl.UserEvent(device._context)
    failed.set_status(pyopencl.status_code.OUT_OF_RESOURCES)  # What a card's reset leaves.
    with pytest.raises(DeviceError, match="OUT_OF_RESOURCES"):
        launch.wait()


@pytest.mark.parametrize("lose", [destroy, panic])
def test_a_scan_survives_the_loss_of_a_device(lose):
    device, nonces = find("webgpu"), range(60_000)
    job = nano.job(ROOT, THRESHOLD)
    with Engine([device, "cpu"], threads=1) as engine:
        engine.warm(job)
        engine.throttle(0)
        wait_until(lambda: not any(worker.waiting_for for worker in engine.working_on(job)))
        lose(device)
        engine.throttle(1, device.name)
        search = engine.scan(job, nonces=nonces)
        while not engine.stats()[1].retired:
            time.sleep(0.01)
        engine.throttle(1, "cpu")
        assert [s.nonce for s in search.wait()] == [k for k in nonces if oracles.nano(ROOT, k)[7] == 0xFF]


# Discovery


def test_an_opencl_device_answers_to_its_platform_and_place():
    device = find("opencl")
    assert [found.name for found in registry.named([device.aliases[0], device.name])] == [device.name]
    with pytest.raises(ValueError, match=f"only {device.name} "):
        registry.named(["opencl:99.0"])


def test_wgpus_back_ends_count_each_card_once(monkeypatch):
    import wgpu

    limits = direct("webgpu")._adapter.limits

    def adapter(name, vendor, kind, backend):
        info = {"device": name, "vendor_id": vendor, "adapter_type": kind, "backend_type": backend}
        return SimpleNamespace(info=info | {"vendor": "", "description": ""}, limits=limits, features=set())

    adapters = [
        adapter("Microsoft Basic Render Driver", 0x1414, "CPU", "D3D12"),
        adapter("AMD Radeon RX 7600/PCIe", 0, "Unknown", "OpenGL"),
        adapter("Intel(R) UHD Graphics", 0x8086, "IntegratedGPU", "D3D12"),
        *[adapter("AMD Radeon RX 7600", 0x1002, "DiscreteGPU", api) for api in ("D3D12", "Vulkan") * 2],
    ]
    monkeypatch.setattr(wgpu.gpu, "enumerate_adapters_sync", adapters.copy)
    monkeypatch.setattr("powsmith.devices.webgpu.direct._listed", _listed.__wrapped__)
    assert [(d.name, d.description, d.software) for d in registry.backend("webgpu").discover()] == [
        ("webgpu:0", "AMD Radeon RX 7600 (Vulkan)", False),
        ("webgpu:1", "AMD Radeon RX 7600 (Vulkan)", False),
        ("webgpu:2", "Intel(R) UHD Graphics (D3D12)", False),
        ("webgpu:3", "Microsoft Basic Render Driver (D3D12)", True),
    ]


def test_threads_look_for_webgpu_devices_and_collect_garbage_at_once():
    """Where wgpu finds OpenGL, freeing adapters on two threads would abort the process."""
    code = """if True:
        import gc
        from concurrent.futures import ThreadPoolExecutor
        from powsmith.devices import registry

        def look(_):
            description = registry.discover("webgpu")[0].description
            gc.collect()
            return description

        with ThreadPoolExecutor(4) as pool:
            print(*set(pool.map(look, range(60))))
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.stdout.strip() == find("webgpu").description, done.stderr[:1000]


def test_a_card_with_two_opencl_drivers_is_used_once_unless_named(monkeypatch):
    import pyopencl

    real = find("opencl")._handle

    class Card:
        name, vendor_id, type, host_unified_memory = "gfx1102", 0x1002, pyopencl.device_type.GPU, False

        def __getattr__(self, name):
            return getattr(real, name)

    platforms = [SimpleNamespace(get_devices=lambda: [Card(), Card()])] * 2
    monkeypatch.setattr(pyopencl, "get_platforms", lambda: platforms)
    monkeypatch.setattr(registry, "_real_gpu_seen", False)  # So that it is put back.
    assert [device.name for device in registry.named(["opencl"])] == ["opencl:0", "opencl:1"]
    assert [device.name for device in registry.named(["opencl:1.0"])] == ["opencl:2"]


def test_apples_gpu_has_one_maker_in_both_apis():
    assert cards.vendor(0x1027F00, "Apple Apple M2") == cards.vendor(0, " Apple M2") != 0


def test_64_bit_integers_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("POWSMITH_WEBGPU_INT64", " 0 ")
    device, wide = (
        direct("webgpu"),
        small("wide", lambda attempt: halves(u64(attempt.nonce) * 0x123456789)[1]),
    )
    recipe = recipe_of(device, wide)
    assert not any("u64" in recipe.source(form) for form in recipe.forms())
    assert hits(load(device, wide).launch([piece(9, 5)])) == [0, 1, 2, 3, 4, 5]
    monkeypatch.setenv("POWSMITH_WEBGPU_INT64", "no")
    with pytest.raises(DeviceError, match="use 0 or 1"):
        registry.discover("webgpu")
