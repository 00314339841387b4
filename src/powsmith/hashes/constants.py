"""The constants of SHA-2 and BLAKE2: the leading fractional bits of roots of the first primes."""

from math import isqrt

_PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, isqrt(n) + 1))]  # The first 64.


def _root(number: int, degree: int) -> int:
    """The floor of the root, by Newton's method from above."""
    root = 1 << -(-number.bit_length() // degree)
    while (better := ((degree - 1) * root + number // root ** (degree - 1)) // degree) < root:
        root = better
    return root


def prime_roots(count: int, degree: int, bits: int) -> tuple[int, ...]:
    return tuple(_root(prime << bits * degree, degree) % (1 << bits) for prime in _PRIMES[:count])
