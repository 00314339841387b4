"""Who may use the server: a bearer token, and the web origins whose pages may call it."""

import hmac
from collections.abc import Iterable

from yarl import URL

from powsmith.nano.server.rpc import Refusal
from powsmith.text import printable


def _origin(text: str) -> str:
    """An origin as a browser spells it: lower case, with no default port and no slash."""
    if (spelt := text.strip().lower()) in ("*", "null", "file://"):  # Local files have the last two.
        return spelt
    try:
        url = URL(spelt)
        if url.path in ("", "/") and "*" not in text:
            return str(url.origin())
    except ValueError:
        pass
    raise ValueError(f"'{printable(text, 80)}' is not an origin such as https://wallet.example, null or *")


class Access:
    def __init__(self, token: str | None = None, origins: Iterable[str] = ()) -> None:
        if token == "":
            raise ValueError("the token is empty")
        if token and not all("!" <= character <= "~" for character in token):
            raise ValueError("the token must be one word of printable ASCII")
        self._token = token and token.encode()
        self._origins = frozenset(map(_origin, origins))

    @property
    def needs_token(self) -> bool:
        return self._token is not None

    @property
    def open_to_every_site(self) -> bool:
        """Any site can give a frame of its own the origin `null`."""
        return not self.needs_token and bool(self._origins & {"*", "null"})

    def check_origin(self, origin: str) -> None:
        """Refuse a page from elsewhere.

        Withholding the CORS grant is not enough: a page may POST plain text with no preflight, and the
        search would run though the page could not read the reply. Browsers put `Origin` on every POST,
        same-origin ones too, so this also stops a page whose name was rebound to this address.
        """
        if origin not in self._origins and not ("*" in self._origins and origin.isprintable()):
            raise Refusal(403, "Origin not allowed", "Allow it with --allow-origin")

    def check_token(self, authorization: str) -> None:
        if not self._token:
            return
        scheme, _, token = authorization.partition(" ")
        offered = token.strip().encode(errors="replace")
        if scheme.lower() != "bearer" or not hmac.compare_digest(offered, self._token):
            raise Refusal(401, "Unauthorized", "Send the header 'Authorization: Bearer TOKEN'")
