import base64
import html
import json
import re
import subprocess
import sys
import tempfile
import urllib.parse

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from powsmith.net import quote

PROGRAM = """
import logging
from powsmith.net import VITAL, hide_from_log, log_to_stderr, run_until_stopped

log = logging.getLogger("powsmith.test")

async def main():
    {}

log_to_stderr()
run_until_stopped(main)
print("done")
"""
ESCAPES = [
    str,
    repr,
    ascii,
    json.dumps,
    html.escape,
    urllib.parse.quote,
    urllib.parse.quote_plus,
    lambda text: repr(text.encode()),
    lambda text: json.dumps(text, ensure_ascii=False).replace("/", "\\/").replace("<", "\\u003C"),
    lambda text: json.dumps(json.dumps(text)),
    lambda text: json.dumps(text.encode().decode("latin-1")),
    lambda text: text.encode("ascii", "xmlcharrefreplace").decode(),
    lambda text: text.encode("ascii", "replace").decode(),
]


def command(*statements):
    return [sys.executable, "-c", PROGRAM.format("\n    ".join(statements))]


def logged(*statements):
    """Through a file, since the log gives up on a pipe whose reader pauses for a second."""
    with tempfile.TemporaryFile("w+") as log:
        subprocess.run(command(*statements), stderr=log, check=True)
        log.seek(0)
        return log.read()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("ab1\"'\\/<&% +\n\té€😀", max_size=8))
def test_no_escaping_of_a_password_is_quoted(middle):
    password = f"HEAD{middle}TAIL"
    for escape in ESCAPES:
        shown = quote(f"bad login {escape(password)} from you", password)
        assert re.fullmatch(r"bad login [b\\\"']*\*\*\*[\\\"']* from you", shown), escape(password)


@pytest.mark.parametrize("user", ["u", "us", "use"])
def test_an_echoed_authorization_header_is_not_quoted(user):
    header = base64.b64encode(f"{user}:correct horse".encode()).decode()
    assert len(quote(header, "correct horse")) <= 8


def test_a_password_is_hidden_before_the_text_is_cut():
    assert "sec" not in quote("." * 497 + "secret", "secret")


def test_a_short_password_is_hidden_only_where_it_stands_alone():
    assert quote('next box ["me","x"]', "x") == 'next box ["me","***"]'


def test_another_librarys_record_is_redacted_too():
    said = logged("hide_from_log('pass wörd')", "logging.getLogger('other').error('GET /pass%20w%C3%B6rd')")
    assert said.endswith(" error: GET /***\n")


def test_a_flood_of_one_message_is_counted_and_drowns_no_other():
    said = logged("for n in range(20_000): log.warning('junk %d', n)", "log.warning('news')")
    assert len(said) < 40_000
    assert "warning: news\n" in said
    left_out = [int(n.replace(",", "")) for n in re.findall(r"and ([\d,]+) more", said)]
    assert said.count("junk") + sum(left_out) == 20_000


def test_only_a_vital_line_may_be_huge():
    said = logged("log.info('a' * 10**6)", "for _ in range(2): log.info('b' * 10**6, extra=VITAL)")
    assert [len(line) > 10**6 for line in said.splitlines()] == [False, True, True]


def test_a_log_that_nobody_reads_holds_nothing_up():
    flood = command("for n in range(5000): log.info('%s', 'a' * 1000)")
    with subprocess.Popen(flood, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert (process.stdout.read(), process.wait()) == (b"done\n", 0)
