"""How long to wait before trying a server again."""

import random


def back_off(failures: int, first: float, longest: float) -> float:
    """Seconds after this many failures in a row: none after none, then `first`, doubling up to `longest`.

    The jitter keeps a farm of miners from returning together.
    """
    if not failures:
        return 0.0
    return min(longest, first * 2.0 ** min(failures - 1, 32)) * random.uniform(0.8, 1)
