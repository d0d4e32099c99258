"""OpenPGP armor and packets (RFC 4880, 4 to 6). Invalid input raises `CryptoParseError`."""

import binascii
import re
from collections.abc import Iterator
from functools import cache

from council.crypto.binary_reader import BinaryReader, decode_base64, encode_base64
from council.crypto.errors import CryptoParseError

SIGNATURE, PRIMARY_KEY, USER_ID, SUBKEY = 2, 6, 13, 14

_ARMOR = re.compile(
    rb"-----BEGIN PGP ([A-Z ]+)-----\n(?:(?:Version|Comment): [ -~]*\n)*\n"
    rb"((?:[A-Za-z0-9+/]{1,76}={0,2}\n)+)=([A-Za-z0-9+/]{4})\n-----END PGP \1-----\n?"
)


def encode_armor(label: bytes, data: bytes) -> bytes:
    """Return `data` in ASCII armor with the block type `label`."""
    template = b"-----BEGIN PGP %b-----\n\n%b=%b\n-----END PGP %b-----\n"
    return template % (label, binascii.b2a_base64(data, wrapcol=64), _compute_checksum(data), label)


def decode_armor(label: bytes, text: bytes) -> bytes:
    """Return the data in `text`, which must be one armored block of type `label`."""
    match = _ARMOR.fullmatch(text)
    if not match or match[1] != label:
        raise CryptoParseError("its ASCII armor is malformed")
    data = decode_base64(match[2])
    if _compute_checksum(data) != match[3]:
        raise CryptoParseError("its CRC-24 checksum does not match")
    return data


def encode_packet(tag: int, body: bytes) -> bytes:
    """Return a new-format packet with a five-byte length."""
    return bytes([0xC0 | tag, 0xFF]) + len(body).to_bytes(4) + body


def iter_packets(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the tag and body of each packet in `data`."""
    reader = BinaryReader(data)
    while not reader.is_at_end:
        header_byte = reader.read_int(1)
        if header_byte >= 0xC0:
            yield header_byte & 0x3F, _read_body(reader)
        elif header_byte >= 0x80 and header_byte & 3 != 3:
            yield header_byte >> 2 & 0xF, reader.read_string(1 << (header_byte & 3))
        else:
            raise CryptoParseError("it is not a sequence of OpenPGP packets")


def iter_subpackets(area: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the type, including its critical bit, and the value of each subpacket in `area`."""
    reader = BinaryReader(area)
    while not reader.is_at_end:
        if not (body := _read_body(reader)):
            raise CryptoParseError("it has an empty subpacket")
        yield body[0], body[1:]


def read_mpi(reader: BinaryReader) -> bytes:
    """Return the big-endian bytes of the next multiprecision integer."""
    bit_count = reader.read_int(2)
    value = reader.read_bytes((bit_count + 7) // 8)
    # Newer GnuPG keeps the leading zeros of a curve's numbers, and counts them.
    if bit_count != int.from_bytes(value).bit_length() and (bit_count % 8 or value[0]):
        raise CryptoParseError("it has an integer whose bit count does not match its value")
    return value


def _read_body(reader: BinaryReader) -> bytes:
    first_byte = reader.read_int(1)
    if first_byte < 192:
        return reader.read_bytes(first_byte)
    if first_byte < 224:
        return reader.read_bytes((first_byte - 192 << 8) + reader.read_int(1) + 192)
    if first_byte == 255:
        return reader.read_string()
    raise CryptoParseError("it has a packet with a partial body length")


def _compute_checksum(data: bytes) -> bytes:
    """Return the CRC-24 in base64. It adds no security, but GnuPG rejects an incorrect one."""
    table, crc = _build_crc_table(), 0xB704CE
    for byte in data:
        crc = (crc & 0xFFFF) << 8 ^ table[crc >> 16 ^ byte]
    return encode_base64(crc.to_bytes(3))


@cache
def _build_crc_table() -> list[int]:
    table = [byte << 16 for byte in range(256)]
    for _ in range(8):
        table = [crc << 1 ^ (0x1864CFB if crc & 0x800000 else 0) for crc in table]
    return table
