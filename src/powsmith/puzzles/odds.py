"""How many hashes to try at once, when one solution is wanted."""

import math

SURE = 8  # So many times the expected work fails to find a solution once in 3,000 tries.
STRETCHES = 8  # A search for the lowest solution cuts its expected work into so many, at most.


def balanced(start_cost: float, expected: float) -> float:
    """The length of a stretch: nonces that are searched whole, as no hit ends them.

    Both arguments count hashes. Half of the last stretch is wasted, and the square root balances that with
    the starts.
    """
    return math.sqrt(2 * start_cost * expected)
