"""Encodes trace packets without a schema, including invalid packets."""

import zlib

CLEARED, NEEDS_STATE = 1, 2
MAIN, OTHER = 1, 2


def encode_varint(number: int) -> bytes:
    number %= 1 << 64
    return (
        bytes([number])
        if number < 128
        else bytes([number & 127 | 128]) + encode_varint(number >> 7)
    )


def encode_field(number: int, *parts) -> bytes:
    """Encodes a varint field, or a length-delimited field of the concatenated `parts`."""
    if parts and isinstance(parts[0], int):
        return encode_varint(number << 3) + encode_varint(parts[0])
    content = b"".join(parts)
    return encode_varint(number << 3 | 2) + encode_varint(len(content)) + content


def encode_packet(sequence: int, *fields, flags=NEEDS_STATE) -> bytes:
    return encode_field(1, encode_field(10, sequence), encode_field(13, flags), *fields)


def encode_block(*packets) -> bytes:
    return encode_field(1, encode_field(50, zlib.compress(b"".join(packets))))


def encode_header(version=1) -> bytes:
    return encode_field(1, encode_field(9001, encode_field(1, version)))


def encode_interned(*entries) -> bytes:
    return encode_field(12, *entries)


def encode_stack(name: str, iid=1, frame=b"") -> bytes:
    return b"".join(
        [
            encode_field(5, encode_field(1, iid), encode_field(2, name.encode())),
            encode_field(6, encode_field(1, iid), encode_field(2, iid), frame),
            encode_field(7, encode_field(1, iid), encode_field(2, iid)),
        ]
    )


THREAD = encode_field(9000, encode_field(1, 1), encode_field(3, 7)) + encode_field(
    9001, encode_field(1, 1), encode_field(2, 1), encode_field(4, b"t")
)
RECORDING = encode_field(
    9001, encode_field(2, encode_field(4, b"cpu-clock"), encode_field(5, 1), encode_field(8, 1000))
)
SEGMENT = encode_packet(MAIN, RECORDING, encode_interned(THREAD, encode_stack("a")), flags=CLEARED)
END = encode_packet(MAIN, encode_field(9001, encode_field(6, 10**9)))
DESCRIPTOR = encode_packet(
    OTHER, encode_field(44, encode_field(1, 7), encode_field(2, 7), encode_field(6, 100))
)
OPEN_OTHER = encode_packet(OTHER, encode_interned(encode_stack("b")), flags=CLEARED)
DROPPED = encode_field(42, 1)


def encode_sample(sequence=MAIN, stack=1, thread=1, details=b"", time=None, more=b"") -> bytes:
    time = encode_field(8, 5) if time is None else time
    return encode_packet(
        sequence,
        time,
        encode_field(66, encode_field(4, stack)),
        encode_field(9000, encode_field(1, thread), details),
        more,
    )


def encode_streamed(stacks=(1,), deltas=(1,)) -> bytes:
    content = [encode_field(1, stack) for stack in stacks] + [
        encode_field(2, delta) for delta in deltas
    ]
    return encode_packet(OTHER, encode_field(54, *content), encode_field(9000, encode_field(1, 1)))


REJECTED_PACKETS = {
    "not a packet": lambda: b"\x12\x00" + END,
    "a malformed packet": lambda: encode_field(1, encode_field(66, 5)),
    "a block does not inflate": lambda: encode_field(1, encode_field(50, b"nonsense")),
    "a block inside a block": lambda: encode_block(encode_block(encode_sample())),
    "a packet is past the limit": lambda: b"\x0a" + encode_varint(1 << 40),
    "a block inflates past the limit": lambda: encode_block(encode_packet(MAIN) * (3 << 20)),
    "an id is far beyond": lambda: encode_packet(MAIN, encode_interned(encode_stack("x", 1 << 31))),
    "a stack is past the limit": lambda: encode_block(
        encode_packet(
            MAIN,
            encode_interned(
                encode_field(7, encode_field(1, 2), encode_field(2, 1) * ((1 << 20) + 1))
            ),
        )
    ),
    "limit of 4,096 sequences": lambda: encode_block(*map(encode_packet, range(5000))),
}
