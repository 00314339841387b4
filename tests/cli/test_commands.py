"""hash, scan, kernel, bench, devices and doctor."""

import hashlib
import json
import re
from importlib.metadata import version

import pytest

from powsmith.cli import puzzles
from tests.devices import oracles
from tests.engine.fakes import Fake, install, silent, value

ROOT, HEADER = bytes(range(32)), bytes(range(80))
PREFIXES = [b"A" * 64, b"B" * 128]
CPU = ["--device", "cpu", "--threads", 1]


def lines(done):
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_version(command):
    assert lines(command("--version")) == [f"powsmith {version('powsmith')}"]


@pytest.mark.parametrize(
    ("algorithm", "message", "oracle"),
    [
        ("nano", bytes(8) + ROOT, lambda _: oracles.nano(ROOT, 0)),
        ("SHA256D", b"any length", oracles.sha256d),
        ("webcash", b"e30=", lambda text: hashlib.sha256(text).digest()),
        ("scrypt:2048", HEADER, lambda header: oracles.scrypt(header, 2048)),
        ("scrypt-jane:1", HEADER, lambda header: oracles.scrypt_jane(header, 4)),
    ],
)
def test_hash(command, algorithm, message, oracle):
    assert lines(command("hash", algorithm, f"0X{message.hex().upper()} ")) == [oracle(message).hex()]


def test_scan_of_the_last_nano_works(command):
    found = command("scan", "nano", ROOT.hex(), "--start", 2**64 - 500, "--target", "f" + "0" * 15, *CPU)
    assert lines(found) == [str(work) for work in range(2**64 - 500, 2**64) if value(work) >= 15 << 60]


@pytest.mark.parametrize("part", [1 << 17, 40, 1], ids=["whole", "by rows", "by nonces"])
def test_scan_with_a_version_mask_is_ascending_however_it_is_cut(command, monkeypatch, part):
    monkeypatch.setattr(puzzles, "_MOST_SOLUTIONS", part)
    area = ["--start", 7, "--count", 50, "--version-mask", "40000006"]
    assert lines(command("scan", "sha256d", HEADER.hex(), *area, "--target", "3" + "f" * 63, *CPU)) == [
        f"{rolled} {nonce}"
        for rolled in oracles.versions(HEADER, 0x40000006)
        for nonce in range(7, 57)
        if oracles.sha256d(oracles.with_nonce(rolled.to_bytes(4, "little") + HEADER[4:], nonce))[-1] < 64
    ]


def test_scan_of_several_prefixes_and_the_best_of_them(command):
    arguments = [
        "scan",
        "webcash",
        *(p.hex() for p in PREFIXES),
        "--count",
        3000,
        "--target",
        "00" + "f" * 62,
        *CPU,
    ]
    digests = {f"{k} {nonce}": oracles.webcash(PREFIXES[k], nonce) for k in (0, 1) for nonce in range(3000)}
    assert lines(command(*arguments)) == [name for name, digest in digests.items() if digest[0] == 0]
    assert lines(command(*arguments, "--best")) == [min(digests, key=digests.get)]


@pytest.mark.parametrize("more", [["--count", 1000], ["--count", 1000, "--best"], ["--count", 0]])
def test_a_scan_that_finds_nothing_succeeds(command, more):
    assert lines(command("scan", "sha256d", HEADER.hex(), "--target", "0", *more, *CPU)) == []


@pytest.mark.parametrize(
    ("target", "mark"),
    [("llvm", "define void @search"), ("ptx", ".entry search"), ("opencl", "kernel"), ("WGSL", "@compute")],
)
def test_kernel(command, target, mark):
    assert mark in "\n".join(lines(command("kernel", "nano", "--target", target)))


def test_kernel_counts_operations_after_each_pass(command):
    counts = [
        int(re.search(r"\d+", line)[0]) for line in lines(command("kernel", "sha256d+roll", "--passes"))
    ]
    assert len(counts) > 3
    assert counts[:-1] == sorted(set(counts), reverse=True)  # The last pass only orders them.


def test_bench(command):
    rows = json.loads(command("bench", "nano", "scrypt-jane:4", "--seconds", 0.05, "--json", *CPU).stdout)
    assert [row.pop("hashes_per_second") > 0 for row in rows] == [True, True]
    assert rows == [{"algorithm": name, "device": "cpu"} for name in ("nano", "scrypt-jane:4")]
    [line] = lines(command("bench", "nano", "--seconds", 0, *CPU))
    assert re.fullmatch(r"nano +cpu +[\d.]+ .?H/s .* for a send, on average", line)


