"""Valid messages, slightly damaged. They reach far deeper into a parser than noise does."""

import json

ODDITIES = [
    *(None, True, False, 0, -1, 2**32, 2**64, 10**400, 0.5, 5e-324, 1e308, float("nan")),
    *("", "0", "0x", "zz", "ff" * 32, "ffffffff", "1e999", "\x1b[2J", "\ud800", "٣"),
    *([], [[]], [None], ["mining.notify"], {}, {"code": None}),
]


def _mutated(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(ODDITIES)
    copy = value.copy()
    key = rng.choice(list(copy)) if isinstance(copy, dict) else rng.randrange(len(copy))
    if rng.random() < 0.15:
        del copy[key]
    else:
        copy[key] = _mutated(copy[key], rng)
    return copy


def damaged(message, rng, rate=0.3):
    """The message as JSON: usually intact, or else with one value or one byte wrong."""
    if rng.random() > rate:
        return json.dumps(message).encode()
    if rng.random() < 0.8:
        return json.dumps(_mutated(message, rng)).encode()
    data = bytearray(json.dumps(message).encode())
    place = rng.randrange(len(data))
    data[place : place + 1] = rng.choice([b"", b"\xff", b"\n", b"\0", b"[" * 5000, rng.randbytes(1)])
    return bytes(data)
