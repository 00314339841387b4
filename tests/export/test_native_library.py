"""The library as a program uses it, and its example beside `powsmith scan`."""

import platform
import re
from base64 import b64encode

import pytest

from powsmith import api, nano
from tests import manual
from tests.export import lantern, native
from tests.export.native import AREAS, DATA, HERE, Built, Call, checked, discover, fake_cuda, lantern_call
from tests.support import program, run

pytestmark = pytest.mark.skipif(platform.system() != "Linux", reason="these build on Linux")
EASY = b"\x0f" + b"\xff" * 12


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Built(tmp_path_factory.mktemp("lantern"), lantern.TABLED, "c")


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    return fake_cuda(Built(tmp_path_factory.mktemp("card"), lantern.LANTERN, "cuda"))


def test_verify_gives_the_digest_either_way(built):
    attempts = native.lantern_attempts(AREAS[0])[480:540]
    answers = built.call([lantern_call("verify", EASY, (row, 1, nonce, 1)) for row, nonce, _ in attempts])
    assert answers == [(int(attempt[2][-1] < 16), [attempt]) for attempt in attempts]
    assert {outcome for outcome, _ in answers} == {0, 1}


def test_a_count_may_run_past_the_last_nonce_or_be_zero(built):
    expected = [attempt for attempt in native.lantern_attempts(AREAS[1]) if attempt[2][-1] < 16]
    call = lantern_call("scan", EASY, AREAS[1])
    [(outcome, hits), nothing] = built.call([call._replace(count=2**64 - 1), call._replace(count=0)])
    assert (outcome, sorted(hits), nothing) == (0, expected, (0, []))


def test_an_endless_search_stops(built):
    [(outcome, hits)] = built.call([lantern_call("stop", b"\0\0\x0f" + bytes(10), (0, 1, 0, 2**64 - 1))])
    assert outcome == native.STOPPED and hits


def test_bad_calls_are_refused(built):
    good = lantern_call("scan", EASY, AREAS[1])
    changes = [{"data": DATA[1:]}, {"data": DATA + b"0"}, {"target": b""}, {"table": b""}, {"row": 2**32 - 2}]
    calls = [good._replace(verb=verb, **change) for change in changes for verb in ("scan", "solve", "verify")]
    assert built.call(calls) == [(native.BAD_INPUT, [])] * len(calls)
    assert built.call([good._replace(kernel="avx")]) == [(native.NO_KERNEL, [])]


def test_data_of_any_size_and_a_stray_index(tmp_path):
    wanderer = Built(tmp_path, lantern.WANDERER, "c")
    good = Call("scan", bytes([2, 0, 0, 0, 9, 9, 9, 9, 5]), b"\xf0\0\0\0", count=2**40)
    expected = [n for n in range(1000) if (n + 5) * lantern.ODD % 2**32 >= 0xF0 << 24]
    strays = [good._replace(verb=verb, data=good.data[:8]) for verb in ("scan", "solve", "verify")]
    (outcome, hits), late, *faults = wanderer.call([good, good._replace(start=1000), *strays])
    assert (outcome, [nonce for _, nonce, _ in hits]) == (0, expected)
    assert (late, faults) == ((native.BAD_INPUT, []), [(native.BAD_INDEX, [])] * 3)
    shown = run("scan", f"{HERE / 'lantern.py'}:WANDERER", good.data.hex(), "--target", "f0000000").stdout
    assert shown.split() == list(map(str, expected))


def test_two_exports_and_many_threads_in_one_program(built, tmp_path):
    """The threads do enough work for the kernels' race to be run among them."""
    api.export(lantern.WANDERER, tmp_path)
    checked("make", "-s", "-C", tmp_path)
    libraries = [built.folder / "libtested.a", "libwanderer.a"]
    includes = ["-I.", f"-I{built.folder}", "-Wall", "-Wextra", "-Werror", "-pthread"]
    checked(program("g++"), *includes, HERE / "threads.cpp", *libraries, "-o", "threads", cwd=tmp_path)
    lines = checked(tmp_path / "threads").splitlines()

    job = api.Job(lantern.LANTERN, bytes([1, 2, 3]) + bytes(8), 0xFFF << 72, table=bytes(8))
    expected = [solution.nonce for solution in api.scan(job, nonces=range(8_000_000), device="cpu")]
    first = next(n for n in range(1000) if (n + 5) * lantern.ODD % 2**32 >= 0xFF << 24)
    assert expected and [list(map(int, line.split())) for line in lines] == [[*expected, first]] * 24


def test_it_names_only_its_own_symbols_and_needs_only_libc(built):
    symbols = re.findall(r" ([A-Z]) (\S+)", checked("nm", built.folder / "libtested.a"))
    foreign = {name for _, name in symbols if not name.startswith(("tested_", "_"))}
    assert {kind for kind, name in symbols if name in foreign} == {"U"}
    libc = {"malloc", "free", "qsort", "clock_gettime", "getauxval", "memcpy", "memset", "strlen", "strncmp"}
    assert foreign <= libc
    whole = ["-Wl,--whole-archive", "libtested.a", "-Wl,--no-whole-archive,-z,text,--fatal-warnings"]
    checked("gcc", "-shared", *whole, "-o", "shared.so", cwd=built.folder)


