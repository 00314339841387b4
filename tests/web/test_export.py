"""The web export: a search through it gives exactly the attempts that an oracle says solve."""

import hashlib
from base64 import b64encode
from functools import cache, partial

import pytest

from powsmith.api import AtLeast, Mask, Prefix, Ranges, ZeroBytes, export, sha256
from tests.devices import oracles
from tests.support import program, run
from tests.web import puzzles
from tests.web.browsers import in_node, in_page, serve
from tests.web.puzzles import AFTER, BEFORE, DATA, TABLE

HEADER, MASK, TEXT = TABLE[:80], 0x1FFFE000, b64encode(TABLE[:96])
NIBBLES = bytes.fromhex("0300000000000000000030")
EXPORTS = {
    "quarry": (puzzles.QUARRY_JOB, None),
    "bare": (puzzles.QUARRY, None),
    "sponge": (puzzles.SPONGE, None),
    "challenge": (puzzles.CHALLENGE, None),
    "long": (Prefix(bytes(1001), bytes(1047)), None),
    "reckless": (puzzles.RECKLESS, None),
    "mask": (puzzles.QUARRY_JOB, Mask(NIBBLES, bytes(11))),
    "score": (puzzles.QUARRY_JOB, ZeroBytes(1)),
    "fixed": (puzzles.QUARRY_JOB, Ranges([(0, 2**84), (2**87, 2**87 + 2**85)]) & AtLeast(2**83)),
}

# Each call is a function's name and its arguments. Gives results with their nonces as text, or messages.
CALLS = """
    const plain = (value) => Array.isArray(value) ? value.map(plain)
        : value.digest ? [value.row ?? 0, String(value.nonce), value.digest] : value;
    return Promise.all(calls.map(([name, ...args]) => {
        if (name === "scan" || name === "solve") args[1] = { api, ...args[1] };
        return globalThis[name](...args).then(plain, (error) => `${error.name}: ${error.message}`);
    }));"""


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.fixture(scope="module")
def exported(exports):
    @cache
    def folder(name):
        what, condition = EXPORTS.get(name, (name, None))
        export(what, exports / name, "web", condition=condition)
        return exports / name

    return folder


@pytest.fixture(scope="module")
def site(exports):
    with serve(exports) as address:
        yield address


@pytest.fixture
def node(exported):
    return lambda name, *calls, before="": in_node(
        program("node", "nodejs"), exported(name), CALLS, before, calls=calls, api="wasm"
    )


@pytest.fixture(params=["node", "node without SIMD", "wasm", "webgpu"])
def anywhere(request, exported, node):
    if request.param.startswith("node"):
        return partial(node, before="WebAssembly.validate = () => false" * (request.param != "node"))
    page = request.getfixturevalue("page")
    return lambda name, *calls: in_page(
        page, CALLS, f"/{exported(name).name}/index.js", calls=calls, api=request.param
    )


def area(rows, nonces):
    return {"row": rows.start, "rows": len(rows), "start": str(nonces.start), "count": len(nonces)}


def listed(attempts):
    return [[row, str(nonce), digest.hex()] for row, nonce, digest in sorted(attempts)]


