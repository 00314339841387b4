"""JSON-RPC over HTTP, as Bitcoin Core and its descendants speak it."""

import base64
import io
from typing import Any

import aiohttp
import msgspec

from powsmith.mining import network
from powsmith.mining.endpoint import Endpoint
from powsmith.mining.work import Refused, Unavailable
from powsmith.net import TooLarge, read_body, read_text

MAX_REPLY = 64 << 20  # A full template is about 10 MiB.
MAX_COOKIE = 4096

NOT_FOUND = -5
NO_PEERS, SYNCING, WARMING_UP, WALLET_LOCKED = -9, -10, -28, -100
FORBIDDEN = 403  # The HTTP status, standing in for a code.
_NO_SUCH_METHOD, _BAD_PARAMETER = -32601, -8


class RpcError(Unavailable):
    """The node has answered, with an error."""

    def __init__(self, reason: str, code: int) -> None:
        super().__init__(reason)
        self.code = code


class _Hopeless(RpcError, Refused):
    """The node is not of the kind that the algorithm implies, or does not let us ask."""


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
        self._cookie_secret = ""

    def quote(self, text: object) -> str:
        return self._endpoint.quote(text, self._cookie_secret)

    async def close(self) -> None:
        if self._http is not None:
            await self._http.close()

    async def call(self, method: str, *params: object, shape: Any, patient: bool = False) -> Any:
        """Return the result as a `shape`. A patient call, such as a long poll, has no time limit."""
        request = msgspec.json.encode({"jsonrpc": "1.0", "id": 0, "method": method, "params": params})
        status, body = await self._post(request, None if patient else self._timeout)
        if status == 401:
            raise Refused("it refused the user, the password or the cookie (HTTP 401)")
        if status == FORBIDDEN:
            advice = "add this machine to its rpcallowip, or the method to its rpcwhitelist"
            raise _Hopeless(f"{method}: forbidden (HTTP 403); {advice}", status)
        try:
            reply = msgspec.json.decode(body, type=_Reply)  # Errors come with any HTTP status.
            if reply.error is None and status == 200:
                return msgspec.json.decode(reply.result, type=shape)
        except (ValueError, RecursionError) as error:
            if status == 200:
                raise Unavailable(f"bad reply to {method}: {self.quote(error)}") from None
            reply = _Reply()
        if reply.error is None:
            words = self.quote(body[:100_000].decode(errors="replace"))
            raise Unavailable(f"{method}: HTTP {status} {words}".strip())
        code, reason = reply.error.code, f"{method}: {self.quote(reply.error.message.strip())}"
        if code in (_NO_SUCH_METHOD, _BAD_PARAMETER):
            raise _Hopeless(f"{reason}; is --algo right for this node?", code)
        raise RpcError(reason, code)

    def _credentials(self) -> bytes:
        endpoint = self._endpoint
        if endpoint.cookie is None:
            return f"{endpoint.user}:{endpoint.password}".encode(errors="surrogateescape")
        try:  # The node writes a new one whenever it starts, and removes it when it stops.
            cookie = read_text(endpoint.cookie, MAX_COOKIE).strip()
        except OSError as error:
            raise Unavailable(f"cannot read the cookie {endpoint.cookie}: {error.strerror}") from None
        except ValueError as error:
            raise Refused(f"that is no cookie: {error}") from None
        if ":" not in cookie or "\n" in cookie:  # Such as the node's configuration, which must not be sent.
            raise Refused(f"that is no cookie: {endpoint.cookie} must be one line, USER:PASSWORD")
        self._cookie_secret = cookie.partition(":")[2]
        return cookie.encode()

    def _client(self) -> aiohttp.ClientSession:
        if self._http is None:
            pin = self._endpoint.fingerprint
            # A node closes connections that idle for long, and a request that raced with that would fail.
            connector = aiohttp.TCPConnector(
                ssl=aiohttp.Fingerprint(pin) if pin else True, keepalive_timeout=5
            )
            self._http = aiohttp.ClientSession(connector=connector)
        return self._http

    async def _post(self, request: bytes, seconds: float | None) -> tuple[int, bytes]:
        headers = {
            "Authorization": f"Basic {base64.b64encode(self._credentials()).decode()}",
            "Content-Type": "application/json",
        }
        url, timeout = f"{self._endpoint}{self._endpoint.path}", aiohttp.ClientTimeout(total=seconds)
        try:
            async with self._client().post(
                url, data=io.BytesIO(request), headers=headers, timeout=timeout, allow_redirects=False
            ) as response:
                return response.status, await read_body(response.content, MAX_REPLY, "its reply")
        except TooLarge as error:
            raise Unavailable(str(error)) from None
        except TimeoutError:
            raise Unavailable("it did not answer in time") from None
        except aiohttp.ServerFingerprintMismatch as error:
            raise network.wrong_certificate(error.got) from None
        except OSError as error:
            cause = error.__cause__  # aiohttp wraps the socket's own error.
            raise network.explain(cause if isinstance(cause, OSError) else error) from None
        except aiohttp.ServerDisconnectedError:
            raise Unavailable("it closed the connection") from None
        except aiohttp.ClientError:  # Its text may hold the whole URL.
            raise Unavailable(
                "its reply is not HTTP, or was cut short; a pool needs stratum+tcp://"
            ) from None
