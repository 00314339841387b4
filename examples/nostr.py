"""Mine a Nostr event's id (NIP-13) with the prefix puzzle. It prints the event, ready to be signed.

    python examples/nostr.py PUBKEY "Hello" 24

The id is the SHA-256 of the event's serialisation (NIP-01), and the nonce is text in one of its tags.
"""

import argparse
import json
import re
import time
from typing import Any

from powsmith.api import Prefix


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def mine(event: dict[str, Any], bits: int, device: str | None = None) -> dict[str, Any]:
    """The event with a nonce tag that commits to `bits`, and its id."""
    tags = [tag for tag in event["tags"] if tag[:1] != ["nonce"]]
    opening = compact([0, event["pubkey"], event["created_at"], event["kind"], [*tags, ["nonce", ""]]])
    ids = Prefix(opening.removesuffix(b'"]]]'), b'","%d"]],%s]' % (bits, compact(event["content"])))
    found = ids.solve(bits, device=device)
    tags.append(["nonce", str(found.nonce), str(bits)])
    return event | {"tags": tags, "id": found.digest.hex()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Mine the id of a Nostr text note.")
    parser.add_argument("pubkey", type=str.lower, help="64 hex digits")
    parser.add_argument("content")
    parser.add_argument("bits", type=int, nargs="?", default=20, help="leading zero bits (default: 20)")
    parser.add_argument("--device", help="cpu, gpu or ray (default: the best)")
    given = parser.parse_args()
    if not re.fullmatch("[0-9a-f]{64}", given.pubkey):
        parser.error("the public key must be 64 hex digits, not an npub")
    note = {"pubkey": given.pubkey, "created_at": int(time.time()), "kind": 1, "tags": []}
    try:
        print(json.dumps(mine(note | {"content": given.content}, given.bits, given.device)))
    except ValueError as error:
        parser.error(str(error))
