"""`powsmith nano work` and `validate`, as real processes, and the reader of their input."""

import json
import subprocess
from itertools import chain, repeat

import pytest

from powsmith.nano import root_of
from powsmith.nano.lists import read_roots, read_text
from tests.nano.facts import (
    EASY,
    GENESIS,
    GENESIS_KEY,
    IMPOSSIBLE,
    ROOT_A,
    ROOT_B,
    TRIVIAL,
    WORK_A,
    WORK_B,
    numbered_roots,
    solves,
    work_value,
)
from tests.nano.pasted import BLOCK_INFO, FORMS
from tests.support import POWSMITH, run

WORK = ("nano", "work", "--threads", "1", "--difficulty")
BLOCK = json.dumps({"previous": ROOT_B, "note": 'café }" # ]'}, ensure_ascii=False)
PASTED = (
    f"\ufeff# Mine\r\n{ROOT_A}\r\n\r\n \t0x{ROOT_B.lower()}\xa0\r{GENESIS} {ROOT_A}\n {BLOCK}{BLOCK}\n\n"
    f'"{ROOT_A}",{ROOT_B};\n{json.dumps([BLOCK_INFO, GENESIS], indent=2)} {ROOT_A}'
).encode()
PASTED_ROOTS = [
    ROOT_A,
    ROOT_B,
    GENESIS_KEY,
    ROOT_A,
    ROOT_B,
    ROOT_B,
    ROOT_A,
    ROOT_B,
    ROOT_B,
    GENESIS_KEY,
    ROOT_A,
]


def assert_solved(roots, output, difficulty):
    lines = output.splitlines()
    assert all(solves(root, work, difficulty) for root, work in zip(roots, lines, strict=True))


def test_roots_as_arguments():
    result = run(*WORK, EASY, ROOT_A, GENESIS, BLOCK)
    assert (result.returncode, result.stderr) == (0, "")
    assert_solved([ROOT_A, GENESIS_KEY, ROOT_B], result.stdout, EASY)


def test_a_named_level_on_a_named_network():
    result = run(*WORK, "send", "--network", "beta", ROOT_A)
    assert_solved([ROOT_A], result.stdout, "fffff00000000000")


def test_roots_as_people_paste_them():
    result = run(*WORK, EASY, stdin=PASTED)
    assert (result.returncode, result.stderr) == (0, b"")
    assert_solved(PASTED_ROOTS, result.stdout.decode(), EASY)


@pytest.mark.parametrize("size", [1, 2, 7, 64, 1000])
def test_it_does_not_matter_where_reads_end(size):
    chunks = [PASTED[start : start + size] for start in range(0, len(PASTED), size)]
    assert [root.hex().upper() for batch in read_roots(chunks) for root in batch] == PASTED_ROOTS


@pytest.mark.parametrize("form", [form for form in FORMS if "wrapped" not in form])
def test_a_list_takes_each_form_of_root(form):
    text, root = FORMS[form]
    assert [*chain(*read_roots([f"{text}\n{text}".encode()]))] == [bytes.fromhex(root)] * 2


def test_a_reply_with_many_roots_gives_them_in_order():
    replies = [{"frontiers": {"a": ROOT_A, "b": ROOT_B}}, {"blocks": {"c": BLOCK_INFO, "d": BLOCK}}]
    result = run(*WORK, TRIVIAL, *map(json.dumps, replies))
    assert_solved([ROOT_A, ROOT_B, ROOT_B, ROOT_B], result.stdout, TRIVIAL)


@pytest.mark.parametrize(
    "piece", [b"a" * 65536, b"[" + b" " * 65536 + b"\n", b'["' + b'\\"' * 32768 + b"\n"], ids=len
)
def test_an_endless_item_is_refused(piece):
    with pytest.raises(ValueError, match="line 1: it is longer than"):
        list(read_roots(repeat(piece)))


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        *[
            (f"\ufeff{BLOCK}\r\n".encode(code), "line 1: the input is UTF-16")
            for code in ("utf-16le", "utf-16be")
        ],
        (f"{ROOT_A}\n\n{json.dumps(BLOCK_INFO, indent=2)[:-1]}".encode(), "line 3: the JSON .* is cut short"),
    ],
    ids=["UTF-16LE", "UTF-16BE", "cut"],
)
def test_a_file_that_cannot_be_read_has_its_cause_named(saved, cause):
    with pytest.raises(ValueError, match=cause):
        list(read_roots([saved]))


def test_a_long_list():
    roots = numbered_roots(5000)
    assert_solved(roots, run(*WORK, TRIVIAL, stdin="\n".join(roots)).stdout, TRIVIAL)


def start_work():
    pipe = subprocess.PIPE
    return subprocess.Popen([*POWSMITH, *WORK, EASY], stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0)


