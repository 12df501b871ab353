"""Kafka's key hash, and the normal form of a UUID."""

import re
import struct

_M = 0x5BD1E995
_MASK = 0xFFFFFFFF
_WORD = struct.Struct("<I")
_UUID = re.compile(
    rb"(\{)?(H{8})(-?)(H{4})\3(H{4})\3(H{4})\3(H{12})(?(1)\})".replace(b"H", b"[0-9a-fA-F]")
)


def murmur2(data: bytes) -> int:
    """The hash that Kafka's Java client applies to keys."""
    state = 0x9747B28C ^ len(data)
    tail = len(data) & ~3
    word: int
    for (word,) in _WORD.iter_unpack(data[:tail]):
        mixed = word * _M & _MASK
        state = (state * _M ^ (mixed ^ mixed >> 24) * _M) & _MASK
    if tail < len(data):
        state = (state ^ int.from_bytes(data[tail:], "little")) * _M & _MASK
    state = (state ^ state >> 13) * _M & _MASK
    return state ^ state >> 15


def partition_for(key: bytes, count: int) -> int:
    """The partition that the Java client picks for `key`. A count of 0 is taken as 1."""
    return (murmur2(key) & 0x7FFFFFFF) % max(count, 1)


def normalize_uuid(text: bytes) -> bytes:
    """Spells a UUID in lower case with hyphens, and leaves anything else as it is.

    A UUID is 32 hexadecimal digits, with all four hyphens or none, with or without braces.
    """
    uuid = _UUID.fullmatch(text)
    return b"-".join(uuid.group(2, 4, 5, 6, 7)).lower() if uuid else text
