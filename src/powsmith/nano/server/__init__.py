"""The work server: nano-work-server's protocol, on the engine.

| Module | Its job |
|---|---|
| `settings` | Options from flags, the environment and a file |
| `rpc` | Requests and replies, with no socket or clock |
| `access` | The token and the allowed origins |
| `scheduler` | Shared searches, precaches, limits |
| `cache`, `store` | Work that has been found, in memory and on disk |
| `status` | What the `status` action reports |
| `service` | One HTTP request from start to end |
| `report` | Its log line and metrics |
| `listener` | Starting, and shutting down |
"""

from powsmith.nano.server.access import Access
from powsmith.nano.server.listener import serve
from powsmith.nano.server.rpc import Protocol
from powsmith.nano.server.scheduler import Limits
from powsmith.nano.server.settings import load as load_settings

__all__ = ["Access", "Limits", "Protocol", "load_settings", "serve"]
