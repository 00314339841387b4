"""scrypt-jane's N-factor: N = 2^(N-factor + 1), fixed or growing with a header's time."""

from typing import NamedTuple

MAX_NFACTOR = 30


class Schedule(NamedTuple):
    start: int
    least: int = 4
    most: int = MAX_NFACTOR
    since_version_7: int | None = None  # Yacoin stopped the growth with its 84-byte headers.

    def nfactor(self, header: bytes) -> int:
        if self.since_version_7 is not None and int.from_bytes(header[:4], "little") >= 7:
            return self.since_version_7
        age = max(0, int.from_bytes(header[68:-8], "little") - self.start)
        halvings = max(0, age.bit_length() - 3)
        grown = (170 * halvings + 25 * (age >> halvings & 3) - 2320) // 100  # Yacoin's GetNfactor.
        return min(max(grown, self.least), self.most)


COINS = {
    "YAC": Schedule(1367991200, most=25, since_version_7=21),
    "YBC": Schedule(1372386273),
    "ZZC": Schedule(1375817223, least=12),
    "FEC": Schedule(1375801200, least=6, most=32),
    "ONC": Schedule(1371119462, least=6),
    "QQC": Schedule(1387769316),
    "VEL": Schedule(1387769316),
    "GPL": Schedule(1377557832),
    "MRC": Schedule(1389028879),
    "APC": Schedule(1384720832),
    "CPR": Schedule(1376184687),
    "CACH": Schedule(1388949883),
    "UTC": Schedule(1388361600),
    "ITC": Schedule(1388385602),
    "RAD": Schedule(1389196388),
    "LEO": Schedule(1402845776),
}


def parse_schedule(text: str) -> Schedule:
    """`NFACTOR`, `COIN` or `start,min,max`."""
    if text.upper() in COINS:
        return COINS[text.upper()]
    parts = [part.strip() for part in text.split(",")]
    if len(parts) not in (1, 3) or not all(part.removeprefix("-").isdecimal() for part in parts):
        raise ValueError(f"{text!a} is no N-factor, no start,min,max and none of {', '.join(COINS)}")
    numbers = [int(part) for part in parts]
    start, least, most = numbers if len(numbers) == 3 else (0, numbers[0], numbers[0])
    if not 0 <= least <= most <= MAX_NFACTOR:
        raise ValueError(f"the N-factor must be from 0 to {MAX_NFACTOR}, the least first: not {text}")
    return Schedule(start, least, most)
