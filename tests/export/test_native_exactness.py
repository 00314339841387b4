"""The battery through each native export: it gives exactly what an independent hash says solves."""

import hashlib
import platform
import shutil

import pytest

from powsmith import api
from powsmith.api import AtLeast, Mask, Prefix, Ranges, Score, select
from powsmith.devices import cards
from tests.compiler.test_foreign_targets import ptxas
from tests.export import lantern
from tests.export.native import (
    AREAS,
    Built,
    Call,
    check_battery,
    checked,
    discover,
    fake_cuda,
    lantern_attempts,
    lantern_call,
    number_cases,
    value,
)
from tests.support import program

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="these build on Linux for x86-64"
)
CASES = [case for area in AREAS for case in number_cases(area)]
REAL_CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


def build(folder, what, target, condition=None):
    if target == "fake cuda":
        return fake_cuda(Built(folder, what, "cuda", condition))
    if target != "c":
        discover(target)
    return Built(folder, what, target, condition)


def levels(kernels):
    return {name.partition(".")[0] for name in kernels}


def on_nvidia():
    return discover("opencl")[0].vendor == cards.NVIDIA


def check_every_kernel(built, target, cases):
    """A kernel that fails its known answer is passed over, so the list of the usable ones is tested too."""
    kernels = built.usable(cases[0][0])
    if target == "c":
        with open("/proc/cpuinfo") as text:  # noqa: PTH123
            flags = text.read().split()
        needs = {"avx512": "avx512vl", "avx2": "avx2", "sha": "sha_ni", "sse2": "sse2", "scalar": "sse2"}
        assert kernels == [name for name in built.kernels() if needs[name.partition(".")[0]] in flags]
    else:
        facts, nvidia = (built.folder / "kernel-facts.h").read_text(), target != "opencl" or on_nvidia()
        assert kernels == [name for name in built.kernels() if nvidia or f'"{name}", ""' in facts]
    check_battery(built, kernels[:1] if target == "fake cuda" else kernels, cases)


@pytest.mark.parametrize("target", ["c", "opencl", "fake cuda", REAL_CUDA])
def test_every_kernel_is_exact(target, tmp_path):
    check_every_kernel(build(tmp_path, lantern.LANTERN, target), target, CASES)


@pytest.mark.parametrize(
    ("emulator", "expected"),
    [
        ("x86_64 -cpu qemu64", {"sse2", "scalar"}),
        (
            "x86_64 -cpu max,-avx512f,-xsave",
            {"sse2", "scalar"},
        ),  # It has AVX2, and the system would not save it.
        ("x86_64 -cpu max,-avx512f", {"avx2", "sse2", "scalar"}),
        ("aarch64 -cpu cortex-a53", {"neon", "scalar"}),
        ("aarch64 -cpu max", {"sha3", "neon", "scalar"}),
    ],
)
def test_other_processors_pick_their_own_kernels(emulator, expected, emulated):
    machine, *options = emulator.split()
    built = emulated(machine)
    built.runner = [program(f"qemu-{machine}", "qemu-user"), *options]
    kernels = built.usable(CASES[0][0])
    assert kernels == [name for name in built.kernels() if levels([name]) <= expected]
    assert levels(kernels) == expected
    # Where this machine can run a kernel itself, the emulator need only try the default.
    check_battery(built, kernels if emulator == "aarch64 -cpu max" else ["-"], CASES)


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    made = {}

    def get(machine):
        cross = "aarch64-linux-gnu-" if machine == "aarch64" else ""
        if machine not in made:
            made[machine] = Built(tmp_path_factory.mktemp(machine), lantern.LANTERN, "c", cross=cross)
        return made[machine]

    return get


def _equal_bytes(digest, data):
    ours, theirs = ((part[:12]).words(32, "big") for part in (digest, data))
    return sum(
        select((a ^ b) >> shift & 3 == 0, 1, 0) for a, b in zip(ours, theirs, strict=True) for shift in (0, 8)
    )


def _score(digest):
    return sum(digest[place] & 3 == place & 3 for place in (2, 3, 6, 7, 10, 11))


def _masked(digest, mask, bits):
    return all(byte & m == b for byte, m, b in zip(digest, mask, bits, strict=True))