def test_bench_shows_no_rate_for_a_device_that_fails(command, monkeypatch):
    install(monkeypatch, cuda=[Fake("cuda:0", proof=silent)])
    done = command("bench", "nano", "--device", "cuda")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.endswith("powsmith: cuda:0 is retired: it failed the nano self-test\n")


def test_devices_marks_the_default(command, monkeypatch):
    software = Fake("webgpu:0", vendor=2)
    software.software = True
    install(monkeypatch, cuda=[Fake("cuda:0")], opencl=[Fake("opencl:0")], webgpu=[software])
    rows = json.loads(command("devices", "--json").stdout)
    assert [row["device"] for row in rows] == ["cpu", "cuda:0", "opencl:0", "webgpu:0"]
    assert [row["device"] for row in rows if row["default"]] == ["cuda:0"]
    install(monkeypatch, webgpu=[software])
    first, second = lines(command("devices"))
    assert first.startswith("* cpu ")
    assert "used only when named" in second


def test_doctor_says_what_is_absent_and_the_fix(command, monkeypatch):
    install(monkeypatch, opencl=[Fake("opencl:0")])
    report = "\n".join(lines(command("doctor")))
    assert re.findall(r"^ok +(\S+)", report, re.M) == ["cache", "cpu", "opencl:0"]
    assert re.search(r"absent +cuda +.*no driver\n +fix: needs an NVIDIA card", report)
    findings = {line["name"]: line for line in map(json.loads, lines(command("doctor", "--json")))}
    assert [findings[name]["state"] for name in ("cpu", "opencl:0", "cuda")] == ["ok", "ok", "absent"]
    assert (findings["cpu"]["fix"], findings["cuda"]["fix"] in report) == (None, True)


def test_doctor_fails_for_a_wrong_device_and_notes_an_unwritable_cache(command, monkeypatch, tmp_path):
    install(monkeypatch, cuda=[Fake("cuda:0", proof=silent)])
    (tmp_path / "file").touch()
    monkeypatch.setenv("POWSMITH_CACHE", str(tmp_path / "file" / "cache"))
    done = command("doctor")
    assert done.returncode == 1
    assert re.search(r"slow +cache .*\n +fix: set POWSMITH_CACHE", done.stdout)
    assert re.search(r"FAILED +cuda:0 .*self-test", done.stdout)


SCAN = ["scan", "nano", ROOT.hex(), "--target", "ff", "--count", 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["hash", "md5", "00"], "unknown algorithm 'md5'"),
        (["hash", "nano", "0g"], "contains 'g'"),
        (["hash", "nano", "000"], "odd number"),
        (["hash", "scrypt:1000", HEADER.hex()], "power of two"),
        (["hash", "scrypt-jane:31", HEADER.hex()], "from 0 to 30"),
        (["hash", "scrypt-jane", "00" * 81], "80 or 84 bytes"),
        (["hash", "scrypt", HEADER.hex(), "--memory", "lots"], "not a size"),
        (["grind", "-a", "nano", HEADER.hex()], "no block headers"),
        (["scan", "nano", ROOT.hex()], "--target"),
        (["scan", "nano", ROOT.hex(), "--target", "1" + "0" * 16], "64 bits"),
        (["scan", "nano", ROOT.hex(), ROOT.hex(), "--target", "0"], "one message"),
        (["scan", "webcash", "41" * 63, "--target", "0"], "whole blocks"),
        (["scan", "webcash", "41" * 64, "--target", "0", "--count", 10**6 + 1], "end at 999999"),
        (["scan", "sha256d", HEADER.hex(), "--target", "0", "--start", 2**32 + 1], "end at 4294967295"),
        ([*SCAN, "--start", -1], "--start"),
        ([*SCAN, "--version-mask", "1"], "only sha256d"),
        ([*SCAN, "--device", "tpu"], "unknown device 'tpu'"),
        ([*SCAN, "--device", "cpu:1"], "only cpu"),
        ([*SCAN, "--device", "cpu:x"], "is a number"),
        ([*SCAN, "--threads", 0], "--threads"),
        (["kernel", "nano", "--target", "metal"], "metal"),
        (["bench", "sha3"], "unknown algorithm"),
        (["bench", "nano", "--seconds", "nan"], "--seconds"),
        (["mint"], "mint"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(command, arguments, cause):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert cause in line


def test_too_little_memory_is_a_run_time_failure(command):
    done = command("hash", "scrypt-jane:21", HEADER.hex(), "--memory", "1M")
    assert done.returncode == 1
    assert re.fullmatch(r"powsmith: cpu needs \d+ bytes .* and 1048576 bytes .*\n", done.stderr)
