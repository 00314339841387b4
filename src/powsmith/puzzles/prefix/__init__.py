"""The hash of `prefix || nonce || suffix`. The manual is docs/prefix.md.

`challenge` is what users see. `order` says which nonces to try first, `counter` turns them into rows and
lanes, and `layout` the message into a job. `chains` and `tree` know each hash block by block, so that no
kernel depends on the message's length. `raw` is the layout for an export, and for a hash of the user's.
"""

from powsmith.puzzles.prefix.challenge import USUAL_NONCES, Answer, Part, Prefix
from powsmith.puzzles.prefix.goals import Goal, StartsWith
from powsmith.puzzles.prefix.names import HASHES

__all__ = ["HASHES", "USUAL_NONCES", "Answer", "Goal", "Part", "Prefix", "StartsWith"]
