"""The errors that parsing a key or a signature raises.

Handlers in this package catch only these, so a bug is never reported as an invalid key.
"""


class CryptoParseError(ValueError):
    """A key or signature is malformed, weak or unsupported.

    The message is a lower-case clause, which callers put after "cannot be used: ".
    """


class NoSigningKeyError(CryptoParseError):
    """The certificate has no unrevoked key with the signing flag."""
