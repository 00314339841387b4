"""Copy a git commit so that the copy's id starts with the digits that you choose.

    git reset --soft "$(python examples/git_commit.py c0ffee)"

The copy has one more line in its message, `Nonce: NUMBER`. It is only stored and printed: no branch moves
until you move it. An id is the hash of `commit SIZE`, a zero byte and the commit, so the nonce has a fixed
size.
"""

import argparse
import re
import subprocess

from powsmith.api import Prefix, StartsWith

DIGITS = 15


def git(*arguments: str, stdin: bytes = b"") -> bytes:
    done = subprocess.run(["git", *arguments], input=stdin, capture_output=True)
    if done.returncode:
        raise ValueError(done.stderr.decode(errors="replace").strip())
    return done.stdout


def copy(revision: str, digits: str, device: str | None = None) -> str:
    commit = git("cat-file", "commit", "--end-of-options", revision)
    if re.search(rb"^gpgsig", commit.partition(b"\n\n")[0], re.MULTILINE):
        raise ValueError("the commit is signed, and the signature would not hold for a copy")
    body = re.sub(rb"\n\nNonce: \d+\Z", b"", commit.rstrip(b"\n")) + b"\n\nNonce: "
    header = b"commit %d\0" % (len(body) + DIGITS + 1)
    hash = git("rev-parse", "--show-object-format").decode().strip()  # sha1 or sha256

    ids = Prefix(header + body, b"\n", hash=hash, size=DIGITS)
    nonce = ids.solve(StartsWith(digits), device=device).nonce
    return git("hash-object", "-t", "commit", "-w", "--stdin", stdin=body + b"%d\n" % nonce).decode().strip()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Copy a commit so that its id starts with given digits.")
    parser.add_argument("digits", help="hex digits; each one more takes sixteen times as long")
    parser.add_argument("revision", nargs="?", default="HEAD", help="the commit to copy (default: HEAD)")
    parser.add_argument("--device", help="cpu, gpu or ray (default: the best)")
    try:
        print(copy(**vars(parser.parse_args())))
    except ValueError as error:
        parser.error(str(error))
