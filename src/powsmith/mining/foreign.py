"""The options of cpuminer and cgminer, from their command lines and JSON files, as ours.

Each is translated; or ignored, and named in the log, if it only tunes those programs; or else passed on, to
be refused by name. Nothing that decides where traffic or coins go is ever ignored.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from powsmith.net.settings import Layer, long_name
from powsmith.text import printable

log = logging.getLogger(__name__)

_SHORT = {
    "B": "background",
    "D": "debug",
    "E": "expiry",
    "I": "intensity",
    "P": "protocol-dump",
    "Q": "queue",
    "R": "retry-pause",
    "S": "syslog",
    "T": "timeout",
    "b": "api-bind",
    "g": "gpu-threads",
    "i": "intensity",
    "l": "log",
    "r": "retries",
    "s": "scantime",
    "w": "worksize",
    "x": "proxy",
}
_RENAMED = {
    "algorithm": "algo",
    "btc-address": "coinbase-addr",
    "btc-sig": "coinbase-sig",
    "debug": "verbose",
    "max-temp": "temp-limit",
    "real-quiet": "quiet",
    "suggest-diff": "suggest-difficulty",
    "temp-cutoff": "temp-limit",
}
_IGNORED = re.compile(
    r"""api-(allow|bind|description|groups|mcast-port|network|remote) | auto-(fan|gpu) | compact
    | cpu-(affinity|priority) | expiry | extranonce(-subscribe)? | failover-only | fallback-time
    | gpu-(dyninterval|engine|fan|memclock|memdiff|platform|powertune|threads|vddc) | hash-meter | hide-diff
    | hotplug | x?intensity | kernel-path | log | lookup-gap | name | per-device-stats | protocol-dump | queue
    | no-(color|extranonce|getwork|longpoll|pool-disable|restart|stratum|submit-stale) | retries | retry-pause
    | scan-?time | shaders | show-diff | temp-(hysteresis|overheat|target) | text-only | thread-concurrency
    | vectors | widescreen | worksize""",
    re.VERBOSE,
)
_LACKING = {
    "background": "run it under a service manager",
    "benchmark": "use `powsmith bench`",
    "cert": "use --tls-fingerprint, or set SSL_CERT_FILE",
    "proxy": "connections are direct",
    "socks-proxy": "connections are direct",
    "syslog": "the log goes to standard error",
}
_OFF_UNLESS_GIVEN = ("threads", "shares", "time-limit", "temp-limit", "suggest-difficulty")  # 0 means that.
_OPTION = re.compile(r"--(?P<long>[^=]+)(?:=(?P<value>.*))?|-(?P<short>[A-Za-z])(?P<attached>.+)?", re.DOTALL)


def from_arguments(arguments: Sequence[str]) -> Layer:
    """The arguments that are no options of ours."""
    given: Layer = {}
    awaiting = None
    for argument in arguments:
        if option := _OPTION.fullmatch(argument):
            if option["short"] and option["short"] not in _SHORT:
                raise ValueError(f"there is no option `-{option['short']}`")
            if stuck := re.match(r"([\w-]*)[^\w-]", option["long"] or ""):  # The rest may be a password.
                raise ValueError(f"`--{stuck[1]}` must be an argument of its own, or be followed by =")
            name, value = option["long"] or _SHORT[option["short"]], option["value"] or option["attached"]
            given[name], awaiting = value or True, None if value else name
        elif awaiting:
            given[awaiting], awaiting = argument, None
        else:  # It is not repeated: it may be the second word of a password.
            raise ValueError(
                "an argument belongs to no option: a URL needs -o, and a value with spaces quotes"
            )
    if given.get("timeout") is True:  # cgminer's -T, which takes no value.
        given["text-only"] = given.pop("timeout")
    return _translated(given)


def from_json(given: dict[str, Any]) -> Layer:
    given = {name: value for name, value in given.items() if not name.startswith("_")}  # Comments.
    if (pools := given.pop("pools", None)) is None:
        return _translated(given)
    if not isinstance(pools, list) or not all(isinstance(pool, dict) for pool in pools):
        raise ValueError("pools must be a list of objects, each with a url, a user and a pass")
    if "url" in given:  # The user and the password beside it would go to the pools.
        raise ValueError("give url or pools, not both")
    for name in dict.fromkeys(name for pool in pools for name in pool):
        values = [pool.get(name, "") for pool in pools]
        if name in ("url", "user", "pass"):
            given[name] = values
        elif _IGNORED.fullmatch(name) or values.count(values[0]) == len(values):
            given[name] = values[0]
        else:
            raise ValueError(f"`{printable(name, 60)}` cannot differ from pool to pool")
    return {"algo": "sha256d"} | _translated(given)  # cgminer's only algorithm, unless its file says more.


def _translated(given: Mapping[str, Any]) -> Layer:
    values: Layer = {}
    ignored = []
    for key, value in given.items():
        name = _RENAMED.get(long_name(key), long_name(key))
        is_off = value in (False, None, "", "0")
        if is_off and (name in _LACKING or name in _OFF_UNLESS_GIVEN):
            continue
        if name in _LACKING:
            raise ValueError(f"there is no option `{name}`: {_LACKING[name]}")
        if _IGNORED.fullmatch(name):
            ignored.append(name)
        else:
            values[name] = value
    if values.pop("scrypt", False):
        values["algo"] = "scrypt"
    port = values.pop("api-port", 4028)
    if values.pop("api-listen", False):
        values["api"] = port
    if isinstance(limits := values.get("temp-limit"), str):  # cgminer has one for each card.
        values["temp-limit"] = min(limits.split(","), key=lambda limit: limit.strip().zfill(9))
    if ignored:
        log.warning("ignored, since they have no meaning here: %s", ", ".join(ignored))
    return values
