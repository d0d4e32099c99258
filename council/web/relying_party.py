"""The host for which passkeys are enrolled, and the origin at which they sign (H4)."""

import re
from typing import NamedTuple

from council.crypto import webauthn
from council.errors import BadInput

_PUBLIC_URL = re.compile(r"https://([a-z0-9.-]+)(?::([1-9][0-9]{0,4}))?/?")


class RelyingParty(NamedTuple):
    """`public_origin` is the origin of the HTTPS proxy, or "" for a server on localhost only."""

    host: str = webauthn.LOCAL_RELYING_PARTY
    public_origin: str = ""

    def get_origin(self, port: int | None) -> str:
        """Return the origin at which passkeys sign. `port` is that of the address on localhost."""
        return self.public_origin or f"http://{self.host}{'' if port in (None, 80) else f':{port}'}"

    def format_enrol_command(self, overseer: str) -> str:
        option = f" --public-url {self.public_origin}" if self.public_origin else ""
        return f"council key add --passkey{option} --as {overseer}"


def parse_public_url(url: str | None) -> RelyingParty:
    """Return the relying party of `url`, or of localhost for None. Raise `BadInput` if invalid."""
    if url is None:
        return RelyingParty()
    match = _PUBLIC_URL.fullmatch(url.strip().lower())
    if not (match and webauthn.is_relying_party(match[1].encode()) and int(match[2] or 0) < 2**16):
        raise BadInput(
            "bad-url",
            "--public-url must be an HTTPS URL with a host name, and no path or password. "
            "Browsers allow no passkey for an IP address.",
            "Write it like https://council.example.com.",
        )
    port = "" if match[2] in (None, "443") else f":{match[2]}"
    return RelyingParty(match[1], f"https://{match[1]}{port}")
