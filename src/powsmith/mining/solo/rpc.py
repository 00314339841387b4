"""JSON-RPC over HTTP, as Bitcoin Core and its descendants speak it."""

import base64
import io
from typing import Any

import aiohttp
import msgspec

from powsmith.mining import network
from powsmith.mining.endpoint import Endpoint
from powsmith.mining.work import Refused, Unavailable

MAX_REPLY = 64 << 20  # A full template is about 10 MiB.

NOT_FOUND = -5
NO_PEERS, SYNCING, WARMING_UP, WALLET_LOCKED = -9, -10, -28, -100
_NO_SUCH_METHOD, _BAD_PARAMETER = -32601, -8


class RpcError(Unavailable):
    """The node has answered, with an error."""

    def __init__(self, reason: str, code: int) -> None:
        super().__init__(reason)
        self.code = code


class _Misdirected(RpcError, Refused):
    """The node is not of the kind that the algorithm implies."""


class _Error(msgspec.Struct):
    code: int
    message: str


class _Reply(msgspec.Struct):
    error: _Error | None = None
    result: msgspec.Raw = msgspec.Raw(b"null")


class Rpc:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint, self._timeout = endpoint, timeout
        self._http: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._http is not None:
            await self._http.close()

    async def call(self, method: str, *params: object, shape: Any, patient: bool = False) -> Any:
        """Return the result as a `shape`. A patient call, such as a long poll, has no time limit."""
        request = msgspec.json.encode({"jsonrpc": "1.0", "id": 0, "method": method, "params": params})
        status, body = await self._post(request, None if patient else self._timeout)
        if status in (401, 403):
            raise Refused(f"it refused the user, the password or the cookie (HTTP {status})")
        try:
            reply = msgspec.json.decode(body, type=_Reply)  # Errors come with any HTTP status.
            if reply.error is None and status == 200:
                return msgspec.json.decode(reply.result, type=shape)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            if status == 200:
                raise Unavailable(f"bad reply to {method}: {self._endpoint.quote(error)}") from None
            reply = _Reply()
        if reply.error is None:
            words = self._endpoint.quote(body[:1000].decode(errors="replace"))
            raise Unavailable(f"{method}: HTTP {status} {words}".strip())
        code, reason = reply.error.code, f"{method}: {self._endpoint.quote(reply.error.message.strip())}"
        if code in (_NO_SUCH_METHOD, _BAD_PARAMETER):
            raise _Misdirected(f"{reason}; is --algo right for this node?", code)
        raise RpcError(reason, code)

    def _credentials(self) -> bytes:
        endpoint = self._endpoint
        if endpoint.cookie is None:
            return f"{endpoint.user}:{endpoint.password}".encode()
        try:  # The node writes a new one whenever it starts, and removes it when it stops.
            return endpoint.cookie.read_text(encoding="utf-8-sig", errors="replace").strip().encode()
        except OSError as error:
            raise Unavailable(f"cannot read the cookie {endpoint.cookie}: {error.strerror}") from None

    def _client(self) -> aiohttp.ClientSession:
        if self._http is None:
            pin = self._endpoint.fingerprint
            # A node closes connections that idle for long, and a request that raced with that would fail.
            connector = aiohttp.TCPConnector(
                ssl=aiohttp.Fingerprint(pin) if pin else True, keepalive_timeout=5
            )
            self._http = aiohttp.ClientSession(connector=connector)
        return self._http

    async def _post(self, request: bytes, seconds: float | None) -> tuple[int, bytearray]:
        headers = {
            "Authorization": f"Basic {base64.b64encode(self._credentials()).decode()}",
            "Content-Type": "application/json",
        }
        url, timeout = f"{self._endpoint}{self._endpoint.path}", aiohttp.ClientTimeout(total=seconds)
        body = bytearray()
        try:
            async with self._client().post(
                url, data=io.BytesIO(request), headers=headers, timeout=timeout, allow_redirects=False
            ) as response:
                async for piece in response.content.iter_any():
                    body += piece
                    if len(body) > MAX_REPLY:
                        raise Unavailable(f"it sent a reply of over {MAX_REPLY:,} bytes")
                return response.status, body
        except TimeoutError:
            raise Unavailable("it did not answer in time") from None
        except aiohttp.ServerFingerprintMismatch as error:
            raise network.wrong_certificate(error.got) from None
        except OSError as error:
            raise network.explain(
                error.__cause__ if isinstance(error.__cause__, OSError) else error
            ) from None
        except aiohttp.ServerDisconnectedError:
            raise Unavailable("it closed the connection") from None
        except aiohttp.ClientError:  # Its text may hold the whole URL.
            raise Unavailable(
                "its reply is not HTTP, or was cut short; a pool needs stratum+tcp://"
            ) from None
