"""How many hashes to try at once, when one solution is wanted."""

import math

SURE = 8  # So many times the expected work fails to find a solution once in 3,000 tries.
STEPS = 8  # A search for the lowest solution spreads its expected work over so many steps, at most.


def balanced(start_cost: float, expected: float) -> float:
    """The size of steps that no hit ends. Both arguments count hashes.

    Half of the last step is wasted, and the square root balances that with the starts.
    """
    return math.sqrt(2 * start_cost * expected)
