"""Foundry, solc and real contracts from npm, and a chain of our own on loopback."""

import json
import os
import platform
import re
import subprocess
import sys
import tarfile
import urllib.request
from contextlib import contextmanager

from tests.support import absent, free_port, program, wait_until

_SYSTEM = f"{sys.platform}-{'arm64' if platform.machine() in ('arm64', 'aarch64') else 'amd64'}"
PACKAGES = {
    **{tool: f"@foundry-rs/{tool}-{_SYSTEM}@1.7.1" for tool in ("anvil", "cast", "forge")},
    "solc": "solc@0.8.30",
    "uniswap": "@uniswap/v4-core@1.0.2",  # It holds forge-std too.
    "safe": "@safe-global/safe-contracts@1.4.1",
    "solady": "solady@0.1.26",
    "ignition": "@nomicfoundation/ignition-core@3.1.9",  # It holds the transaction that deploys CreateX.
}
# Forge wants solc as a program, and npm has it as a library.
_SOLC = """#!/usr/bin/env node
const solc = require("./soljson.js");
if (process.argv.includes("--version")) {
  console.log("Version: " + solc.cwrap("solidity_version", "string", [])());
} else {
  const compile = solc.cwrap("solidity_compile", "string", ["string", "number", "number"]);
  console.log(compile(require("fs").readFileSync(0, "utf8"), 0, 0));
}
"""


class Tools:
    """Each package is unpacked alone, since we run none of their dependencies."""

    def __init__(self, folder):
        self.folder = folder
        command = [
            program("npm"),
            "pack",
            "--json",
            "--prefer-offline",
            "--fetch-retries=0",
            *PACKAGES.values(),
        ]
        packed = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if packed.returncode:
            absent("npm could not fetch Foundry and the contracts")
        for name, entry in zip(PACKAGES, json.loads(packed.stdout), strict=True):
            with tarfile.open(folder / entry["filename"]) as archive:
                archive.extractall(folder / name, filter="data")
        self.solc = self.path("solc") / "solc.cjs"
        self.solc.write_text(_SOLC)
        programs = [self.path(tool) / "bin" / tool for tool in ("anvil", "cast", "forge")]
        for path in self.solc, *programs:
            path.chmod(0o755)
        folders = [os.path.dirname(sys.executable), *(str(path.parent) for path in programs)]  # noqa: PTH120
        # Offline, Foundry looks up no compiler, signature or source.
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("ETH_", "FOUNDRY_"))
        } | {
            "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
            "HOME": str(folder),
            "FOUNDRY_OFFLINE": "true",
        }

    def path(self, package):
        return self.folder / package / "package"

    def run(self, *command, cwd=None, **variables):
        environment = self.environment | variables
        done = subprocess.run(
            list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def createx_transaction(self):
        source = self.path("ignition") / "dist/src/internal/execution/strategy/createx-artifact.js"
        return re.search(r'presignedTx\s*=\s*"(0x\w+)"', source.read_text())[1]


class Chain:
    def __init__(self, tools, url):
        self.tools, self.url = tools, url

    def ask(self, method, *params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        request = urllib.request.Request(self.url, body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            answer = json.load(reply)
        assert "result" in answer, answer
        return answer["result"]

    def receipt(self, transaction):
        receipt = wait_until(lambda: self.ask("eth_getTransactionReceipt", transaction))
        assert receipt["status"] == "0x1"
        return receipt

    def send(self, sender, to, data):
        return self.receipt(self.ask("eth_sendTransaction", {"from": sender, "to": to, "data": data}))

    def has_code(self, address):
        return self.ask("eth_getCode", address, "latest") != "0x"


@contextmanager
def anvil(tools):
    port = free_port()
    command = ["anvil", "--host", "127.0.0.1", "--port", str(port), "--quiet"]
    with subprocess.Popen(command, env=tools.environment) as process:
        chain = Chain(tools, f"http://127.0.0.1:{port}")

        def answers():
            assert process.poll() is None, "anvil did not start"
            try:
                return chain.ask("eth_chainId")
            except OSError:
                return None

        try:
            wait_until(answers)
            yield chain
        finally:
            process.kill()
