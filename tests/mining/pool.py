"""A Stratum pool on loopback. It rebuilds every share itself and checks it with hashlib alone."""

import contextlib
import itertools
import json
import math
import os
import socket
import socketserver
import threading
import time
from dataclasses import dataclass, field

from tests.mining import oracle

HASHES = {"sha256d": oracle.sha256d, "scrypt": oracle.scrypt}
VERSION_RULES = {
    "bip310": lambda version, mask, bits: version & ~mask | bits,
    "or": lambda version, mask, bits: version | bits,
    "xor": lambda version, mask, bits: version ^ bits,
}


@dataclass
class Job:
    id: str
    parent: bytes
    coinb1: bytes
    coinb2: bytes
    branch: list
    version: int = 0x20000000
    bits: int = 0x17023A04
    time: int = field(default_factory=lambda: int(time.time()))

    def params(self, clean):
        hexes = [oracle.flip_words(self.parent).hex(), self.coinb1.hex(), self.coinb2.hex()]
        numbers = [f"{self.version:08x}", f"{self.bits:08x}", f"{self.time:08x}"]
        return [self.id, *hexes, [sibling.hex() for sibling in self.branch], *numbers, clean]


@dataclass
class Accepted:
    job: str
    params: list
    header: bytes
    hashes: float  # What a share of its job's difficulty stands for.
    time: float


class Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def setup(self):
        self.pool = self.server.pool
        self.jobs, self.mask, self.authorized, self.dropped = {}, 0, False, False
        self.held = None
        self.prefix = self.pool.extranonce1 or os.urandom(4)
        self.pool.connected_at.append(time.monotonic())
        super().setup()

    def handle(self):
        if self.pool.hangs_up:
            return
        with self.pool.lock:
            self.pool.connections.append(self)
        try:
            with contextlib.suppress(OSError):
                for line in self.rfile:
                    with self.pool.lock:
                        request = json.loads(line)
                        self.pool.requests.append(request)
                        if request.get("method") == self.pool.chokes_on and self.pool.chokes_left:
                            self.pool.chokes_left -= 1
                            return
                        if not self.pool.mute and not self.dropped:
                            self.answer(request)
        finally:
            with self.pool.lock:
                self.pool.connections.remove(self)

    def send(self, **message):
        self.write(json.dumps(message).encode() + b"\n")

    @contextlib.contextmanager
    def in_one_write(self):
        """So that the miner cannot act between the messages. Needs the pool's lock."""
        self.held = bytearray()
        yield
        data, self.held = self.held, None
        self.write(data)

    def write(self, data):
        if self.held is not None:
            self.held += data
            return
        with contextlib.suppress(OSError):
            for start in range(0, len(data), self.pool.piece):
                self.request.sendall(data[start : start + self.pool.piece])

    def notify(self, job, clean):
        if clean:
            self.jobs.clear()
        self.jobs[job.id] = job, self.pool.target
        self.send(id=None, method="mining.set_difficulty", params=[self.pool.difficulty])
        self.send(id=None, method="mining.notify", params=job.params(clean))

    def answer(self, request):
        pool, params, result, error = self.pool, request.get("params"), None, None
        match request.get("method"):
            case "mining.configure" if pool.rolling == "silence":
                return
            case "mining.configure" if pool.rolling == "error":
                error = [20, "Unknown method", None]
            case "mining.configure":
                self.mask = pool.rolling & (
                    -1 if pool.ignores_wish else int(params[1]["version-rolling.mask"], 16)
                )
                result = {"version-rolling": bool(self.mask), "version-rolling.mask": f"{self.mask:08x}"}
            case "mining.suggest_difficulty":
                if pool.hears_suggestion == ("late" if self.authorized else "early"):
                    pool.hashes_per_share = params[0] * 2**32
                    pool.new_job()
                return
            case "mining.subscribe":
                result = [[["mining.notify", self.prefix.hex()]], self.prefix.hex(), pool.extranonce2_size]
            case "mining.authorize":
                result = self.authorized = pool.password in (None, params[1])
                error = None if result else [24, f"wrong password {json.dumps(params[1])}", None]
                result = result and pool.yes
            case "mining.submit":
                error = self.judge(params)
                result = error is None
                if error:
                    (pool.stale if error[0] == 21 else pool.rejected).append((error[1], params))
            case _:
                return
        self.send(id=request["id"], result=result, error=error)
        if request["method"] == "mining.authorize" and self.authorized:
            with self.in_one_write():
                self.notify(pool.job, clean=True)
                if pool.raises_at_login:
                    pool.raise_difficulty(pool.raises_at_login)
        if request["method"] == "mining.submit" and pool.after_share:
            self.write(pool.after_share)
        if request["method"] == "mining.submit" and result and pool.drops_left:
            pool.drops_left -= 1
            # It goes on reading, because a reset could destroy the verdict on its way to the miner.
            self.dropped = True
            self.request.shutdown(socket.SHUT_WR)

    def judge(self, params):
        _user, job_id, extranonce2, ntime, nonce, *rolled = params
        if job_id not in self.jobs:
            return [21, "Job not found", None]
        job, target = self.jobs[job_id]
        if len(extranonce2) != 2 * self.pool.extranonce2_size or {len(n) for n in params[3:]} != {8}:
            return [20, "Wrong width", None]
        bits = int(rolled[0], 16) if rolled else 0
        if bits & ~self.mask or bool(rolled) != bool(self.mask):
            return [20, "Version bits outside the mask", None]
        if not 0 <= int(ntime, 16) - job.time <= 7000:
            return [20, "Time out of range", None]
        root = oracle.sha256d(job.coinb1 + self.prefix + bytes.fromhex(extranonce2) + job.coinb2)
        for sibling in job.branch:
            root = oracle.sha256d(root + sibling)
        version = VERSION_RULES[self.pool.rule](job.version, self.mask, bits).to_bytes(4, "little")
        header = (
            version + job.parent + root + oracle.flip_words(bytes.fromhex(f"{ntime}{job.bits:08x}{nonce}"))
        )
        if header in self.pool.seen:
            return [22, "Duplicate share", None]
        self.pool.seen.add(header)
        if oracle.number(self.pool.hash(header)) > target:
            return [23, "Low difficulty share", None]
        self.pool.accepted.append(Accepted(job_id, params, header, 2**256 / (target + 1), time.monotonic()))
        return None


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    tls = None

    def finish_request(self, request, address):
        with contextlib.suppress(OSError):
            if self.tls is None:
                super().finish_request(request, address)
            else:
                with self.tls.wrap_socket(request, server_side=True) as secured:
                    super().finish_request(secured, address)


