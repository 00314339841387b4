"""Thresholds, multipliers, roots and validation: everything that needs no device."""

import json
import random
import subprocess
import sys

import nanopy
import pytest

from powsmith import nano
from tests.nano.facts import (
    GENESIS,
    GENESIS_KEY,
    GENESIS_WORK,
    ROOT_A,
    ROOT_B,
    VALUE_A,
    VALUE_B,
    WORK_A,
    WORK_B,
)
from tests.nano.pasted import BLOCK_INFO, FORMS, MISTAKES
from tests.support import vectors

ZEROS = "0" * 64


@pytest.mark.filterwarnings("ignore:the root is all zeros")
def test_reference_vectors():
    cases = vectors("nano")["vectors"]
    assert cases
    for case in cases:
        root, work = case["root"], case["work"]
        assert nano.value(root, work) == int(case["value"], 16)
        assert nano.value(bytes.fromhex(root), int(work, 16)) == int(case["value"], 16)
        assert nano.to_multiplier(case["value"]) == pytest.approx(case["multiplier"], rel=1e-15, abs=0)
        for level in ("send", "receive", "epoch1"):
            assert nano.validate(root, work, level) is case[f"valid_{level}"]
        assert nano.validate(root, work, network="banano") is case["valid_receive"]


def test_the_default_is_a_nano_send():
    assert nano.validate(ROOT_B, WORK_B)
    assert not nano.validate(ROOT_A, WORK_A)
    assert nano.validate(ROOT_A, WORK_A, "receive")
    assert nano.validate(ROOT_A, WORK_A, network="banano")


def test_a_value_equal_to_the_threshold_is_valid():
    assert nano.validate(ROOT_A, WORK_A, VALUE_A)
    assert not nano.validate(ROOT_A, WORK_A, VALUE_A + 1)


@pytest.mark.parametrize(
    ("difficulty", "network", "expected"),
    [
        ("change", "nano", 0xFFFFFFF800000000),
        (" Receive ", "LIVE", 0xFFFFFE0000000000),
        ("open", "test", 0xFFFFFE0000000000),
        ("send", "beta", 0xFFFFF00000000000),
        ("epoch", "nano-beta", 0xFFFFE00000000000),
        ("send", "dev", 0xFFC0000000000000),
        ("receive", "nano-dev", 0xF000000000000000),
        ("epoch1", "dev", 0xFE00000000000000),
        ("send", "Banano", 0xFFFFFE0000000000),
        ("0xFFFFFFC000000000", "banano", 0xFFFFFFC000000000),
        (0, "nano", 0),
    ],
)
def test_thresholds(difficulty, network, expected):
    assert nano.threshold(difficulty, network) == expected


def test_multipliers():
    assert nano.to_multiplier("receive") == 1 / 64
    assert nano.to_multiplier("fffffff800000000", "banano") == 64
    assert nano.from_multiplier(1) == 0xFFFFFFF800000000
    assert nano.from_multiplier(0.125) == 0xFFFFFFC000000000
    assert nano.from_multiplier(2, "banano") == 0xFFFFFF0000000000
    assert (nano.from_multiplier(5e-324), nano.from_multiplier(1e300)) == (0, 2**64 - 1)


def test_multipliers_agree_with_nanopy():
    generator, network = random.Random(1), nanopy.Network()
    for multiplier in (generator.uniform(0.02, 64) for _ in range(200)):
        theirs = network.from_multiplier(multiplier)
        # nanopy's base is the first epoch's, an eighth of a send, and it rounds the result to a double.
        assert abs(nano.from_multiplier(multiplier / 8) - int(theirs, 16)) <= 1025


@pytest.mark.parametrize("spell", [str.lower, str.upper, "0x{}".format, " 0X{}\r\n".format])
def test_hex_is_read_however_it_is_spelt(spell):
    assert nano.value(spell(ROOT_B), spell(WORK_B)) == VALUE_B


