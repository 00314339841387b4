"""A Webcash server on loopback, with the real one's rules and quirks. It uses the standard library alone."""

import base64
import email.utils
import hashlib
import json
import re
import threading
import time
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHAINS = {"RECEIVE": 0, "PAY": 1, "CHANGE": 2, "MINING": 3}
GATEWAY_TIMEOUT = (504, b"<html><h1>504 Gateway Time-out</h1></html>")
HANG_UP = (0, b"")


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def derived(master, chain, depth):
    tag = hashlib.sha256(b"webcashwalletv1").hexdigest()
    return hashlib.sha256(bytes.fromhex(f"{tag}{tag}{master}{CHAINS[chain]:016x}{depth:016x}")).hexdigest()


def split(token, kind="secret"):
    amount, said, value = token.split(":", 2)
    amount = Decimal(amount.removeprefix("e"))
    if said != kind or amount <= 0 or amount != round(amount, 8):
        raise ValueError("not a token")
    return value, amount


def secrets_in(request):
    text = json.dumps(request)
    if isinstance(request, dict) and "preimage" in request:
        text += base64.b64decode(request["preimage"]).decode()
    return re.findall(r':secret:([^"]+)', text)


class Rejected(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Rejected(complaint)


def by_hash(tokens):
    amounts = {sha256(secret): amount for secret, amount in map(split, tokens)}
    require(isinstance(tokens, list) and len(amounts) == len(tokens), "tokens must be distinct")
    return amounts


class Bank:
    """The ledger. Each public method is an endpoint."""

    def __init__(self, bits=8):
        self.bits, self.amount, self.subsidy = bits, Decimal("195.31250000"), Decimal("9.765625")
        self.skew = 0
        self.unspent, self.spent, self.preimages = {}, set(), set()
        self.paid = Decimal(0)  # To miners, without the subsidies.

    def now(self):
        return time.time() + self.skew

    def target(self, _):
        return {
            "difficulty_target_bits": self.bits,
            "ratio": 0.39707,
            "mining_amount": str(self.amount),
            "mining_subsidy_amount": str(self.subsidy),
            "epoch": 10,
        }

    def mining_report(self, request):
        require(request.get("legalese", {}).get("terms") is True, "didn't accept terms")
        text = request["preimage"]
        report = json.loads(base64.b64decode(text, validate=True))
        outputs, subsidies = by_hash(report["webcash"]), by_hash(report["subsidy"])
        require(subsidies.items() <= outputs.items(), "missing subsidy from webcash")
        require(sum(outputs.values()) == self.amount, "outputs don't match allowed amount")
        require(sum(subsidies.values()) == self.subsidy, "subsidy doesn't match required amount")
        require(abs(float(report.get("timestamp", self.now())) - self.now()) <= 7200, "Bad timestamp")
        committed, work = report.get("difficulty", self.bits), int(sha256(text), 16)
        require(committed >= self.bits, "Bad timestamp")
        require(work >> (256 - committed) == 0, "proof-of-work doesn't meet the difficulty")
        require(type(request["work"]) is int and request["work"] == work, "work is not the hash")
        require(text not in self.preimages and self._new(outputs), "Didn't use a new secret value.")
        self.preimages.add(text)
        self.unspent |= outputs
        self.paid += self.amount - self.subsidy
        return {"status": "success", "difficulty_target": self.bits}

    def replace(self, request):
        require(request.get("legalese", {}).get("terms") is True, "didn't accept terms")
        inputs, outputs = by_hash(request["webcashes"]), by_hash(request["new_webcashes"])
        require(sum(inputs.values()) == sum(outputs.values()), "inbalance")
        require(inputs.items() <= self.unspent.items(), "input(s) not found")
        require(self._new(outputs), "output(s) already exists")
        for key in inputs:
            del self.unspent[key]
        self.spent |= inputs.keys()
        self.unspent |= outputs
        return {"status": "success"}

    def health_check(self, request):
        require(isinstance(request, list) and len(request) <= 25, "too many tokens")
        results = {}
        for key, asked in sorted(split(token, "public") for token in request):  # Not in the order asked.
            result = {"spent": True if key in self.spent else None}
            if key in self.unspent:
                result = {"spent": False, "amount": str(self.unspent[key])}
            results[f"e{self.unspent.get(key, asked).normalize():f}:public:{key}"] = result
        return {"status": "success", "results": results}

    def _new(self, outputs):
        return not any(key in self.unspent or key in self.spent for key in outputs)

    def recoverable(self, master):
        """What the master secret alone is worth, to a search that gives up after 20 unused depths."""
        total = Decimal(0)
        for chain in ("RECEIVE", "CHANGE", "MINING"):
            depth = unused = 0
            while unused < 20:
                key = sha256(derived(master, chain, depth))
                total += self.unspent.get(key, 0)
                depth, unused = depth + 1, unused + 1 if self._new([key]) else 0
        return total


class Server(ThreadingHTTPServer):
    """Tests inject faults by setting `intercept(endpoint, request, commit)`.

    It returns (status, body) or (status, body, headers). `commit()` does the real work and returns that too.
    """

    request_queue_size = 128

    def __init__(self, bits=8, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.bank = Bank(bits)
        self.lock = threading.RLock()
        self.rejection_status = 400  # webcashd uses 500.
        self.requests, self.rejections, self.failures = [], [], []
        self.heard = set()  # The hash of every secret that a request has spelt out.
        self.heal()

    def heal(self):
        self.intercept = lambda endpoint, request, commit: commit()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        if self.failures:
            raise self.failures[0]

    def handle_error(self, request, client_address):
        """Clients are killed in mid-request on purpose."""

    def count(self, endpoint):
        return self.requests.count(endpoint)

    def commit(self, endpoint, request):
        with self.lock:
            try:
                return 200, json.dumps(getattr(self.bank, endpoint)(request)).encode()
            except Rejected as rejection:
                self.rejections.append(str(rejection))
                extra = {"status": "error"} if self.rejection_status == 500 else {}
                return self.rejection_status, json.dumps(extra | {"error": str(rejection)}).encode()
            except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError):
                self.rejections.append("malformed")
                return 500, b"<html><h1>Internal Server Error</h1></html>"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._answer(["target"], None)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(["mining_report", "replace", "health_check"], request)

    def _answer(self, endpoints, request):
        server, endpoint = self.server, self.path.removeprefix("/api/v1/")
        intercept = server.intercept  # A test that has seen this request cannot change its fate any more.
        server.requests.append(endpoint)
        server.heard.update([sha256(secret) for secret in secrets_in(request)])
        reply = 404, b"<html>Not Found</html>"
        try:
            if endpoint in endpoints:
                reply = intercept(endpoint, request, lambda: server.commit(endpoint, request))
        except Exception as failure:  # Such as a test's assertion, which must not die with this thread.
            server.failures.append(failure)
            raise
        status, body, headers, *_ = *reply, {}
        if not status:
            self.close_connection = True
            return
        self.send_response_only(status)
        date = email.utils.formatdate(server.bank.now(), usegmt=True)
        for header in (
            {"Date": date, "Content-Type": "text/html", "Content-Length": len(body)} | headers
        ).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)
