"""Proof of work for Nano and Banano.

    >>> from powsmith import nano
    >>> root = "718CC2121C3E641059BC1C2CFC45666C99E8AE922F7A807B7D07B62C995D79E2"
    >>> nano.validate(root, "2bf29ef00786a6bc", "receive")
    True

Importing this package and checking work load no back end; the first `generate` does.
"""

from powsmith.nano.difficulty import NETWORKS, Network, from_multiplier, threshold, to_multiplier
from powsmith.nano.roots import Root, root_of
from powsmith.nano.work import generate, generate_async, generate_many, validate, value

__all__ = [
    "NETWORKS",
    "Network",
    "Root",
    "from_multiplier",
    "generate",
    "generate_async",
    "generate_many",
    "root_of",
    "threshold",
    "to_multiplier",
    "validate",
    "value",
]