def test_a_caller_that_feeds_one_root_at_a_time_gets_each_answer():
    with start_work() as process:
        for root in numbered_roots(5):
            process.stdin.write(f"{root}\r\n".encode())
            assert_solved([root], process.stdout.readline().decode(), EASY)
    assert process.returncode == 0


def test_a_reader_that_leaves_causes_no_traceback():
    with start_work() as process:
        process.stdout.close()
        process.stdin.write("\n".join(numbered_roots(50)).encode())
        process.stdin.close()
        assert len(process.stderr.readlines()) <= 1
    assert process.returncode == 1


def test_a_bad_line_is_named_after_the_work_before_it():
    result = run(*WORK, EASY, stdin=f"{ROOT_A}\n\n{ROOT_B}\n{ROOT_A[1:]}\n{ROOT_B}\n")
    assert result.returncode == 2
    assert result.stderr == "powsmith: line 4: root must be 64 hex digits, not 63\n"
    assert_solved([ROOT_A, ROOT_B], result.stdout, EASY)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["work", ROOT_A, ROOT_A + "0"], 2, "64 hex digits, not 65"),
        (["work", "0" * 64], 2, "all zeros"),
        (["work", ROOT_A, "--difficulty", "hard"], 2, "unknown difficulty 'hard'"),
        (["work", ROOT_A, "--network", "dogecoin"], 2, "unknown network 'dogecoin'"),
        (["work", ROOT_A, "--device", "abacus"], 2, "abacus"),
        (["work", ROOT_A, "-t", "1", "-d", IMPOSSIBLE, "--timeout", "100ms"], 1, "found in 0.1 s"),
        (["work", ROOT_A, "--timeout", "soon"], 2, "'--timeout': 'soon' is not a duration"),
        (["validate", ROOT_A, "xyz"], 2, "work is not hex"),
        (["validate", ROOT_A], 2, "WORK is missing"),
    ],
)
def test_a_failure_is_one_line(arguments, status, cause):
    result = run("nano", *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        ([ROOT_B, WORK_B], 0, ["fffffff80bd6da42", "fffffff800000000", "1.00581", "valid"]),
        ([ROOT_A, WORK_A], 1, ["ffffffd21c3933f4", "fffffff800000000", "0.174331", "invalid"]),
        ([ROOT_A, WORK_A, "-d", "receive"], 0, ["ffffffd21c3933f4", "fffffe0000000000", "0.174331", "valid"]),
    ],
)
def test_validate(arguments, status, expected):
    result = run("nano", "validate", *arguments)
    assert (result.returncode, result.stderr) == (status, "")
    assert [line.split()[1] for line in result.stdout.splitlines()] == expected


def test_validate_takes_the_work_from_a_reply_on_standard_input():
    reply = json.dumps(BLOCK_INFO, indent=4)
    assert run("nano", "validate", stdin=reply).stdout.split()[:2] == ["value", "fffffff80bd6da42"]
    assert run("nano", "validate", "-", f'"{WORK_A}"', stdin=reply).returncode == 1


def test_json():
    [line] = run(*WORK, EASY, "--json", GENESIS).stdout.splitlines()
    found = json.loads(line)
    value = work_value(GENESIS_KEY, found["work"])
    assert solves(GENESIS_KEY, found["work"], EASY)
    reached = {"difficulty": f"{value:x}", "multiplier": 2**35 / (2**64 - value)}
    assert found == {"hash": GENESIS_KEY, "work": found["work"], **reached}
    checked = json.loads(run("nano", "validate", "-d", EASY, "--json", stdin=line).stdout)
    verdicts = {"valid_all": value >= 2**64 - 2**35, "valid_receive": value >= 2**64 - 2**41}
    assert checked == found | {"threshold": EASY, "valid": True} | verdicts


def test_a_threshold_that_was_cut_short_is_pointed_out():
    assert "did you mean fffffff800000000?" in run("nano", "validate", ROOT_A, "1", "-d", "fffffff8").stderr


def test_validate_warns_of_a_zero_root_in_one_line():
    result = run("nano", "validate", "0" * 64, "432e5cf728c90f4f", "--network", "banano")
    assert (result.returncode, result.stderr.count("\n")) == (0, 1)
    assert "all zeros" in result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"hash\n{ROOT_A}", "line 1: 'hash' is no root"),
        (f"{ROOT_A}\n{ROOT_B},Rent", "line 2: 'Rent' is no root"),
    ],
)
def test_a_spreadsheets_heading_or_other_column_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        list(read_roots([text.encode()]))


def test_one_root_may_come_with_comments_but_must_come():
    assert root_of(read_text([f"# Mine\n{BLOCK}\n".encode()])).hex().upper() == ROOT_B
    with pytest.raises(ValueError, match="not valid JSON"):
        root_of(f"// Mine\n{json.dumps(BLOCK_INFO)}")
    with pytest.raises(ValueError, match="the input is empty"):
        read_text([b"\n"])
