"""The module's calls, in Node."""

import random
from functools import partial

import nanopy
import pytest

from powsmith.nano.difficulty import NETWORKS
from tests.nano.facts import (
    EASY,
    IMPOSSIBLE,
    ROOT_A,
    ROOT_B,
    VALUE_A,
    WORK_A,
    WORK_B,
    numbered_roots,
    work_value,
)
from tests.nano.pasted import FORMS, MISTAKES
from tests.web.checks import aborts, assert_solved, generates


def test_validation_agrees_with_hashlib(node):
    rng = random.Random(1)
    works = [0, 2**31, 2**32 - 1, 2**32, 2**64 - 1, *(rng.getrandbits(64) for _ in range(300))]
    pairs = [(f"{work:016x}", rng.randbytes(32).hex()) for work in works]
    replies = node("return Promise.all(pairs.map((pair) => NanoPow.work_validate(...pair)))", pairs=pairs)
    assert [int(reply["difficulty"], 16) for reply in replies] == [work_value(r, w) for w, r in pairs]


def test_validation_replies(node):
    calls = [[WORK_A, ROOT_A], [WORK_B, ROOT_B]]
    calls += [
        [WORK_A, ROOT_A, {"difficulty": d}] for d in (f"{VALUE_A:x}", f"{VALUE_A + 1:x}", "Receive", "send")
    ]
    a, b, *given = node(
        "return Promise.all(calls.map((call) => NanoPow.work_validate(...call)))", calls=calls
    )
    assert a == {
        "hash": ROOT_A.lower(),
        "work": WORK_A,
        "difficulty": f"{VALUE_A:x}",
        "valid": "0",
        "valid_all": "0",
        "valid_receive": "1",
    }
    assert (b["valid"], b["valid_all"], b["valid_receive"]) == ("1", "1", "1")
    assert given == [a | {"valid": verdict} for verdict in "1010"]


def test_the_thresholds_are_the_librarys(node, module):
    body = """const { NETWORKS } = await import(url);
        return [...NETWORKS].map(([name, levels]) => [name, Object.values(levels).map(String)])"""
    networks = node(body, url=(module / "lib" / "levels.js").as_uri())
    assert {name: tuple(map(int, levels)) for name, levels in networks} == NETWORKS


def test_banano_has_its_own_thresholds(node):
    reply = node("return NanoPow.work_validate(work, root, { network: 'banano' })", work=WORK_A, root=ROOT_A)
    assert (reply["valid"], reply["valid_all"]) == ("1", "1")


def read_roots(node, texts):
    return node("return Promise.all(texts.map((text) => NanoPow.work_validate('0', text)))", texts=texts)


def test_roots_as_people_paste_them(node):
    replies = read_roots(node, [text for text, _ in FORMS.values()])
    assert {name: reply.get("hash", reply) for name, reply in zip(FORMS, replies, strict=True)} == {
        name: root.lower() for name, (_, root) in FORMS.items()
    }


def test_a_mistake_in_a_root_is_named(node):
    for (_, cause), reply in zip(MISTAKES, read_roots(node, [text for text, _ in MISTAKES]), strict=True):
        assert cause in reply["error"]


def test_addresses_agree_with_nanopy(node):
    rng = random.Random(2)
    keys = ["00" * 32, "ff" * 32, *(rng.randbytes(32).hex() for _ in range(50))]
    addresses = [nanopy.Network(prefix="ban_").from_pk(key) for key in keys]
    assert [reply["hash"] for reply in read_roots(node, addresses)] == keys


def test_every_spelling_gives_the_same_reply(node):
    plain, *others = node(
        """return Promise.all([
            ["00000000008a2686", root], ["8A2686", root.toLowerCase()],
            [" 0x8a2686\\r\\n", `\\ufeff0X${root}\\n`],
            [0x8a2686n, BigInt("0x" + root), null], ["8a2686", root, { difficulty: undefined, debug: false }],
        ].map((call) => NanoPow.work_validate(...call)))""",
        root=ROOT_B,
    )
    assert plain["difficulty"] == "9e718b37ba6a6b3f"
    assert others == [plain] * 4


