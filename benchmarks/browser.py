"""The web exports in Node and in Chromium: Nano, Keccak and SHA-256 on one WebAssembly thread beside their
peers from npm, and the wait at each difficulty."""

import gzip
import importlib.util
import math
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import Figure
from benchmarks._timing import mean, needed
from powsmith.api import Prefix, export
from powsmith.export.web import nano
from powsmith.puzzles import tempo
from tests.nano.facts import IMPOSSIBLE, ROOT_A, TRIVIAL, WORK_A
from tests.web.browsers import chromium, in_node, in_page, main_thread_tasks, npm_install, serve

_PEERS = ["nanocurrency@2.5.0", "ox@1.8.3", "@cap.js/wasm@0.0.6"]
_SALT = "5f1c9a7e3b2d4c6081f0e9d8c7b6a594"  # With the nonce, one block.
_TURNS = 12

# Our rates come from the public calls, and so include their messages and checks.
_HELPERS = f"""
    const root = "{ROOT_A}", salt = "{_SALT}", utf8 = (text) => new TextEncoder().encode(text);
    const load = (path) => import(`${{base}}/${{path}}`);
    const rate = async (milliseconds, search) => {{
        let last;
        const onProgress = (report) => (last = report);
        await search({{ signal: AbortSignal.timeout(milliseconds), onProgress }});
        return {{ rate: last.hashes / last.seconds / 1e6, device: last.device }};
    }};
    const work = (module, options) => (watch) =>
        module.work_generate(root, {{ ...options, ...watch, difficulty: "{IMPOSSIBLE}" }});
    const each = async (count, call) => {{
        const began = performance.now();
        for (let k = 0; k < count; k++) await call(k);
        return (performance.now() - began) / count;
    }};
    const trivial = (api) => NanoPow.work_generate(root, {{ api, difficulty: "{TRIVIAL}" }});
"""

# Each gives a function that runs one turn, and resolves to MH/s or to calls in a millisecond.
_RUNNERS = f"""
    const one = {{ api: "wasm", effort: 1 }};
    const timed = (hashes) => async () => {{
        const began = performance.now();
        return Number(await hashes()) / (performance.now() - began) / 1e3;
    }};
    const generating = async (folder) => {{
        const {{ NanoPow }} = await load(`${{folder}}/index.js`);
        return async () => (await rate(300, work(NanoPow, one))).rate;
    }};
    const validating = async (folder) => {{
        const {{ NanoPow }} = await load(`${{folder}}/index.js`);
        return async () => 1 / (await each(1000, () => NanoPow.work_validate("{WORK_A}", root)));
    }};
    const solving = async (folder, data) => {{
        const {{ solve }} = await load(`${{folder}}/index.js`);
        const search = (watch) => solve(data, {{ ...one, ...watch, bits: 64 }}).catch(() => {{}});
        return async () => (await rate(300, search)).rate;
    }};
    const subtle = (batch) => timed(async () => {{
        const hash = (nonce) => crypto.subtle.digest("SHA-256", utf8(salt + nonce));
        const some = (k) => Promise.all(Array.from({{ length: batch }}, (_, n) => hash(k * batch + n)));
        await each(16384 / batch, some);
        return 16384;
    }});
    const runners = {{
        "Nano": () => generating("nano"),
        "Nano, work_validate": () => validating("nano"),
        // It counts up from 0, so its work is its number of hashes: 5.5 million, which hides its start-up.
        async "Nano, nanocurrency"() {{
            const peer = (await load("node_modules/nanocurrency/dist/nanocurrency.cjs.js")).default;
            const options = {{ workThreshold: "fffffe0000000000" }};
            return timed(async () => parseInt(await peer.computeWork("{5:064x}", options), 16));
        }},
        "Keccak": () => solving("keccak", new Uint8Array(52)),
        // Its bare loop over the same 52 bytes, without its workers. It gives 0 after trying all.
        async "Keccak, ox"() {{
            const {{ wasmBase64 }} = await load("node_modules/ox/dist/tempo/internal/mine.wasm.js");
            const code = Uint8Array.from(atob(wasmBase64), (letter) => letter.charCodeAt(0));
            const {{ mine }} = (await WebAssembly.instantiate(code)).instance.exports;
            return timed(() => (mine(1e6) ? NaN : 1e6));
        }},
        "SHA-256": () => solving("sha256", utf8(salt)),
        // Rust's sha2 in a loop within WebAssembly, from nonce 0 on.
        async "SHA-256, Cap"() {{
            const folder = "node_modules/@cap.js/wasm";
            const peer = await load(`${{folder}}/${{globalThis.window ? "browser" : "node"}}/cap_wasm.js`);
            if (globalThis.window) await peer.default();
            return timed(() => peer.solve_pow(salt, "00000") + peer.solve_pow(salt, "fffff"));
        }},
        "SHA-256, WebCrypto": () => subtle(1),
        "SHA-256, WebCrypto by 256": () => subtle(256),
    }};
    const turns = await Promise.all(names.map((name) => runners[name]())), best = names.map(() => 0);
    for (let turn = 0; turn < {_TURNS}; turn++) {{
        for (const [k, run] of turns.entries()) best[k] = Math.max(best[k], await run());
    }}
    return best;
"""


