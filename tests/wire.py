"""Parses a trace offset the protobuf wire level, without its schema."""

import zlib


def varint(data: bytes, offset: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[offset] & 127) << shift
        offset, shift = offset + 1, shift + 7
        if data[offset - 1] < 128:
            return value, offset


def fields(message: bytes):
    """The numbers and values of a protobuf message's fields."""
    offset = 0
    while offset < len(message):
        tag, offset = varint(message, offset)
        if tag & 7 == 0:
            value, offset = varint(message, offset)
        else:
            size, offset = (
                varint(message, offset) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], offset)
            )
            value, offset = message[offset : offset + size], offset + size
            assert len(value) == size, "the message is truncated"
        yield tag >> 3, value


def packets(trace: bytes) -> list[bytes]:
    """Every packet of a trace, taken out of its compressed block."""
    found = []
    for _, packet in fields(trace):
        block = dict(fields(packet)).get(50)
        found += packets(zlib.decompress(block)) if block else [packet]
    return found