def same_as_scan(built, algorithm, messages, target, start, count):
    ours = built.example(*messages, target, start, count)
    theirs = run("scan", algorithm, *messages, "--target", target, "--start", start, "--count", count)
    assert (ours.returncode, ours.stderr, theirs.stderr) == (0, "", "")
    assert ours.stdout == theirs.stdout != ""


def test_the_example_prints_what_scan_prints(built):
    """With the job's own table, and with typed rows that have more solutions than the example can hold."""
    algorithm = f"{HERE / 'lantern.py'}:TABLED"
    same_as_scan(built, algorithm, [f" 0x{DATA.hex().upper()}\n"], "0X3" + "f" * 24, 2**32 - 500, 1000)
    same_as_scan(built, algorithm, [DATA.hex(), *(f"{k:016x}" for k in range(5))], "00" + "e" * 26, 0, 16000)
    one_row = built.example("--rows", 2, 1, DATA.hex(), "f" * 26, 7, 2)
    assert one_row.stdout == "2 7\n2 8\n"


@pytest.mark.parametrize(
    ("algorithm", "message", "target"),
    [
        ("sha256d", bytes(range(80)), "ff" * 31),
        ("webcash", b64encode(bytes(range(144))), "ff" * 31),
        ("create2", bytes(range(84)), "ff" * 19),
    ],
    ids=lambda given: given if isinstance(given, str) and len(given) < 9 else "",
)
def test_built_in_puzzles_take_what_scan_takes(algorithm, message, target, tmp_path):
    """By OpenCL, which is the quickest to export."""
    discover("opencl")
    same_as_scan(Built(tmp_path, algorithm, "opencl"), algorithm, [message.hex()], target, 998_000, 2000)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("00 ff 0", "usage: example"),
        ("00 ff 0 1", "DATA must be 11 bytes"),
        ("0g ff 0 1", "DATA must be hex"),
        ("000 ff 0 1", "two hex digits"),
        (f"{DATA.hex()} {'f' * 27} 0 1", "TARGET is too large"),
        (f"{DATA.hex()} ff -1 1", "START must be a decimal"),
        (f"{DATA.hex()} ff 0 1e6", "COUNT must be a decimal"),
        (f"{DATA.hex()} ff {2**64 - 1} 2", f"the nonces end at {2**64 - 1}"),
        (f"{DATA.hex()} 00 ff 0 1", "a row must be 8 bytes"),
        (f"--rows 2 2 {DATA.hex()} ff 0 1", "give each row's data"),
    ],
)
def test_the_example_refuses_in_one_line(built, arguments, complaint):
    done = built.example(*arguments.split())
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "") and complaint in line


def test_a_card_has_two_launches_in_flight_and_nothing_leaks(card, monkeypatch):
    """It is long enough for the race."""
    monkeypatch.setitem(card.env, "FAKE_CUDA", "audit")
    calls = [lantern_call(verb, b"\0\0\x03" + bytes(10), (0, 100, 0, 10**6)) for verb in ("scan", "solve")]
    (done, hits), (solved, [hit]) = card.call(calls)
    assert (done, solved) == (0, 1) and hit in hits and len(set(hits)) == len(hits)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("old", "cuModuleLoadDataEx: CUDA_ERROR Unsupported .version"),
        ("blind", "gives the known answer"),
        ("liar", "a kernel gave a wrong result"),
        ("lost", "cuEventSynchronize"),
        ("", "CUDA_ERROR_INVALID_DEVICE"),
    ],
)
def test_a_bad_card_gives_one_line_and_no_nonce(card, fault, complaint, monkeypatch):
    monkeypatch.setitem(card.env, "FAKE_CUDA", fault)
    done = card.example("--device", int(not fault), DATA.hex(), "00" * 8, "f" * 24, 0, 1000)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "") and complaint in line


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    export, make, _ = manual.block("docs/export.md", "text").splitlines()
    manual.shell(export, folder)
    checked(*make.split(), cwd=folder)
    return folder


@pytest.mark.parametrize(
    ("language", "source", "compiler", "package"),
    [
        ("c", "wallet.c", "cc", "gcc"),
        ("rust", "wallet.rs", "rustc", "rustc-web"),
        ("go", "wallet.go", "go", "golang-go"),
    ],
)
def test_the_manuals_programs(project, language, source, compiler, package):
    program(compiler, package)
    (project / "wallet").unlink(missing_ok=True)
    (project / source).write_text(manual.block("docs/export.md", language))
    build = re.search(rf"\b{compiler} .*{re.escape(source)}.*", manual.text("docs/export.md"))[0]
    checked("sh", "-c", build, cwd=project)
    assert nano.validate("01" + "00" * 31, checked(project / "wallet").strip(), "receive")


def test_the_example_finds_a_real_blocks_work(project):
    root = "718CC2121C3E641059BC1C2CFC45666C99E8AE922F7A807B7D07B62C995D79E2"
    printed = checked(project / "nano-pow/example", root, "fffffe0000000000", "3166768241750400000", "100000")
    assert printed == f"{0x2BF29EF00786A6BC}\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has a cache of decoded instructions")
def test_the_linker_cannot_move_a_kernel_within_a_cache_line(project):
    addresses = re.findall(r"(\w+) [Tt] nano_(?:avx|sse)", checked("nm", project / "nano-pow/example"))
    assert {int(address, 16) % 64 for address in addresses} == {0}
