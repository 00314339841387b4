import base64
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from webcash import webcashbase as reference

from powsmith.webcash import protocol
from powsmith.webcash.client import site_root
from powsmith.webcash.protocol import Health, Refused, State, Target, Unclear
from powsmith.webcash.tokens import Chain, Token, derive, parse_amount, public_hash, show_amount
from tests.support import vectors
from tests.webcash.server import Bank, sha256

seeded = settings(derandomize=True, deadline=None, database=None)


def test_derivation_vectors():
    for vector in vectors("webcash")["derivation"]:
        secret = derive(bytes.fromhex(vector["master_secret"]), Chain[vector["chain"]], vector["depth"])
        assert (secret, public_hash(secret)) == (vector["secret"], vector["public_hash"])


def test_token_vectors():
    for vector in vectors("webcash")["tokens"]:
        token = Token.parse(vector["input"])
        assert (token.reveal(), token.public()) == (vector["canonical"], vector["public"])
        assert token.units == vector["units"]
        assert token.secret not in f"{token} {token!r}"


def test_report_vectors_are_rebuilt_and_the_test_server_pays_them():
    for vector in vectors("webcash")["vectors"]:
        fields = json.loads(vector["json"])
        keep, subsidy = map(Token.parse, fields["webcash"])
        assert base64.b64decode(vector["preimage"]).startswith(
            protocol.opening(keep, subsidy, vector["difficulty"])
        )
        request = protocol.report_request(vector["preimage"])
        assert f'"work": {vector["work"]},' in json.dumps(request)
        bank = Bank(vector["difficulty"])
        bank.amount, bank.subsidy = (
            Decimal(keep.units + subsidy.units) / 10**8,
            Decimal(subsidy.units) / 10**8,
        )
        bank.now = lambda fields=fields: fields.get("timestamp", 0)
        assert bank.mining_report(request)["status"] == "success"


@seeded
@given(st.integers(1, 10**20), st.integers(0, 8))
def test_amounts_agree_with_the_reference(number, places):
    amount = Decimal(number).scaleb(-places)
    if amount < 10**20:
        assert show_amount(parse_amount(str(amount))) == reference.amount_to_str(amount)
        assert parse_amount(str(amount.normalize())) == number * 10 ** (8 - places)


@pytest.mark.parametrize(
    "amount",
    ["", "?", "0", "-1", "0.000000001", "NaN", "Infinity", "1e999999999", "1_0", "\u0661", "9" * 5000],
)
def test_a_bad_token_is_refused_without_being_quoted(amount):
    with pytest.raises(ValueError, match="amount") as raised:
        Token.parse(f"e{amount}:secret:hunter2")
    assert "hunter2" not in str(raised.value)


def test_the_production_target():
    body = b"""{"difficulty_target_bits": 36, "ratio": 0.39707, "mining_amount": "195.3125",
        "mining_subsidy_amount": "9.76562500", "epoch": 10}"""
    assert protocol.read_target(200, body) == Target(36, 185_54687500, 9_76562500)


@pytest.mark.parametrize(
    ("bits", "total", "subsidy"),
    [(257, "2", "1"), (-1, "2", "1"), (None, "2", "1"), (8, "1", "1"), (8, "2", "-1"), (8, "NaN", "1")],
)
def test_a_senseless_target_is_not_mined(bits, total, subsidy):
    body = {"difficulty_target_bits": bits, "mining_amount": total, "mining_subsidy_amount": subsidy}
    with pytest.raises(ValueError):
        protocol.read_target(200, json.dumps(body).encode())


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, b'{"error": "Bad timestamp"}', Refused),
        (500, b'{"status": "error", "error": "reused preimage"}', Refused),
        (429, b'{"error": "slow down"}', Unclear),
        (500, b"<html>", Unclear),
        (504, b'{"status": "success"}', Unclear),
    ],
)
def test_only_the_server_itself_can_refuse(status, body, kind):
    with pytest.raises(Unclear) as raised:
        protocol.read_success(status, body)
    assert type(raised.value) is kind


def health(results):
    body = {"status": "success", "results": {f"e7:public:{sha256(s)}": r for s, r in results.items()}}
    return protocol.read_health(["a", "b"], 200, json.dumps(body).encode())


def test_health_is_matched_by_hash():
    answers = health({"b": {"spent": None}, "a": {"spent": False, "amount": "7.0"}})
    assert answers == [Health(State.UNSPENT, 7 * 10**8), Health(State.UNKNOWN)]


@pytest.mark.parametrize("b", [None, {}, {"spent": 0}, {"spent": False}, {"spent": False, "amount": "0"}])
def test_a_partial_health_answer_is_no_answer(b):
    with pytest.raises(ValueError):
        health({"a": {"spent": True}} | ({} if b is None else {"b": b}))


@pytest.mark.parametrize(
    "url", [" https://a.example/ ", "HTTPS://a.example/api/v1/", "https://A.example:443"]
)
def test_server_urls_as_people_type_them(url):
    assert site_root(url) == "https://a.example"


@pytest.mark.parametrize(
    "url",
    ["a.example", "ftp://a.example", "http://a.example", "https://u:hunter2@a.example", "https://a:b", ""],
)
def test_bad_or_unencrypted_server_urls(url):
    with pytest.raises(ValueError, match="https://") as raised:
        site_root(url)
    assert "hunter2" not in str(raised.value)
