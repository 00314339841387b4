"""Two or four lanes that work on one hash, each holding its share of every quad of words.

When memory allows few hashes at a time, this still fills a device, and it shortens each hash. A quad is a
list of four words, or in a team of its member's consecutive share; the same code serves both.
"""

from collections.abc import Sequence

from powsmith.compiler.graph import LANE, Node, Op
from powsmith.compiler.words import Word, select

QUAD = 4
MEMBER = "member"  # The input that holds a lane's place in its team.


def member() -> Word:
    return Word(Node(Op.INPUT, 32, (), MEMBER, LANE))


def shuffle(word: Word, team: int, stride: int, start: int) -> Word:
    """The word as the member `stride * own + start` has it."""
    if team == 1 or (stride and not start % team) or word.node.op is Op.CONST:
        return word
    return Word(Node(Op.SHUFFLE, 32, (word.node,), (team, stride, start % team), LANE))


def spread(words: Sequence[Word], team: int) -> list[Word]:
    """Of each four words that all members know, the member's share."""
    place, share = member(), QUAD // team
    own = [word for k, word in enumerate(words) if k % QUAD < share]
    for other in range(1, team):
        theirs = [word for k, word in enumerate(words) if k % QUAD // share == other]
        own = [select(place == other, a, b) for a, b in zip(theirs, own, strict=True)]
    return own


def gather(words: Sequence[Word], team: int) -> list[Word]:
    """The opposite of `spread`."""
    share = QUAD // team
    shares = [words[start : start + share] for start in range(0, len(words), share)]
    return [shuffle(word, team, 0, place) for own in shares for place in range(team) for word in own]


def turn(quad: Sequence[Word], places: int) -> list[Word]:
    """The quad rotated so that it starts with its word number `places`."""
    share = len(quad)
    return [shuffle(quad[k % share], QUAD // share, 1, k // share) for k in range(places, places + share)]
