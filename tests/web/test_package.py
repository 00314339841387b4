"""Two exports as a wallet uses them: installed by npm, checked by TypeScript, bundled by Vite."""

import subprocess

import pytest

from powsmith.api import export
from tests.nano.facts import EASY, ROOT_B
from tests.support import absent, program
from tests.web import puzzles
from tests.web.browsers import npm_install, serve
from tests.web.checks import assert_solved

WALLET = f"""
import Default, {{ NanoPow, type Progress }} from "powsmith-nano";
import {{ solve, verify, type Solution }} from "powsmith-quarry";

let device = "";
const onProgress = (progress: Progress) => (device = progress.device);
const options = {{ difficulty: 0x{EASY}n, effort: 1, onProgress }};
NanoPow.work_generate("{ROOT_B}", options).then(async (result) => {{
  if ("error" in result) throw new Error(result.error);
  const checked = await Default.work_validate(result.work, result.hash, {{ difficulty: "{EASY}" }});
  const data = new Uint8Array({list(puzzles.DATA)});
  const found: Solution = await solve(data, {{ bits: 8, effort: 1 }});
  const verified = await verify(data, found.nonce, {{ bits: 8, row: found.row }});
  const stone = [found.row, Number(found.nonce), verified];
  Object.assign(window, {{ outcome: [result, "valid" in checked && checked.valid, device, stone] }});
}});

// @ts-expect-error A number cannot hold a threshold.
export const wrong = () => NanoPow.work_generate("", {{ difficulty: 1 }});
"""


@pytest.fixture(scope="module")
def wallet(tmp_path_factory, module):
    directory = tmp_path_factory.mktemp("wallet")
    export(puzzles.QUARRY_JOB, directory / "quarry", "web")
    if not npm_install(program("npm"), directory, "vite@6.4", "typescript@5.9", module, directory / "quarry"):
        absent("npm could not install Vite and TypeScript")
    (directory / "main.ts").write_text(WALLET)
    (directory / "index.html").write_text('<script type="module" src="main.ts"></script>')
    return directory


def tool(wallet, script, *arguments):
    command = [program("node", "nodejs"), f"node_modules/{script}", *arguments]
    done = subprocess.run(command, cwd=wallet, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_types(wallet):
    tool(wallet, "typescript/bin/tsc", "--noEmit", "--strict", "--module", "nodenext", "main.ts")


@pytest.mark.parametrize("worker_file", ["kept", "left behind"])
def test_bundled(wallet, page, tmp_path, worker_file):
    assert tool(wallet, "vite/bin/vite.js", "build", "--emptyOutDir", "--outDir", tmp_path).stderr == ""
    workers = list(tmp_path.rglob("powsmith-worker*"))
    assert workers
    if worker_file == "left behind":
        for worker in workers:
            worker.unlink()
    with serve(tmp_path) as address:
        page.goto(address)
        result, valid, device, (row, nonce, verified) = page.wait_for_function("window.outcome").json_value()
    assert_solved(result, EASY)
    assert verified and puzzles.quarry(row, nonce)[-1] == 255
    assert (valid, device) == ("1", "WebAssembly SIMD on 1 worker")
    assert page.workers[-1].url.startswith("blob:" if worker_file == "left behind" else "http:")
