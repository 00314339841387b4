"""The programs of docs/browser.md, run in Node."""

import hashlib
import shlex
import subprocess

from tests import manual
from tests.support import ROOT, program
from tests.web import puzzles


def install(folder, words):
    """Run the page's commands that write a module and add it to a project."""
    program("npm")
    write, _, add = manual.block("docs/browser.md", "console", words).replace("$ ", "").splitlines()
    (folder / "package.json").write_text("{}")
    manual.shell(f"PYTHONPATH={shlex.quote(str(ROOT))} {write}", folder)
    manual.shell(f"npm_config_offline=true npm_config_audit=false {add}", folder)


def printed(folder, words, before, after):
    block = manual.block("docs/browser.md", "js", words)
    (folder / "main.mjs").write_text(f"{before}\n{block}\nconsole.log({after});")
    done = subprocess.run([program("node", "nodejs"), folder / "main.mjs"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()[-1].split()


def test_any_puzzle(tmp_path):
    (tmp_path / "mine.py").write_text("from tests.web.puzzles import CHALLENGE as PUZZLE")
    install(tmp_path, "mine.py")
    data = (puzzles.BEFORE + puzzles.AFTER).hex()
    nonce, digest = printed(tmp_path, "solve", f'const data = "{data}";', "String(nonce), digest")
    assert digest == puzzles.challenge(int(nonce)).hex() and digest.startswith("00000")


def test_nano(tmp_path):
    install(tmp_path, "nano web")
    root = bytes(range(32))
    work, valid = printed(tmp_path, "NanoPow", f'const hash = "{root.hex()}";', "result.work, valid_receive")
    value = hashlib.blake2b(bytes.fromhex(work)[::-1] + root, digest_size=8).digest()[::-1]
    assert valid == "1" and value.hex() >= "fffffe"
