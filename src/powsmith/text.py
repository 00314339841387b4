"""Values as people type and read them."""

_HEX_DIGITS = frozenset("0123456789abcdefABCDEF")
_BYTES_IN = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
_SECONDS_IN = {
    unit: length
    for units, length in [
        ("ms msec millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
        ("w week weeks", 604_800),
    ]
    for unit in units.split()
}

# What a copy picks up: around a value, quotes and a list's comma; within it, the marks that let a page wrap.
_AROUND = "\"'`\u2018\u2019\u201c\u201d,;"
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def visible(text: str) -> str:
    """Pasted text as it looks. Pages indent with no-break spaces, and chats put a fence around JSON."""
    return text.translate(_INVISIBLE).replace("\xa0", " ").strip().removeprefix("```json")


def unwrapped(text: str) -> str:
    """A hash, key or address without what copying it added."""
    return "".join(visible(text).split()).strip(_AROUND)


def hex_digits(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise ValueError(f"{what} must be hex text, not {type(text).__name__}")
    digits = text.strip()
    if digits[:2] in ("0x", "0X"):
        digits = digits[2:]
    if not _HEX_DIGITS.issuperset(digits):
        wrong = next(character for character in digits if character not in _HEX_DIGITS)
        raise ValueError(f"{what} is not hex: it contains {wrong!a}")
    return digits


def hex_bytes(text: str, what: str, size: int | None = None) -> bytes:
    """Read hex in either case, with or without `0x` and surrounding space. Errors name `what`."""
    digits = hex_digits(text, what)
    if size is not None and len(digits) != 2 * size:
        raise ValueError(f"{what} must be {2 * size} hex digits, not {len(digits)}")
    if len(digits) % 2:
        raise ValueError(f"{what} has an odd number of hex digits ({len(digits)})")
    return bytes.fromhex(digits)


def hex_number(text: str, what: str, bits: int) -> int:
    """Read a big-endian hex number of at most `bits` bits; leading zeros may be left out."""
    digits = hex_digits(text, what)
    if not 0 < len(digits) <= bits // 4:
        raise ValueError(f"{what} must be 1 to {bits // 4} hex digits, not {len(digits)}")
    return int(digits, 16)


def byte_count(text: str) -> int:
    """Read a size such as `512M`, `8 GiB` or `1.5gb`. Units are powers of 1024; a bare number is bytes."""
    number = text.strip().upper().removesuffix("B").removesuffix("I")
    unit = 1
    if number[-1:] in _BYTES_IN:
        number, unit = number[:-1], _BYTES_IN[number[-1]]
    try:
        size = int(float(number) * unit)
    except (ValueError, OverflowError):
        size = 0
    if size <= 0:
        raise ValueError(f"{text!a} is not a size such as 512M or 8G")
    return size


def seconds(text: str) -> float:
    """Read a duration such as `90`, `1.5s`, `10 min` or `1h30m`. A bare number is seconds."""
    import re

    spelt = text.strip().lower()
    part = r"(\d++\.?\d*+|\.\d++) *+([a-z]++)[ ,]*+"
    try:
        if re.fullmatch(f"(?:{part})++", spelt):
            total = sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(part, spelt))
        else:
            total = float(spelt)
    except (ValueError, KeyError):
        total = -1
    if not 0 <= total < float("inf"):
        raise ValueError(f"'{printable(text, 40)}' is not a duration such as 90, 30s, 10m or 1h30m")
    return total


def share(text: str) -> float:
    """Read a share above 0 and up to 1, such as `50%` or `0.5`."""
    spelt = text.strip()
    try:
        value = float(spelt[:-1]) / 100 if spelt.endswith("%") else float(spelt)
    except ValueError:
        value = 0
    if not 0 < value <= 1:
        raise ValueError(f"'{printable(text, 40)}' is not a share above 0 and up to 100%, such as 50% or 0.5")
    return value


def printable(text: str, limit: int = 500) -> str:
    """Outside text made safe for one line of a log or terminal: escapes shown, length bounded."""
    shown = text[:limit]
    if not shown.isprintable():
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)
    return shown + "..." if len(text) > limit else shown


def _scaled(value: float, base: int, units: tuple[str, ...]) -> str:
    power = 0
    while value >= base and power + 1 < len(units):
        value /= base
        power += 1
    places = 2 if value < 10 else 1 if value < 100 else 0
    return f"{value:.{places}f} {units[power]}"


def show_rate(hashes_per_second: float) -> str:
    return _scaled(hashes_per_second, 1000, ("H/s", "kH/s", "MH/s", "GH/s", "TH/s", "PH/s"))


def show_size(size: float) -> str:
    return _scaled(size, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def show_duration(seconds: float) -> str:
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