@dataclass
class Pool:
    """Any field may be changed while it runs. `rolling` is a mask (0 refuses), "error" or "silence"."""

    algorithm: str = "sha256d"
    hashes_per_share: float = 2**19
    extranonce1: bytes | None = None  # By default, new for every connection.
    extranonce2_size: int = 4
    rolling: int | str = 0
    rule: str = "bip310"  # How it rebuilds a rolled version.
    ignores_wish: bool = False  # It grants its whole mask, whatever the miner asks for.
    version: int = 0x20000000
    bits: int = 0x17023A04
    password: str | None = None
    yes: object = True  # Its reply to a good login.
    chokes_on: str = ""  # It hangs up on this method.
    chokes_left: float = math.inf
    hears_suggestion: str = ""  # "early" or "late": before or after the login.
    raises_at_login: int = 0  # By this factor, with no new job.
    after_share: bytes = b""
    coinbase_size: int = 100
    piece: int = 1 << 20  # Bytes per write.
    mute: bool = False
    hangs_up: bool = False
    drops_left: int = 0  # Connections to drop, each after its first accepted share.
    tls: object = None
    hash: object = None

    def __enter__(self):
        self.hash = self.hash or HASHES[self.algorithm]
        self.lock = threading.RLock()
        self.connections, self.connected_at, self.requests = [], [], []
        self.accepted, self.rejected, self.stale, self.seen = [], [], [], set()
        self._job_ids = (f"job {number}" for number in itertools.count())
        self.job = None
        self.new_job()
        self._server = Server(("127.0.0.1", 0), Connection)
        self._server.pool, self._server.tls = self, self.tls
        self.port = self._server.server_address[1]
        self.url = (
            f"stratum+ssl://localhost:{self.port}" if self.tls else f"stratum+tcp://127.0.0.1:{self.port}"
        )
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.drop()

    @property
    def difficulty(self):
        return self.hashes_per_share / (2**32 if self.algorithm == "sha256d" else 2**16)

    @property
    def target(self):
        return (0xFFFF << 240) // int(self.hashes_per_share)

    def new_job(self, clean=True):
        parent = os.urandom(32) if clean else self.job.parent
        coinb1 = (
            b"\x01\0\0\0\x01" + bytes(32) + b"\xff" * 4 + b"\x64\x02\xe8\x03" + os.urandom(self.coinbase_size)
        )
        branch = [os.urandom(32) for _ in range(12)]
        return self.announce(
            Job(next(self._job_ids), parent, coinb1, os.urandom(40), branch, self.version, self.bits), clean
        )

    def announce(self, job, clean):
        with self.lock:
            self.job = job
            for connection in self.connections:
                if connection.authorized:
                    connection.notify(job, clean)
        return job

    def raise_difficulty(self, factor):
        """For the jobs that are out already, as Miningcore and yiimp do."""
        with self.lock:
            self.hashes_per_share *= factor
            for connection in self.connections:
                connection.jobs = {name: (job, self.target) for name, (job, _) in connection.jobs.items()}
            self.call("mining.set_difficulty", self.difficulty)

    def call(self, method, *params):
        with self.lock:
            for connection in self.connections:
                connection.send(id=None, method=method, params=params)

    def drop(self):
        with self.lock:
            for connection in self.connections:
                with contextlib.suppress(OSError):
                    connection.request.shutdown(socket.SHUT_RDWR)

    def shares_of(self, job):
        return [share for share in list(self.accepted) if share.job == job.id]