def test_bad_input_resolves_to_an_error_that_names_the_cause(node):
    cases = {
        "generate()": "hash must be hex text or a bigint, not undefined",
        "generate('')": "hash must be 64 hex digits, not 0",
        "generate(root.slice(1))": "hash must be 64 hex digits, not 63",
        "generate(root + '0')": "hash must be 64 hex digits, not 65",
        "generate('g' + root.slice(1))": 'hash is not hex: it contains "g"',
        "generate(2n ** 256n)": "hash must be from 0 to 2^256 - 1",
        "generate(0n)": "public key",
        "generate(root, 'send')": "options must be an object",
        "generate(root, { difficulty: 0xfffffff800000000 })": "a bigint, not number",
        "generate(root, { difficulty: '' })": "difficulty must be 1 to 16 hex digits, not 0",
        "generate(root, { difficulty: -1n })": "difficulty must be from 0",
        "generate(root, { api: 'cuda' })": "api must be one of",
        "generate(root, { api: 'webgpu' })": "WebGPU is not available",
        "generate(root, { effort: 0 })": "effort must be",
        "generate(root, { effort: 33 })": "effort must be",
        "generate(root, { signal: new AbortController() })": "signal must be",
        "generate(root, { signal: AbortSignal.abort() })": "Cancelled",
        "generate(root, { onProgress: 1 })": "onProgress must be",
        "generate(root, { onProgress() { throw new Error('mine') } })": "mine",
        "validate('1'.repeat(17), root)": "work must be 1 to 16 hex digits, not 17",
        "validate(root, '1')": "work must be",
        "validate('1', root, { difficulty: 'high' })": "difficulty is not hex",
        "validate('1', root, { network: 'dogecoin' })": "network must be one of",
    }
    calls = ", ".join(f"NanoPow.work_{call}" for call in cases)
    for (call, cause), reply in zip(
        cases.items(), node(f"return Promise.all([{calls}])", root=ROOT_B), strict=True
    ):
        assert list(reply) == ["error"] and cause in reply["error"], call


@pytest.mark.parametrize("api", [None, "wasm", "cpu", "webgl"])
def test_generates(node, api):
    report = generates(node, api=api, effort=1)
    assert (report["api"], report["device"]) == ("wasm", "WebAssembly SIMD on 1 worker")
    assert report["expected"] == 2**18


def test_the_default_difficulty_is_a_send(node):
    report = node(
        """return new Promise((resolve) => {
            const stop = new AbortController();
            const onProgress = (report) => (resolve(report), stop.abort());
            NanoPow.work_generate(root, { signal: stop.signal, onProgress });
        })""",
        root=ROOT_B,
    )
    assert report["expected"] == 2**29


def test_many_searches_at_once_each_get_their_own_work(node):
    roots = numbered_roots(200)
    levels = ["0", "8000000000000000", "ff00000000000000", "fff0000000000000"] * 50
    body = (
        "return Promise.all(roots.map((root, k) => NanoPow.work_generate(root, { difficulty: levels[k] })))"
    )
    for root, level, result in zip(roots, levels, node(body, roots=roots, levels=levels), strict=True):
        assert_solved(result, level, root)


def test_a_near_miss_in_the_low_bits_is_neither_returned_nor_a_fault(node):
    """A near miss is one hash in 2^32, so searches are steered to start just before one.

    The second has one worker, as another could be quicker to find other work.
    """
    before = f"crypto.getRandomValues = () => [2n * (0x{WORK_A}n - 100n)]"
    body = """
        const stop = new AbortController();
        const onProgress = ({ hashes }) => hashes > 1e5 && stop.abort();
        const difficulty = BigInt(value) + 1n;
        const missed = await NanoPow.work_generate(root, { difficulty, signal: stop.signal, onProgress });
        return [missed, await NanoPow.work_generate(root, { difficulty: BigInt(value), effort: 1 })];"""
    missed, exact = node(body, before=before, root=ROOT_A, value=str(VALUE_A))
    assert missed == {"error": "Cancelled"}
    assert exact["work"] == WORK_A


def test_an_impossible_search_does_not_starve_another_and_times_out(node):
    easy, endless, late = node(
        """const stop = new AbortController();
        const endless = NanoPow.work_generate(root, { difficulty: impossible, signal: stop.signal });
        const late = NanoPow.work_generate(root, { difficulty: impossible, signal: AbortSignal.timeout(50) });
        const results = [await NanoPow.work_generate(root, { difficulty: easy }), endless, await late];
        stop.abort();
        return Promise.all(results);""",
        root=ROOT_B,
        easy=EASY,
        impossible=IMPOSSIBLE,
    )
    assert_solved(easy, EASY)
    assert (endless, late) == ({"error": "Cancelled"}, {"error": "Timed out"})


def test_abort_and_the_reason_for_the_cpu(node):
    assert aborts(node, effort=1)["fallback"] == "WebGPU is not available"


def test_without_simd(node):
    report = generates(partial(node, before="WebAssembly.validate = () => false"), effort=1)
    assert report["device"] == "WebAssembly on 1 worker"


def test_without_workers_timers_still_run(node):
    alone = partial(node, before="delete process.getBuiltinModule")
    assert generates(alone)["device"] == "WebAssembly SIMD on the calling thread"
    body = "return NanoPow.work_generate(root, { difficulty, signal: AbortSignal.timeout(200) })"
    assert alone(body, root=ROOT_B, difficulty=IMPOSSIBLE) == {"error": "Timed out"}