# Gives each search's seconds. `name` is the module's folder.
_SEARCHES = """
    const module = await load(`${name}/index.js`), one = { api: "wasm", effort: 1 }, times = [];
    const difficulty = (2n ** 64n - 2n ** BigInt(64 - bits)).toString(16);
    for (const end = performance.now() + 700; performance.now() < end || times.length < 2; ) {
        const data = Array.from({ length: 64 }, () => Math.floor(16 * Math.random()).toString(16)).join("");
        const search = module.NanoPow
            ? () => module.NanoPow.work_generate(data, { ...one, difficulty })
            : () => module.solve(data, { ...one, bits });
        times.push((await each(1, search)) / 1000);
    }
    return times;
"""


def _sizes(folder: Path) -> Iterator[Figure]:
    for name in "nano", "keccak", "sha256":
        scripts = [folder / name / "index.js", *sorted((folder / name).glob("lib/*.js"))]
        text = b"".join(path.read_bytes() for path in scripts)
        packed = len(gzip.compress(text))
        yield Figure(f"The {name} module", len(text) / 1000, "kB", f"{packed / 1000:.3g} after gzip")


def _difficulties(label: str, call: Callable[..., list[float]], name: str, plain: float) -> Iterator[Figure]:
    """The easiest gives the fixed cost of a call. The first call also starts the worker."""
    fixed = None
    for bits in (4, 10, 12, 14, 16, 18, 20):
        times = call(_HELPERS + _SEARCHES, name=name, bits=bits)[0 if fixed else 1 :]
        taken = statistics.mean(times)
        fixed = fixed or taken
        ideal = fixed + needed(2**bits, math.inf, len(times)) / plain
        yield mean(f"{label}, 2^{bits}", times)._replace(slower=taken / ideal)


def _races(where: str, call: Callable[..., list[float]], peers: bool) -> Iterator[Figure]:
    """Ours and its rivals take turns, so that all meet the same machine."""
    rivals = {
        "Nano": {"nanocurrency": peers and where == "Node"},
        "Nano, work_validate": {},
        "Keccak": {"ox": peers},
        "SHA-256": {"Cap": peers, "WebCrypto": True, "WebCrypto by 256": True},
    }
    for name, others in rivals.items():
        present = [f"{name}, {other}" for other, is_here in others.items() if is_here]
        ours, *theirs = call(_HELPERS + _RUNNERS, names=[name, *present])
        label, unit = f"{where}, one thread, {name}", "MH/s" if others else "calls/ms"
        yield Figure(label, ours, unit, f"best of {_TURNS}")
        for rival, rate in zip(present, theirs, strict=True):
            yield Figure(f"{where}, one thread, {rival}", rate, unit, f"ours is {ours / rate:.3g}x")
        if folder := {"Nano": "nano", "SHA-256": "sha256"}.get(name):
            yield from _difficulties(label, call, folder, ours * 1e6)


def _node(call: Callable[..., dict]) -> Iterator[Figure]:
    body = """const first = await each(1, () => trivial("wasm"));
        return { first, all: await rate(1500, work(NanoPow, { api: "wasm" })) };"""
    found = call(_HELPERS + body)
    yield Figure("Node, Nano, all cores", found["all"]["rate"], "MH/s", found["all"]["device"])
    yield Figure("Node, Nano, first work", found["first"], "ms", TRIVIAL)


def _chromium(executable: str, folder: Path, peers: bool) -> Iterator[Figure]:
    with chromium(executable) as browser, serve(folder) as address:
        for api, name in ("webgpu", "WebGPU"), ("wasm", "WebAssembly"):
            page = browser.new_page()
            page.goto(f"{address}/blank")
            call = partial(in_page, page, module="/nano/index.js", base=address, api=api)
            # From the import on: start-up is where a long task is likeliest.
            start = "if (!(await trivial(api)).error) await rate(1000, work(NanoPow, { api }))"
            tasks = main_thread_tasks(browser, page, partial(call, _HELPERS + start))
            if "error" in call(_HELPERS + "return trivial(api)"):
                continue
            wall, cpu = map(max, zip(*tasks, strict=True))
            yield Figure(f"Chromium, {name}, longest main-thread task", wall, "ms", f"by CPU time {cpu:.1f}")
            found = call(_HELPERS + "return rate(1500, work(NanoPow, { api }))")
            yield Figure(f"Chromium, {name}, Nano", found["rate"], "MH/s", found["device"])
        yield from _races("Chromium", call, peers)


def run(device: str) -> Iterator[Figure]:
    """`device` is not used: a module chooses its own. What this machine lacks is left out."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        nano.write(folder / "nano")
        export(tempo.PUZZLE, folder / "keccak", "web")
        export(Prefix(_SALT.encode()), folder / "sha256", "web")
        npm = shutil.which("npm")
        peers = bool(npm and npm_install(npm, folder, *_PEERS))
        yield from _sizes(folder)
        if node := shutil.which("node"):
            call = partial(in_node, node, folder / "nano", base=folder.as_uri())
            yield from _races("Node", call, peers)
            yield from _node(call)
        if (executable := shutil.which("chromium")) and importlib.util.find_spec("playwright"):
            yield from _chromium(executable, folder, peers)
