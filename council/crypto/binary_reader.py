"""Strict decoding of binary data and base64. Invalid input raises `CryptoParseError`."""

import binascii

from council.crypto.errors import CryptoParseError


class BinaryReader:
    """A cursor over `data`. Reading past the end raises `CryptoParseError`."""

    __slots__ = ("data", "offset")

    def __init__(self, data: bytes, offset: int = 0) -> None:
        self.data = data
        self.offset = offset

    @property
    def is_at_end(self) -> bool:
        return self.offset == len(self.data)

    def read_bytes(self, count: int) -> bytes:
        """Return the next `count` bytes."""
        start = self.offset
        self.offset = end = start + count
        if end > len(self.data):
            raise CryptoParseError(
                f"it is truncated: expected {count} bytes at offset {start}, "
                f"found {max(0, len(self.data) - start)}"
            )
        return self.data[start:end]

    def read_int(self, width: int) -> int:
        """Return the next `width` bytes as a big-endian unsigned integer."""
        return int.from_bytes(self.read_bytes(width))

    def read_string(self, width: int = 4) -> bytes:
        """Return the bytes that follow a length prefix of `width` bytes."""
        return self.read_bytes(int.from_bytes(self.read_bytes(width)))

    def check_at_end(self) -> None:
        """Raise `CryptoParseError` if any bytes are unread."""
        if not self.is_at_end:
            raise CryptoParseError(f"it has trailing bytes after offset {self.offset}")


def encode_base64(data: bytes) -> bytes:
    """Return `data` as padded base64 on one line."""
    return binascii.b2a_base64(data, newline=False)


def decode_base64(text: bytes) -> bytes:
    """Return the bytes of `text`, which must be canonical base64 apart from line feeds."""
    try:
        return binascii.a2b_base64(text, ignorechars=b"\n", canonical=True)
    except binascii.Error as error:
        raise CryptoParseError("its base64 is invalid") from error