LAST, FIRST = (bytes(12) + b"\x0d", bytes(12) + b"\x09"), (b"\x81" + bytes(11) + b"\x10", b"\x80" + bytes(12))
SPANS = [(k << 97, (k << 97) + (1 << 94) + k) for k in range(3, 128, 5)]
# The condition to export, and for each target, what it then means.
CONDITIONS = {
    "mask": (
        Mask(*LAST),
        {b"".join(pair): lambda a, pair=pair: _masked(a[2], *pair) for pair in (LAST, FIRST)},
    ),
    "score": (
        Score(_equal_bytes, 6, data=bytes(range(12))),
        {least.to_bytes(4): lambda a, least=least: _score(a[2]) >= least for least in (0, 4, 7)},
    ),
    "ranges and a bound": (
        Ranges(SPANS) & AtLeast(1 << 102),
        {b"": lambda a: value(a) >= 1 << 102 and any(low <= value(a) <= high for low, high in SPANS)},
    ),
}


@pytest.mark.parametrize("name", CONDITIONS)
@pytest.mark.parametrize("target", ["c", "opencl", REAL_CUDA])
def test_any_condition(target, name, tmp_path):
    condition, meanings = CONDITIONS[name]
    cases = [
        (lantern_call("scan", setting, area), list(filter(holds, lantern_attempts(area))))
        for setting, holds in meanings.items()
        for area in AREAS[:2]
    ]
    built = build(tmp_path, lantern.LANTERN, target, condition)
    check_battery(built, ["-"] if target == "opencl" else built.usable(cases[0][0]), cases)


@pytest.mark.parametrize(
    ("target", "hash"),
    [
        ("c", "sha256"),
        pytest.param("opencl", "sha3-256", marks=pytest.mark.gpu),
        *(pytest.param("cuda", hash, marks=pytest.mark.gpu) for hash in ("sha256", "sha3-256")),
    ],
)
def test_a_prefix_serves_any_text_of_its_lengths(target, hash, tmp_path):
    """SHA-256 has kernels of its own on x86, and Keccak has sliced ones on NVIDIA's cards."""
    if target == "opencl" and not on_nvidia():
        pytest.skip("the first OpenCL device is not NVIDIA's")
    built = build(tmp_path, Prefix(bytes(5), bytes(2), hash=hash, size=12), target)
    assert "#define TESTED_FIRST UINT64_C(100000000000)" in (tmp_path / "tested.h").read_text()
    call = Call("scan", b"hello:x", b"\x0f" + b"\xff" * 31, row=830, rows=70, start=10**9 - 101, count=101)
    attempts = [
        (
            row,
            nonce,
            hashlib.new(hash.replace("-", "_"), b"hello%d:x" % (10**11 + row * 10**9 + nonce)).digest(),
        )
        for row in range(830, 900)
        for nonce in range(call.start, 10**9)
    ]
    check_every_kernel(built, target, [(call, [a for a in attempts if a[2][0] < 16])])
    assert built.call([call._replace(rows=71)]) == [(-2, [])]  # That row's number would have 13 digits.


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["cuda", "opencl"])
def test_a_long_scan_on_a_real_card_agrees_with_the_engine(target, tmp_path):
    """It lasts long enough for launches of full size, and for the kernels' race in its midst."""
    if not (cards := [card for card in discover(target) if not card.software]):
        pytest.skip(f"{target} has only software devices")
    call = lantern_call("scan", (1 << 76).to_bytes(lantern.SIZE), (0, 130, 2**32 - 10**8, 2**29))
    [(outcome, hits)] = build(tmp_path, lantern.LANTERN, target).call([call])
    job = api.Job(lantern.LANTERN, call.data, 1 << 76, rows=call.rows, table=call.table)
    found = api.scan(job, nonces=range(call.start, call.start + call.count), device=cards[0].name)
    assert len(found) > 100 and (outcome, sorted(hits)) == (0, [solution[:3] for solution in found])


def test_the_ptx_assembles(tmp_path):
    kernels = [path for path in api.export(lantern.LANTERN, tmp_path, "cuda") if path.suffix == ".ptx"]
    assert len(kernels) > 1
    for path in kernels:
        checked(ptxas(), "-arch=sm_90", "--warning-as-error", path, "-o", tmp_path / "cubin")


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.parametrize(("system", "magic"), [("apple-macos", "cffaedfe"), ("pc-windows-msvc", "6486 64aa")])
def test_the_kernels_assemble_in_other_formats(machine, system, magic, emulated, tmp_path):
    shutil.copy(emulated("x86_64").folder / "vectors.S", tmp_path)
    checked(program("clang"), f"--target={machine}-{system}", "-c", "vectors.S", "-o", "made", cwd=tmp_path)
    made = (tmp_path / "made").read_bytes()
    assert made.hex().startswith(tuple(magic.split()))
    assert (b"tested_neon_1" if machine == "aarch64" else b"tested_avx512_1") in made
