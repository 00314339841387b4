"""What every service shares, so that none can be wedged and none leaks.

| Module | For |
|---|---|
| `address` | `HOST:PORT` |
| `backoff` | How long to wait after a failure |
| `reading` | Files, HTTP bodies and lines, each up to a limit |
| `listening` | Binding, with its warning; a limit on connections |
| `http` | An HTTP server on those, with a limit on headers. It imports aiohttp, so it is not exported here |
| `logs` | A log that is rate-limited and never holds up the event loop |
| `output` | The thread behind it, which serves stdout too |
| `redaction` | Outside text without the password in it |
| `settings` | Flags over the environment over a TOML file. It imports msgspec, so nor is this |
| `stopping` | Running until a signal or a time limit |
"""

from powsmith.net.address import Address, parse_address
from powsmith.net.backoff import back_off
from powsmith.net.listening import listening
from powsmith.net.logs import VITAL, hide_from_log, log_to_stderr
from powsmith.net.reading import Lines, TooLarge, read_body, read_file, read_text
from powsmith.net.redaction import quote
from powsmith.net.stopping import run_until_stopped

__all__ = [
    "VITAL",
    "Address",
    "Lines",
    "TooLarge",
    "back_off",
    "hide_from_log",
    "listening",
    "log_to_stderr",
    "parse_address",
    "quote",
    "read_body",
    "read_file",
    "read_text",
    "run_until_stopped",
]
