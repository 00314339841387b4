"""A server that complains often repeats the request, password and all, escaped in its own way."""

import base64
import functools
import html.entities
import re

from powsmith.text import printable

_SHORT = 3  # Such a password occurs in many words, so it is hidden only where it stands alone.
_BACKSLASHES = r"\\{1,4}"  # Text may have been escaped up to three times over.
_CONTROLS = {"\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_LONGEST_ESCAPE = 32


def _spellings(character: str) -> str:
    """A pattern for one character in JSON, Python, a URL or HTML, or decoded as the wrong encoding."""
    if character.isascii() and character.isalnum():
        return character
    if character[0] == "\\":  # A run of them is matched as one, or every way to divide it would be tried.
        return rf"(?:\\u005c|\\x5c|\\|%(?:25)?5c|&#92;){{1,{8 * len(character)}}}"
    code, utf8 = ord(character), character.encode(errors="surrogatepass")
    utf16 = re.findall("....", character.encode("utf-16-be", "surrogatepass").hex())
    forms = [
        "".join(f"{_BACKSLASHES}u{unit}" for unit in utf16),
        "".join(rf"(?:%(?:25)?|{_BACKSLASHES}x){byte:02x}" for byte in utf8),
        "".join(f"{_BACKSLASHES}u{byte:04x}" for byte in utf8),
        rf"{_BACKSLASHES}(?:x{code:02x}|U{code:08x})",
        rf"&#0*{code};|&#x0*{code:x};|&{html.entities.codepoint2name.get(code, 'apos')};",
        rf"\\{{0,7}}{re.escape(character)}",
    ]
    if character in _CONTROLS:
        forms.append(_BACKSLASHES + _CONTROLS[character])
    if character == " ":
        forms.append(r"\+")
    if not character.isascii():
        forms += [re.escape(utf8.decode(wrong, "replace")) for wrong in ("latin-1", "cp1252")]
        forms.append("[?\ufffd]{1,4}")
    return f"(?:{'|'.join(forms)})"


def _in_base64(secret: bytes) -> list[str]:
    """The digits that the secret alone decides, at each of the three offsets that a user's name leaves it."""
    return [
        base64.b64encode(bytes(offset) + secret).decode()[skipped : (offset + len(secret)) * 4 // 3]
        for offset, skipped in ((0, 0), (1, 2), (2, 3))
    ]


@functools.lru_cache(maxsize=64)
def _pattern(secret: str) -> re.Pattern[str]:
    spelt = "".join(map(_spellings, re.findall(r"\\+|.", secret, re.DOTALL)))
    if len(secret) <= _SHORT:
        return re.compile(rf"(?<![a-z0-9]){spelt}(?![a-z0-9])", re.IGNORECASE)
    raw = secret.encode(errors="surrogatepass")
    encoded = [rf"[a-z0-9+/]?{re.escape(digits)}[a-z0-9+/]?=*" for digits in _in_base64(raw)]
    return re.compile("|".join([spelt, raw.hex(), *encoded]), re.IGNORECASE)


def redact(text: str, *secrets: str) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = _pattern(secret).sub("***", text)
    return text


def quote(words: object, *secrets: str, limit: int = 500) -> str:
    """Outside text made fit for a log or an error: one bounded line, with no spelling of the secrets."""
    # Cutting comes last, or it could leave the first half of a secret. A long text is spared the search.
    text = str(words)
    reach = limit * _LONGEST_ESCAPE + _LONGEST_ESCAPE * max(map(len, secrets), default=0)
    return printable(redact(text[:reach], *secrets), limit)
