"""A page that issues a challenge, and has its visitor's browser solve it before it shows a greeting.

    python examples/challenge.py --bits 20

The answer is a number for which SHA-256 of `challenge:number` starts with that many zero bits. The browser
searches with the export of that `Prefix`, and the server checks one hash. The server keeps nothing for a
challenge that it issues: each holds its own end and a signature. It remembers only those that were solved,
until they end, so that each is good once.
"""

import argparse
import hashlib
import hmac
import re
import secrets
import tempfile
import time
from pathlib import Path

from aiohttp import web

from powsmith.api import Prefix, export

PAGE = Path(__file__).with_suffix(".html")
LIFETIME = 300  # Seconds.


class Gate:
    def __init__(self, bits: int, lifetime: int = LIFETIME) -> None:
        self.bits, self._lifetime, self._key = bits, lifetime, secrets.token_bytes(32)
        self._spent: dict[str, int] = {}  # Each with its end, in the order of their answers.

    def _signed(self, text: str) -> str:
        return text + hmac.new(self._key, text.encode(), hashlib.sha256).hexdigest()[:32]

    def issue(self) -> str:
        """64 hex digits, a whole block, which a kernel hashes once for the whole search."""
        return self._signed(f"{int(time.time()) + self._lifetime:016x}{secrets.token_hex(8)}")

    def refusal(self, challenge: str, nonce: str) -> str | None:
        """Why this answer does not pass. If it does, the challenge is spent."""
        if not re.fullmatch(r"[0-9a-f]{64}", challenge) or not re.fullmatch(r"[0-9]{1,20}", nonce):
            return "an answer is a challenge and a decimal nonce"
        if not hmac.compare_digest(challenge, self._signed(challenge[:32])):
            return "that challenge is not from this server"
        end, now = int(challenge[:16], 16), time.time()
        while self._spent and self._spent[oldest := next(iter(self._spent))] < now:
            del self._spent[oldest]
        if end < now or challenge in self._spent:
            return "that challenge has ended or was used"
        if not puzzle(challenge).verify(int(nonce), self.bits):
            return "that nonce does not solve the challenge"
        self._spent[challenge] = end
        return None


def puzzle(challenge: str) -> Prefix:
    return Prefix(f"{challenge}:".encode())


def application(gate: Gate, folder: str) -> web.Application:
    export(puzzle("0" * 64), folder, "web")  # It serves every challenge of this length.

    async def page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(PAGE)

    async def issue(_: web.Request) -> web.Response:
        return web.json_response({"challenge": gate.issue(), "bits": gate.bits})

    async def answer(request: web.Request) -> web.Response:
        if refusal := gate.refusal(request.query.get("challenge", ""), request.query.get("nonce", "")):
            return web.Response(status=403, text=refusal)
        return web.Response(text="Welcome. Your browser did the work.")

    app = web.Application()
    app.add_routes(
        [
            web.get("/", page),
            web.post("/challenge", issue),
            web.post("/answer", answer),
            web.static("/pow", folder),
        ]
    )
    return app


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bits", type=int, default=20, choices=range(41), metavar="0..40")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        web.run_app(application(Gate(arguments.bits), folder), host="127.0.0.1", port=arguments.port)


if __name__ == "__main__":
    main()
