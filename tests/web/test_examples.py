"""The programs of docs/browser.md, run in Node."""

import hashlib
import subprocess

from powsmith.api import export
from tests import manual
from tests.support import program
from tests.web import puzzles


def printed(folder, words, before, after):
    block = manual.block("docs/browser.md", "js", words)
    (folder / "main.mjs").write_text(f"{before}\n{block}\nconsole.log({after});")
    done = subprocess.run([program("node", "nodejs"), folder / "main.mjs"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()[-1].split()


def test_any_puzzle(tmp_path):
    export(puzzles.CHALLENGE, tmp_path / "mine", "web", name="mine")
    data = (puzzles.BEFORE + puzzles.AFTER).hex()
    nonce, digest = printed(tmp_path, "solve", f'const data = "{data}";', "String(nonce), digest")
    assert digest == puzzles.challenge(int(nonce)).hex() and digest.startswith("00000")


def test_nano(tmp_path, module):
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/powsmith-nano").symlink_to(module)
    root = bytes(range(32))
    work, valid = printed(tmp_path, "NanoPow", f'const hash = "{root.hex()}";', "result.work, valid_receive")
    value = hashlib.blake2b(bytes.fromhex(work)[::-1] + root, digest_size=8).digest()[::-1]
    assert valid == "1" and value.hex() >= "fffffe"
