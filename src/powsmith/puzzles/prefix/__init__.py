"""The hash of `prefix || nonce || suffix`. The manual is docs/prefix.md.

`challenge` is what users see. `counter` turns the nonce into rows and lanes, and `layout` the message into a
job. `chains` and `tree` know each hash block by block, so that no kernel depends on the message's length.
"""

from powsmith.puzzles.prefix.challenge import HASHES, USUAL_NONCES, Part, Prefix
from powsmith.puzzles.prefix.goals import Goal, StartsWith

__all__ = ["HASHES", "USUAL_NONCES", "Goal", "Part", "Prefix", "StartsWith"]
