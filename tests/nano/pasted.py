"""Roots as people paste them. The library, the command and the browser module all answer to this table."""

import json

from tests.nano.facts import GENESIS, GENESIS_KEY, ROOT_A, ROOT_B, WORK_B

BLOCK = {"type": "state", "account": GENESIS, "previous": ROOT_B, "link": ROOT_A, "work": WORK_B}
FIRST = BLOCK | {"previous": "0" * 64}
BLOCK_INFO = {"block_account": GENESIS, "successor": ROOT_A, "contents": BLOCK, "subtype": "send"}


def _indented(value):
    return json.dumps(value, indent=4) + "\n"


FORMS = {
    "quoted": (f'"{ROOT_B}",', ROOT_B),
    "quoted by a word processor": (f"\u201c{ROOT_B}\u201d", ROOT_B),
    "in backticks": (f"`0x{ROOT_B}`", ROOT_B),
    "wrapped": (f"{ROOT_B[:40]}\r\n  {ROOT_B[40:]}\n", ROOT_B),
    "with invisible marks": (f"\ufeff{ROOT_B[:9]}\u200b{ROOT_B[9:]}\u200e", ROOT_B),
    "an address": (f"'{GENESIS.upper()}'", GENESIS_KEY),
    "a wrapped address": (f"{GENESIS[:30]}\n{GENESIS[30:]}", GENESIS_KEY),
    "a QR code's link": (f"nano:{GENESIS}?amount=1&label=a:b", GENESIS_KEY),
    "an indented block": (_indented(BLOCK), ROOT_B),
    "a block from a web page": (_indented(FIRST).replace(" ", "\xa0"), GENESIS_KEY),
    "a block in a shell's quotes": (f"'{json.dumps(BLOCK)}'", ROOT_B),
    "a block from a chat": (f"```json\n{_indented(BLOCK)}```\n", ROOT_B),
    "a legacy open block": (_indented({"type": "open", "account": GENESIS}), GENESIS_KEY),
    "block_info": (_indented(BLOCK_INFO), ROOT_B),
    "block_info without json_block": (_indented(BLOCK_INFO | {"contents": _indented(FIRST)}), GENESIS_KEY),
    "blocks_info": (_indented({"blocks": {ROOT_A: BLOCK_INFO}}), ROOT_B),
    "block_create": (_indented({"hash": ROOT_A, "difficulty": "0", "block": BLOCK}), ROOT_B),
    "account_info": (_indented({"frontier": ROOT_B, "open_block": ROOT_A}), ROOT_B),
    "accounts_frontiers": (_indented({"frontiers": {GENESIS: ROOT_B}}), ROOT_B),
    "work_generate": (_indented({"work": WORK_B, "hash": ROOT_B}), ROOT_B),
    "a confirmation": (
        _indented({"topic": "confirmation", "message": {"hash": ROOT_A, "block": BLOCK}}),
        ROOT_B,
    ),
    "a list of one": (_indented([ROOT_B]), ROOT_B),
}

MISTAKES = [
    (f'"{ROOT_B[1:]}"', "64 hex digits, not 63"),
    (f"https://explorer.example/block/{ROOT_B}", "is not hex"),
    (GENESIS[:-1], "60 characters"),
    (GENESIS[:-1] + "l", "contains 'l'"),
    (GENESIS[:-1] + "1", "fails its checksum"),
    (GENESIS.replace("_3", "_5"), "fails its checksum"),
    (GENESIS.replace("nano", "btc"), "must start with"),
    (json.dumps(BLOCK)[:-1], "not valid JSON"),
    ("[" * 50 + "]" * 50, "nested more deeply"),
    ("[7]", "something other than"),
    (json.dumps([ROOT_A, ROOT_B]), "holds 2 roots"),
    (json.dumps({"error": "Block not found"}), "the reply is an error: Block not found"),
    (json.dumps({"account": GENESIS}), "no 'previous'"),
    (json.dumps({"type": "send", "hash": ROOT_A}), "no 'previous'"),
    (json.dumps({"blocks": [ROOT_A]}), "no 'previous'"),
    (json.dumps({"blocks": {ROOT_A: "1" * 64}}), "no 'previous'"),
    (json.dumps({"account": GENESIS, "history": [], "previous": ROOT_A}), "a history has no one root"),
    (json.dumps({"previous": "0" * 64}), "needs an 'account'"),
    (json.dumps({"previous": 5}), "'previous' must be hex"),
]
