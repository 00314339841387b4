"""Public facts about Nano's work, and an oracle that shares no code with powsmith."""

import hashlib

# From Nano's RPC documentation: enough to receive, too little to send.
ROOT_A = "718CC2121C3E641059BC1C2CFC45666C99E8AE922F7A807B7D07B62C995D79E2"
WORK_A, VALUE_A = "2bf29ef00786a6bc", 0xFFFFFFD21C3933F4
# Enough to send.
ROOT_B = "D3AB3220855FAD449F5CF593B406DDE331FCBB0F63408F26AA9C15B6FE6BA4F4"
WORK_B, VALUE_B = "c10561ca4a74c418", 0xFFFFFFF80BD6DA42

GENESIS = "nano_3t6k35gi95xu6tergt6p69ck76ogmitsa8mnijtpxm9fkcm736xtoncuohr3"
GENESIS_KEY = "E89208DD038FBB269987689621D52292AE9C35941A7484756ECCED92A65093BA"
GENESIS_WORK = "62f05417dd3fb691"

TRIVIAL = "f000000000000000"  # 16 hashes: solved on the caller's thread.
EASY = "ffffc00000000000"  # 262,144 hashes: solved by a device.
IMPOSSIBLE = "ffffffffffffffff"


def work_value(root, work):
    digest = hashlib.blake2b(bytes.fromhex(work)[::-1] + bytes.fromhex(root), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def solves(root, work, difficulty):
    return len(work) == 16 and work_value(root, work) >= int(difficulty, 16)


def numbered_roots(count, start=1):
    return [f"{number:064X}" for number in range(start, start + count)]
