"""The browser module: one WebAssembly thread in Node beside npm `nanocurrency`, then Chromium."""

import importlib.util
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import Figure
from powsmith import web
from tests.nano.facts import IMPOSSIBLE, ROOT_A, TRIVIAL, WORK_A
from tests.web.browsers import chromium, in_node, in_page, main_thread_tasks, npm_install, serve

# Rates come from the public call, and so include its messages and checks.
_HELPERS = f"""
    const root = "{ROOT_A}";
    const rate = async (milliseconds, options) => {{
        let last;
        const onProgress = (report) => (last = report), signal = AbortSignal.timeout(milliseconds);
        await NanoPow.work_generate(root, {{ ...options, difficulty: "{IMPOSSIBLE}", signal, onProgress }});
        return {{ rate: last.hashes / last.seconds / 1e6, device: last.device }};
    }};
    const each = async (count, call) => {{
        const began = performance.now();
        for (let k = 0; k < count; k++) await call();
        return (performance.now() - began) / count;
    }};
    const trivial = (api) => NanoPow.work_generate(root, {{ api, difficulty: "{TRIVIAL}" }});
"""

# The two take turns, so that both meet the same machine. nanocurrency counts up from nonce 0, so the work
# that it finds tells how many hashes it did: for this root 5.5 million, enough to hide its start-up.
_NODE = f"""
    const first = await each(1, () => trivial("wasm"));
    const peer = peerUrl && (await import(peerUrl)).default, ours = [], theirs = [];
    for (let turn = 0; turn < 4; turn++) {{
        ours.push((await rate(1000, {{ api: "wasm", effort: 1 }})).rate);
        if (!peer) continue;
        const began = performance.now();
        const work = await peer.computeWork("{5:064x}", {{ workThreshold: "fffffe0000000000" }});
        theirs.push((parseInt(work, 16) + 1) / (performance.now() - began) / 1e3);
    }}
    const validate = await each(5000, () => NanoPow.work_validate("{WORK_A}", root));
    return {{ first, ours, theirs, validate, all: await rate(1500, {{ api: "wasm" }}) }};
"""


def _node(node: str, folder: Path) -> Iterator[Figure]:
    npm = shutil.which("npm")
    has_peer = npm and npm_install(npm, folder, "nanocurrency@2.5.0")
    peer = (folder / "node_modules/nanocurrency/dist/nanocurrency.cjs.js").as_uri() if has_peer else None
    found = in_node(node, folder / "module", _HELPERS + _NODE, peerUrl=peer)
    ours = max(found["ours"])
    yield Figure("Node, WebAssembly, one thread", ours, "MH/s", "best of 4")
    if has_peer:
        theirs = max(found["theirs"])
        yield Figure("Node, npm nanocurrency, one thread", theirs, "MH/s", "best of 4, in turns with ours")
        yield Figure("Node, one thread, against nanocurrency", ours / theirs, "x")
    yield Figure("Node, WebAssembly, all cores", found["all"]["rate"], "MH/s", found["all"]["device"])
    yield Figure("Node, first work", found["first"], "ms", TRIVIAL)
    yield Figure("Node, work_validate", found["validate"] * 1000, "us", "mean of 5,000")


def _chromium(executable: str, module: Path) -> Iterator[Figure]:
    with chromium(executable) as browser, serve(module) as address:
        for api, name in ("wasm", "WebAssembly"), ("webgpu", "WebGPU"):
            page = browser.new_page()
            page.goto(f"{address}/blank")
            call = partial(in_page, page, api=api)
            # From the import on: start-up is where a long task is likeliest.
            start = "if (!(await trivial(api)).error) await rate(1000, { api })"
            tasks = main_thread_tasks(browser, page, partial(call, _HELPERS + start))
            if "error" in call(_HELPERS + "return trivial(api)"):
                continue
            wall, cpu = map(max, zip(*tasks, strict=True))
            yield Figure(f"Chromium, {name}, longest main-thread task", wall, "ms", f"by CPU time {cpu:.1f}")
            for effort in (1, None) if api == "wasm" else (None,):
                found = call(_HELPERS + "return rate(1500, { api, effort })", effort=effort)
                label = f"Chromium, {name}" + ", one thread" * bool(effort)
                yield Figure(label, found["rate"], "MH/s", found["device"])
            page.close()


def run(device: str) -> Iterator[Figure]:
    """`device` is not used: the module chooses its own. What this machine lacks is left out."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        web.write(folder / "module")
        if node := shutil.which("node"):
            yield from _node(node, folder)
        if (executable := shutil.which("chromium")) and importlib.util.find_spec("playwright"):
            yield from _chromium(executable, folder / "module")