def check_battery(call, data, attempts, where, order="big", higher_wins=False):
    ranked = sorted(attempts, key=lambda attempt: int.from_bytes(attempt[2], order), reverse=higher_wins)
    counts = [1, min(5, len(ranked)), -(-len(ranked) // 2), len(ranked)]

    def reaching(count, short=0):
        """With `short`, the last of them misses by one bit: it passes the filter and fails the test."""
        value = int.from_bytes(ranked[count - 1][2], order) + (short if higher_wins else -short)
        return [data.hex(), {**where, "target": f"{value:x}"}]

    *scans, fewer, best, one, none = call(
        *(["scan", *reaching(count)] for count in counts),
        ["scan", *reaching(counts[1], short=1)],
        ["solve", *reaching(1)],
        ["solve", *reaching(counts[2])],
        ["solve", *reaching(1, short=1)],
    )
    assert scans == [listed(ranked[:count]) for count in counts]
    assert fewer == listed(ranked[: counts[1] - 1])
    assert [best] == listed(ranked[:1])
    assert one in scans[2]
    assert none.startswith("NoSolution")


def attempts_of(digest, rows, nonces):
    return [(row, nonce, digest(row, nonce)) for row in rows for nonce in nonces]


def test_a_puzzle_with_rows_and_tables(anywhere):
    """The areas carry into the high word, end at the last nonce, and take more rows than one launch."""
    for rows, nonces in [
        (range(3, 5), range(2**32 - 503, 2**32 + 498)),
        (range(149, 150), range(2**64 - 301, 2**64)),
        (range(150), range(2**31 - 5, 2**31 + 6)),
        (range(7, 8), range(1)),
    ]:
        attempts = attempts_of(puzzles.quarry, rows, nonces)
        check_battery(partial(anywhere, "quarry"), DATA, attempts, area(rows, nonces), "little", True)


def test_keccak(anywhere):
    def digest(_, nonce):
        return oracles.keccak256(DATA + nonce.to_bytes(8))

    for nonces in range(2**32 - 1003, 2**32 + 998), range(2**64 - 77, 2**64):
        attempts = attempts_of(digest, range(1), nonces)
        check_battery(partial(anywhere, "sponge"), DATA, attempts, area(range(1), nonces))


def test_a_prefix_counts_in_whole_numbers(anywhere):
    for numbers in range(123_457 * 10**9 - 500, 123_457 * 10**9 + 501), range(10**15 - 99, 10**15):
        attempts = [(0, number, puzzles.challenge(number)) for number in numbers]
        where = {"start": numbers.start, "count": len(numbers)}
        check_battery(partial(anywhere, "challenge"), BEFORE + AFTER, attempts, where)


def test_the_longest_prefix_and_suffix(anywhere):
    before, after, numbers = TABLE[:1001], TABLE[-1047:], range(10**14, 10**14 + 99)
    attempts = [(0, n, hashlib.sha256(b"%s%d%s" % (before, n, after)).digest()) for n in numbers]
    where = {"start": numbers.start, "count": len(numbers)}
    check_battery(partial(anywhere, "long"), before + after, attempts, where)


def test_conditions(anywhere):
    def value(digest):
        return int.from_bytes(digest, "little")

    rows, nonces = range(2), range(4001)
    attempts, where = attempts_of(puzzles.quarry, rows, nonces), area(rows, nonces)
    other = bytes(5) + b"\x0f" + bytes(5) + bytes(5) + b"\x09" + bytes(5)
    for name, target, holds in [
        ("mask", None, lambda digest: not value(digest) & value(NIBBLES)),
        ("mask", other.hex(), lambda digest: digest[5] & 15 == 9),
        ("score", None, lambda digest: 0 in digest),
        ("score", 2, lambda digest: digest.count(0) >= 2),
        # The score's odds are not known here, so these overflow launches.
        ("score", 0, lambda digest: True),
        ("fixed", None, lambda digest: value(digest) >> 83 in (1, 16, 17, 18, 19)),
    ]:
        expected = listed(attempt for attempt in attempts if holds(attempt[2]))
        assert expected
        assert anywhere(name, ["scan", DATA.hex(), {**where, "target": target}]) == [expected]


def test_a_fault_is_the_puzzles_and_the_device_goes_on(anywhere):
    fault, sound = anywhere(
        "reckless", *(["scan", data, {"target": "e"}] for data in ("00000003", "00000002"))
    )
    assert "lookup() an index past its table" in fault
    assert sound == [[0, str(nonce), f"{7 * nonce:08x}"] for nonce in range(3)]


def test_the_built_in_puzzles(node):
    versions = oracles.versions(HEADER, MASK)

    def rolled(row, nonce):
        return oracles.sha256d(oracles.with_nonce(versions[row].to_bytes(4, "little") + HEADER[4:], nonce))

    top, one = range(2**32 - 41, 2**32), range(1)
    for name, data, digest, rows, nonces, order in [
        ("sha256d", HEADER, lambda _, n: oracles.sha256d(oracles.with_nonce(HEADER, n)), one, top, "little"),
        ("sha256d+roll", oracles.with_nonce(HEADER, MASK), rolled, range(65_530, 65_536), top, "little"),
        ("webcash", TEXT, lambda _, n: oracles.webcash(TEXT, n), one, range(10**6 - 41, 10**6), "big"),
    ]:
        check_battery(partial(node, name), data, attempts_of(digest, rows, nonces), area(rows, nonces), order)


def test_solve_and_verify_a_prefix(node):
    data = (BEFORE + AFTER).hex()
    [[_, nonce, digest]] = node("challenge", ["solve", data, {"bits": 16}])
    assert digest == puzzles.challenge(int(nonce)).hex()
    bits = 256 - int(digest, 16).bit_length()
    assert bits >= 16
    assert node(
        "challenge",
        ["verify", f" 0x{data.upper()}\n", int(nonce), {"bits": bits}],
        ["verify", data, nonce, {"bits": bits + 1}],
        *(["verify", data, number, {"bits": 0}] for number in (10**14 - 1, 10**14, 10**15)),
        ["hash", data, nonce],
    ) == [True, False, False, True, False, digest]


def test_a_table_of_the_callers_and_bits_where_higher_wins(node):
    options = {"bits": 9, "table": TABLE[:24].hex()}
    [found] = node("bare", ["scan", DATA.hex(), {**options, "count": 999}])
    attempts = attempts_of(puzzles.quarry, range(3), range(999))
    assert found == listed(each for each in attempts if int.from_bytes(each[2], "little") >> 79 == 511)
    row, nonce, _ = found[-1]
    calls = (["verify", DATA.hex(), nonce, {**options, "row": each}] for each in (row, 3))
    assert node("bare", *calls) == [True, False]


def test_bad_input_is_named(node):
    data, bits = DATA.hex(), {"bits": 1}
    cases = {
        "quarry": [
            (["solve", data[2:], bits], "data must be 13 bytes, not 12"),
            (["solve", data[1:], bits], "odd number"),
            (["solve", "hello", bits], "data is not hex"),
            (["solve", 5, bits], "data must be hex text or bytes, not number"),
            (["solve", data, {}], "give the difficulty"),
            (["verify", data, 0], "give the difficulty"),
            (["solve", data, {"bits": 1, "target": "1"}], "not both"),
            (["solve", data, {"bits": 89}], "bits must be a whole number from 0 to 88"),
            (["solve", data, {"bits": 1.5}], "bits must be a whole number"),
            (["solve", data, {"target": "1" * 23}], "target must be 1 to 22 hex digits"),
            (["solve", data, {**bits, "start": 2**60}], "as a bigint"),
            (["solve", data, {**bits, "start": str(2**64 - 1), "count": 2}], "count must be"),
            (["solve", data, {**bits, "row": 149, "rows": 2}], "rows must be"),
            (["solve", data, {**bits, "table": "00"}], "rows of 8 bytes"),
            (["solve", data, {**bits, "count": 0}], "NoSolution"),
            (["verify", data, 0, bits], "give the solution's { row }"),
            (["verify", data, "ff", {**bits, "row": 0}], "nonce must be a whole number"),
            (["hash", data, str(2**64), {"row": 0}], "no such nonce"),
        ],
        "bare": [(["solve", data, bits], "table must be")],
        "mask": [(["solve", data, bits], "no bits"), (["solve", data, {"target": "00"}], "22 bytes in all")],
        "fixed": [(["solve", data, bits], "fixed by the export")],
    }
    for name, mistakes in cases.items():
        for (call, cause), reply in zip(mistakes, node(name, *(call for call, _ in mistakes)), strict=True):
            assert cause in reply, call


def test_bytes_progress_and_abort(exported):
    body = """
        const stop = new AbortController(), bytes = Buffer.from(`00${data}`, "hex").subarray(1);
        const onProgress = ({ expected }) => stop.abort(`expected ${expected}`);
        const aborted = await solve(bytes, { bits: 60, signal: stop.signal, onProgress }).catch(String);
        const solving = solve(bytes, { bits: 8 });
        bytes.fill(0);
        const solution = await solving;
        return [aborted, Object.keys(solution), typeof solution.nonce, await hash(data, solution.nonce)];"""
    aborted, keys, kind, digest = in_node(
        program("node", "nodejs"), exported("sponge"), body, data=DATA.hex()
    )
    assert (float(aborted.split()[1]), keys, kind, digest[:2]) == (2**60, ["nonce", "digest"], "bigint", "00")


def test_no_attempt_is_lost_or_repeated_when_a_worker_fails(exported, page):
    body = """
        const post = Worker.prototype.postMessage;
        let messages = 0;
        Worker.prototype.postMessage = function (message) {
            post.call(this, ++messages === 12 ? { ...message, resultWords: -1 } : message);
        };
        const found = await scan(data, { bits: 1, rows: 2, count: 5000, api: "wasm" });
        return [messages > 12, found.map(({ row, nonce, digest }) => [row, String(nonce), digest])];"""
    attempts = attempts_of(puzzles.quarry, range(2), range(5000))
    expected = listed(attempt for attempt in attempts if attempt[2][-1] >= 128)
    assert in_page(page, body, f"/{exported('quarry').name}/index.js", data=DATA.hex()) == [True, expected]


def test_the_command(tmp_path, exported):
    done = run("export", f"{puzzles.__file__}:QUARRY_JOB", "--target", "web", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "lib/generated.js").read_text() == (
        exported("quarry") / "lib/generated.js"
    ).read_text()


def test_a_kernel_too_long_for_a_browser_is_refused(tmp_path):
    with pytest.raises(ValueError, match="shorten its prefix"):
        export(Prefix(bytes(1400), hash=lambda message: sha256(message)), tmp_path / "out", "web")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["challenge", "quarry", "mask", "fixed", "reckless"])
def test_the_page_solves_and_verifies(exported, page, site, name):
    from playwright.sync_api import expect

    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{site}/{exported(name).name}/")
    verdict, nonce, data = page.locator("#verdict"), page.get_by_label("Nonce"), page.locator("#data")
    page.get_by_role("button", name="Solve").click()
    expect(page.get_by_role("status")).to_have_text("Found", timeout=60_000)
    expect(verdict).to_have_text("Valid.")
    found, row = int(nonce.input_value()), int(page.locator("#row").input_value())
    oracle = {"challenge": puzzles.challenge, "reckless": lambda number: (5 * number).to_bytes(4)}
    digest = oracle.get(name, partial(puzzles.quarry, row))(found)
    expect(page.locator("#value")).to_contain_text(digest.hex())
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    if name == "reckless":
        expect(page.get_by_role("heading")).to_contain_text("<b>reckless</b>")
    if name == "challenge":
        page.get_by_role("radio", name="Text").check()
        expect(page.locator("#data-note")).to_contain_text("must be 62 bytes, not 124")
        expect(verdict).to_be_empty()
        data.fill((BEFORE + AFTER).decode())
        expect(verdict).to_have_text("Valid.")
        nonce.fill(str(found + 1))
        expect(verdict).to_contain_text("Not valid")