def test_short_work_is_padded_on_the_left():
    assert nano.value(ROOT_B, "8a2686") == nano.value(ROOT_B, "00000000008a2686") == 0x9E718B37BA6A6B3F


def test_addresses_agree_with_nanopy():
    generator = random.Random(2)
    for prefix in ("nano_", "xrb_", "ban_"):
        network = nanopy.Network(prefix=prefix)
        for key in [bytes(32), b"\xff" * 32, *(generator.randbytes(32) for _ in range(50))]:
            assert nano.root_of(network.from_pk(key.hex())) == key


def test_any_one_wrong_letter_in_an_address_is_caught():
    for place in range(5, len(GENESIS)):
        for letter in "13456789abcdefghijkmnopqrstuwxyz".replace(GENESIS[place], ""):
            with pytest.raises(ValueError, match="checksum"):
                nano.root_of(GENESIS[:place] + letter + GENESIS[place + 1 :])


@pytest.mark.parametrize("form", [dict, json.dumps])
@pytest.mark.parametrize(
    ("block", "root"),
    [
        ({"type": "state", "previous": ROOT_A, "account": GENESIS}, ROOT_A),
        ({"type": "state", "previous": ZEROS, "account": GENESIS}, GENESIS_KEY),
        ({"previous": "0", "account": GENESIS_KEY}, GENESIS_KEY),
        ({"type": "open", "source": ROOT_A, "account": GENESIS}, GENESIS_KEY),
        ({"type": "send", "previous": ROOT_B}, ROOT_B),
    ],
)
def test_the_root_of_a_block(block, root, form):
    assert nano.root_of(form(block)) == bytes.fromhex(root)


@pytest.mark.parametrize("form", FORMS)
def test_roots_as_people_paste_them(form):
    text, root = FORMS[form]
    assert nano.root_of(text) == bytes.fromhex(root)


def test_a_reply_that_is_already_decoded():
    assert nano.validate(BLOCK_INFO, WORK_B)


@pytest.mark.parametrize(("text", "cause"), MISTAKES, ids=[cause for _, cause in MISTAKES])
def test_a_mistake_in_a_root_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        nano.root_of(text)


def test_an_address_is_the_root_of_its_first_block():
    assert nano.validate(f" {GENESIS.upper()} ", GENESIS_WORK, "epoch1")


def test_checking_a_zero_root_warns_the_caller():
    with pytest.warns(UserWarning, match="all zeros") as caught:
        assert nano.validate(ZEROS, "432e5cf728c90f4f", "receive")
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("root", "cause"),
    [
        ("", "root must be 64 hex digits, not 0"),
        (ROOT_A[1:], "root must be 64 hex digits, not 63"),
        (ROOT_A + "0", "root must be 64 hex digits, not 65"),
        ("g" + ROOT_A[1:], "root is not hex"),
        (bytes(31), "root must be 32 bytes"),
        (None, "root must be hex, bytes, an address or a block"),
        pytest.param('{"a":' * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_a_bad_root_is_named(root, cause):
    with pytest.raises(ValueError, match=cause):
        nano.value(root, WORK_A)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        *[(lambda w=w: nano.value(ROOT_A, w), "work") for w in ("", WORK_A + "0", "xy", -1, 2**64, None)],
        *[
            (lambda d=d: nano.threshold(d), "difficulty")
            for d in ("sned", "", "f" * 17, -1, 2**64, 1.5, True)
        ],
        *[(lambda m=m: nano.from_multiplier(m), "multiplier") for m in (0, -1, float("nan"), 1e999, "2")],
        (lambda: nano.threshold("ff", "bitcoin"), "unknown network 'bitcoin'"),
    ],
)
def test_other_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_checking_loads_no_back_end():
    script = f"from powsmith import nano; nano.validate('{ROOT_A}', '0'); import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "powsmith.nano" in loaded
    assert not {"powsmith.engine", "powsmith.devices", "llvmlite", "asyncio", "msgspec"} & set(loaded)
