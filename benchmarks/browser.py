"""The web exports in Node and in Chromium: Nano, Keccak and SHA-256 on one WebAssembly thread beside their
peers from npm, and the Nano module beside that of release 0.1.0."""

import gzip
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import Figure
from powsmith.api import Prefix, export
from powsmith.export.web import nano
from powsmith.puzzles import tempo
from tests.nano.facts import IMPOSSIBLE, ROOT_A, TRIVIAL, WORK_A
from tests.support import ROOT
from tests.web.browsers import chromium, in_node, in_page, main_thread_tasks, npm_install, serve

_RELEASED = "de9db2f"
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
    const calling = async (folder, count, call) => {{
        const {{ NanoPow }} = await load(`${{folder}}/index.js`);
        return async () => 1 / (await each(count, () => call(NanoPow)));
    }};
    const validating = (folder) => calling(folder, 1000, (nano) => nano.work_validate("{WORK_A}", root));
    const easy = (folder) =>
        calling(folder, 50, (nano) => nano.work_generate(root, {{ ...one, difficulty: "{TRIVIAL}" }}));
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
        "Nano, 0.1.0": () => generating("released"),
        "Nano, work_validate": () => validating("nano"),
        "Nano, work_validate, 0.1.0": () => validating("released"),
        "Nano, trivial work": () => easy("nano"),
        "Nano, trivial work, 0.1.0": () => easy("released"),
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


def _released(folder: Path) -> bool:
    """Whether the released Nano module could be written, which takes this repository's history."""
    if not shutil.which("git"):
        return False
    archive = folder / "released.zip"
    command = ["git", "archive", "--output", archive, _RELEASED, "src"]
    if subprocess.run(command, cwd=ROOT, capture_output=True).returncode:
        return False
    shutil.unpack_archive(archive, folder)
    command = [sys.executable, "-m", "powsmith", "nano", "web", folder / "released"]
    environment = os.environ | {"PYTHONPATH": str(folder / "src"), "POWSMITH_CACHE": str(folder / "cache")}
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return True


def _sizes(folder: Path, released: bool) -> Iterator[Figure]:
    def size(name: str, pack: Callable[[bytes], bytes]) -> int:
        scripts = [folder / name / "index.js", *sorted((folder / name).glob("lib/*.js"))]
        return len(pack(b"".join(path.read_bytes() for path in scripts)))

    for label, pack in ("size", bytes), ("size after gzip", gzip.compress):
        for name in "nano", "keccak", "sha256":
            yield Figure(f"The {name} module, {label}", size(name, pack) / 1000, "kB")
        if released:
            ratio = size("nano", pack) / size("released", pack)
            yield Figure(f"The nano module, {label}, against 0.1.0", ratio, "x", "target: at most 1.1")


def _races(where: str, call: Callable[..., list[float]], peers: bool, released: bool) -> Iterator[Figure]:
    """Ours and its rivals take turns, so that all meet the same machine."""
    rivals = {
        "Nano": {"0.1.0": released, "nanocurrency": peers and where == "Node"},
        "Nano, work_validate": {"0.1.0": released},
        "Nano, trivial work": {"0.1.0": released},
        "Keccak": {"ox": peers},
        "SHA-256": {"Cap": peers, "WebCrypto": True, "WebCrypto by 256": True},
    }
    for name, others in rivals.items():
        present = [f"{name}, {other}" for other, is_here in others.items() if is_here]
        ours, *theirs = call(_HELPERS + _RUNNERS, names=[name, *present])
        unit = "calls/ms" if "," in name else "MH/s"
        yield Figure(f"{where}, one thread, {name}", ours, unit, f"best of {_TURNS}")
        for rival, rate in zip(present, theirs, strict=True):
            yield Figure(f"{where}, one thread, {rival}", rate, unit, f"ours is {ours / rate:.3g}x")


def _node(call: Callable[..., dict]) -> Iterator[Figure]:
    body = """const first = await each(1, () => trivial("wasm"));
        return { first, all: await rate(1500, work(NanoPow, { api: "wasm" })) };"""
    found = call(_HELPERS + body)
    yield Figure("Node, Nano, all cores", found["all"]["rate"], "MH/s", found["all"]["device"])
    yield Figure("Node, Nano, first work", found["first"], "ms", TRIVIAL)


def _chromium(executable: str, folder: Path, peers: bool, released: bool) -> Iterator[Figure]:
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
        yield from _races("Chromium", call, peers, released)


def run(device: str) -> Iterator[Figure]:
    """`device` is not used: a module chooses its own. What this machine lacks is left out."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        nano.write(folder / "nano")
        export(tempo.PUZZLE, folder / "keccak", "web")
        export(Prefix(_SALT.encode()), folder / "sha256", "web")
        npm, released = shutil.which("npm"), _released(folder)
        peers = bool(npm and npm_install(npm, folder, *_PEERS))
        yield from _sizes(folder, released)
        if node := shutil.which("node"):
            call = partial(in_node, node, folder / "nano", base=folder.as_uri())
            yield from _races("Node", call, peers, released)
            yield from _node(call)
        if (executable := shutil.which("chromium")) and importlib.util.find_spec("playwright"):
            yield from _chromium(executable, folder, peers, released)
