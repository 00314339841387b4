"""The work server: nano-work-server's protocol, on the engine.

| Module | Its job |
|---|---|
| `rpc` | Requests and replies, with no socket or clock |
| `access` | The token and the allowed origins |
| `scheduler` | Shared searches, limits, the cache |
| `service` | One HTTP request from start to end, with its log line and metrics |
| `listener` | Sockets, and shutting down |
"""

from powsmith.nano.server.access import Access
from powsmith.nano.server.listener import serve
from powsmith.nano.server.rpc import Protocol
from powsmith.nano.server.scheduler import Limits

__all__ = ["Access", "Limits", "Protocol", "serve"]
