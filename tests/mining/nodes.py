"""Bitcoin and Yacoin nodes on loopback, small enough to be made to fail on purpose."""

import base64
import contextlib
import http.server
import json
import os
import struct
import threading
import time

from tests.mining import oracle


class RpcError(Exception):
    """Its arguments are the code and the message."""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        node = self.server.node
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, body = node.refusal, b""
        if self.headers["Authorization"] == f"Basic {base64.b64encode(node.login.encode()).decode()}":
            try:
                status, reply = (
                    200,
                    {"result": node.call(request["method"], request["params"]), "error": None},
                )
            except RpcError as error:
                status, reply = (
                    500,
                    {"result": None, "error": {"code": error.args[0], "message": error.args[1]}},
                )
            except ConnectionError:
                return
            body = json.dumps(reply | {"id": request["id"]}).encode()
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Node:
    """`faults[method]` lists exceptions to raise first; `lost_answers[method]`, to raise after acting."""

    login = "user:secret-word"
    refusal = 401
    tls = None

    def __init__(self, bits):
        self.bits = bits
        self.chain = [
            "0f9188f13cb7b2c71f2a335e3a4fc328bf5beb436012afca590b1a11466e2206"
        ]  # Regtest's genesis.
        self.calls, self.blocks, self.faults, self.lost_answers = [], [], {}, {}
        self.changed = threading.Condition()
        self.closed = False

    def __enter__(self):
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.node = self
        self.bare_url = f"http://127.0.0.1:{self._server.server_address[1]}"
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
            self.bare_url = self.bare_url.replace("http://127.0.0.1", "https://localhost")
        self.url = self.bare_url.replace("//", f"//{self.login}@")
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        with self.changed:
            self.closed = True
            self.changed.notify_all()
        self._server.shutdown()
        self._server.server_close()

    @property
    def target(self):
        return (self.bits & 0xFFFFFF) << 8 * ((self.bits >> 24) - 3)

    def call(self, method, params):
        with self.changed:
            self.calls.append((method, params))
            if self.faults.get(method):
                raise self.faults[method].pop(0)
            if not hasattr(self, f"rpc_{method}"):
                raise RpcError(-32601, "Method not found")
            result = getattr(self, f"rpc_{method}")(*params)
            if self.lost_answers.get(method):
                raise self.lost_answers[method].pop(0)
            return result

    def params_of(self, method):
        return [params for called, params in list(self.calls) if called == method]

    def extend(self, block_id=None):
        """Add a block, by default another miner's."""
        with self.changed:
            self.chain.append(block_id or os.urandom(32).hex())
            self.changed.notify_all()
            return self.chain[-1]

    def rpc_getbestblockhash(self):
        return self.chain[-1]

    def rpc_getblockhash(self, height):
        return self.chain[height]

    def depth(self, block_id):
        if block_id not in self.chain:
            raise RpcError(-5, "Block not found")
        return {"confirmations": len(self.chain) - self.chain.index(block_id)}


class BitcoinNode(Node):
    """It checks a block's work, parent and merkle root. `extra` overrides fields of the template."""

    rpc_getblockheader = Node.depth

    def __init__(self, bits=0x207FFFFF, network="regtest", **extra):
        super().__init__(bits)
        self.network, self.extra = network, extra
        self.transactions = []
        self.verdict, self.proof = None, oracle.sha256d

    def rpc_getblockchaininfo(self):
        return {"chain": self.network}

    def rpc_getblocktemplate(self, request):
        self.changed.wait_for(lambda: self.closed or request.get("longpollid") != self.chain[-1])
        witnesses = [bytes(32)] + [bytes.fromhex(t["hash"])[::-1] for t in self.transactions]
        commitment = oracle.sha256d(oracle.merkle_root(witnesses) + bytes(32))
        return {
            "version": 0x20000000,
            "previousblockhash": self.chain[-1],
            "longpollid": self.chain[-1],
            "bits": f"{self.bits:08x}",
            "curtime": int(time.time()) + len(self.chain),
            "height": len(self.chain),
            "coinbasevalue": 50 * 10**8 + sum(t["fee"] for t in self.transactions),
            "transactions": self.transactions,
            "default_witness_commitment": f"6a24aa21a9ed{commitment.hex()}",
        } | self.extra

    def rpc_submitblock(self, text, options=None):
        block = bytes.fromhex(text)
        block_id = oracle.sha256d(block[:80])[::-1].hex()
        if block_id in self.chain:
            return "duplicate"
        if block[4:36][::-1].hex() != self.chain[-1]:
            return "inconclusive"
        if reason := self.verdict or self.check(block):
            return reason
        self.blocks.append(block)
        self.extend(block_id)
        return None

    def check(self, block):
        ids = [oracle.read_coinbase(block)[1]] + [bytes.fromhex(t["txid"])[::-1] for t in self.transactions]
        if oracle.number(self.proof(block[:80])) > self.target:
            return "high-hash"
        if not block.endswith(bytes.fromhex("".join(t["data"] for t in self.transactions))):
            return "bad-blk-length"
        return None if oracle.merkle_root(ids) == block[36:68] else "bad-txnmrklroot"


class Btcd(BitcoinNode):
    """It lists no rules, and gives the commitment as a bare hash, if the block needs one."""

    status = "active"

    def rpc_getblockchaininfo(self):
        forks = {name: {"status": self.status} for name in ("csv", "segwit", "taproot")}
        return {"chain": self.network, "bip9_softforks": forks}

    def rpc_getblocktemplate(self, request):
        template = super().rpc_getblocktemplate(request)
        commitment = template.pop("default_witness_commitment")[12:]
        template["coinbaseaux"] = {"flags": b"\x0b/P2SH/btcd/".hex()}
        return template | ({"default_witness_commitment": commitment} if self.transactions else {})


def filler_transactions(count, size):
    """Stand-ins that only `BitcoinNode` itself would take."""
    data = [os.urandom(size) for _ in range(count)]
    ids = [oracle.sha256d(item)[::-1].hex() for item in data]
    return [{"data": d.hex(), "txid": i, "hash": i, "fee": 1} for d, i in zip(data, ids, strict=True)]


class YacoinNode(Node):
    """`hash(header, nfactor)` is the proof of work."""

    rpc_getblock = Node.depth
    PADDING = b"\x80" + bytes(41) + b"\x02\xa0"

    def __init__(self, hash, nfactor=4, bits=0x2007FFFF):
        super().__init__(bits)
        self.hash, self.nfactor, self.saved = hash, nfactor, set()

    def rpc_getmininginfo(self):
        return {"blocks": len(self.chain) - 1, "Nfactor": self.nfactor}

    def rpc_getwork(self, data=None):
        parent = bytes.fromhex(self.chain[-1])[::-1]
        if data is None:
            stem = struct.pack("<I32s32sQI", 7, parent, os.urandom(32), int(time.time()), self.bits)
            self.saved.add(stem)
            data = oracle.flip_words(stem + bytes(4) + self.PADDING).hex()
            return {"data": data, "target": self.target.to_bytes(32, "little").hex(), "midstate": "00" * 32}
        padded = oracle.flip_words(bytes.fromhex(data))
        header, digest = padded[:84], self.hash(padded[:84], self.nfactor)
        known = header[:80] in self.saved and header[4:36] == parent and padded[84:] == self.PADDING
        if not known or oracle.number(digest) > self.target:
            return False
        self.blocks.append(header)
        self.extend(digest[::-1].hex())
        return True
