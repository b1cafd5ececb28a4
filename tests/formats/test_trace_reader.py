"""The trace reader, on synthetic packets and on truncated, corrupt or foreign files."""

import gzip
import os
import random
import re
import zlib

import pytest
from harness import Stacks
from trace_packets import (
    CLEARED,
    DESCRIPTOR,
    DROPPED,
    END,
    MAIN,
    OPEN_OTHER,
    OTHER,
    REJECTED_PACKETS,
    SEGMENT,
    encode_block,
    encode_field,
    encode_header,
    encode_interned,
    encode_packet,
    encode_sample,
    encode_stack,
    encode_streamed,
)
from traces import Trace, synthesize


def convert(unspool, data: bytes):
    (unspool.directory / "in").write_bytes(data)
    return unspool("convert", "in", "--format", "folded", "-o", "-", check=False)


def get_leaf_weights(result) -> dict[str, int]:
    assert result.returncode == 0, result.stderr
    return {stack[-1]: count for stack, count in Stacks.from_folded(result.stdout).items()}


NO_STATE = "whose sequence had no valid state"
NO_TIME = "without a timestamp"
UNKNOWN = "with an unknown id"
INVALID = "with an invalid value"
RULES = {
    "ids belong to a sequence": (
        [OPEN_OTHER, encode_sample(), encode_sample(OTHER)],
        {"a": 1, "b": 1},
        "",
    ),
    "another sequence's id is unknown": (
        [encode_packet(OTHER, flags=CLEARED), encode_sample(OTHER), encode_sample()],
        {"a": 1},
        f"1 {UNKNOWN}",
    ),
    "state is invalid at the start": (
        [
            encode_packet(OTHER, encode_interned(encode_stack("x"))),
            encode_sample(OTHER),
            OPEN_OTHER,
            encode_sample(OTHER),
        ],
        {"b": 1},
        f"1 {NO_STATE}",
    ),
    "state is invalid after packet loss until a clear": (
        [
            OPEN_OTHER,
            encode_sample(OTHER, more=DROPPED),
            encode_sample(OTHER),
            encode_sample(),
            OPEN_OTHER,
            encode_sample(OTHER),
        ],
        {"a": 1, "b": 1},
        f"2 {NO_STATE}",
    ),
    "a clear overrides a loss in its packet": (
        [
            encode_packet(OTHER, DROPPED, encode_interned(encode_stack("b")), flags=CLEARED),
            encode_sample(OTHER),
        ],
        {"b": 1},
        "",
    ),
    "a clear invalidates ids": (
        [OPEN_OTHER, encode_packet(OTHER, flags=CLEARED), encode_sample(OTHER)],
        {},
        f"1 {UNKNOWN}",
    ),
    "a segment clears every sequence": (
        [OPEN_OTHER, SEGMENT, encode_sample(OTHER)],
        {},
        f"1 {NO_STATE}",
    ),
    "the first definition is used": (
        [encode_sample(more=encode_interned(encode_stack("x")))],
        {"a": 1},
        "",
    ),
    "deltas count only after a thread descriptor": (
        [OPEN_OTHER, encode_streamed(), DESCRIPTOR, encode_streamed((1, 1), (1, -1))],
        {"b": 2},
        f"1 {NO_TIME}",
    ),
    "a clear invalidates the thread descriptor": (
        [OPEN_OTHER, DESCRIPTOR, OPEN_OTHER, encode_streamed()],
        {},
        f"1 {NO_TIME}",
    ),
    "a stack id needs a delta": (
        [OPEN_OTHER, DESCRIPTOR, encode_streamed((1, 1, 1))],
        {"b": 1},
        f"2 {NO_TIME}",
    ),
    "a sample needs a timestamp on a known clock": (
        [encode_sample(time=b""), encode_sample(time=encode_field(8, 5) + encode_field(58, 64))],
        {},
        f"2 {NO_TIME}",
    ),
    "unknown ids": (
        [
            encode_sample(stack=0),
            encode_sample(stack=1 << 32 | 1),
            encode_sample(thread=2),
            encode_sample(details=encode_field(6, 9)),
        ],
        {},
        f"4 {UNKNOWN}",
    ),
    "a stack with an unknown or invalid frame is unknown": (
        [
            encode_sample(
                stack=2,
                more=encode_interned(
                    encode_field(7, encode_field(1, 2), encode_field(2, 1), encode_field(2, 9))
                ),
            ),
            encode_sample(
                stack=3, more=encode_interned(encode_stack("x", 3, frame=encode_field(7, 99)))
            ),
            encode_sample(
                stack=4, more=encode_interned(encode_stack("x", 4, frame=encode_field(3, 9)))
            ),
        ],
        {},
        f"3 {UNKNOWN}",
    ),
    "enums and times are checked": (
        [encode_sample(time=encode_field(8, -1))]
        + [encode_sample(details=encode_field(number, 256)) for number in (3, 4, 8, 5)]
        + [
            encode_packet(
                MAIN, encode_field(9001, encode_field(3, encode_field(2, 1), encode_field(6, 256)))
            )
        ],
        {},
        f"6 {INVALID}",
    ),
    "unknown fields are passed over": (
        [encode_sample(more=encode_field(777, b"new") + encode_field(778, 1))],
        {"a": 1},
        "",
    ),
    "one warning has all counts": (
        [encode_sample(OTHER), encode_sample(stack=9), encode_sample(stack=9)],
        {},
        f"1 {NO_STATE}, 2 {UNKNOWN}",
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_incremental_state(unspool, rule):
    packets, expected, skipped = RULES[rule]
    result = convert(unspool, encode_header() + SEGMENT + encode_block(*packets) + END)

    assert get_leaf_weights(result) == expected
    assert result.stderr == (skipped and f"unspool: warning: skipped events in in: {skipped}\n")


@pytest.mark.parametrize("message", REJECTED_PACKETS)
def test_corrupt_and_oversized_input_is_rejected(unspool, message):
    result = convert(unspool, encode_header() + SEGMENT + REJECTED_PACKETS[message]() + END)

    assert result.returncode == 1
    assert f"in: it is corrupt at byte {len(encode_header() + SEGMENT)} (" in result.stderr
    assert message in result.stderr


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is empty"),
        (encode_header(99) + SEGMENT, "format version 99"),
        (b"heap profile: 1: 2 [3: 4] @ heap/5\n", "legacy pprof"),
        (gzip.compress(b"x", mtime=0), "gzip"),
        (b"\x7fELF\2\1\1\0", "ELF"),
        (b'\n {"traceEvents": []}', "JSON"),
        (b"<!doctype html>", "HTML"),
        (b"hello\n", "seems to be text"),
        (encode_packet(1, encode_field(8, 1)), "another program's Perfetto trace"),
        (bytes(100), "binary data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_file_types_are_identified(unspool, data, message):
    (unspool.directory / "in").write_bytes(data)
    result = unspool("convert", "in", "-o", "out.pftrace", check=False)

    assert result.returncode == 1
    assert message in result.stderr
    assert os.listdir(unspool.directory) == ["in"]


def test_trailing_zeros_are_treated_as_truncation(unspool):
    complete = encode_header() + encode_block(SEGMENT, encode_sample())
    for tail in [b"", encode_block(encode_sample(), encode_sample(), END)[:9], b"\x0a\x20"]:
        result = convert(unspool, complete + tail + bytes(5000))

        assert get_leaf_weights(result) == {"a": 1}
        assert "is truncated" in result.stderr


@pytest.mark.parametrize("format", ["perfetto", "perfetto-streaming"])
def test_pipes_and_joined_files(unspool, format):
    data = synthesize(unspool, 20_000, 3000, format=format).read_bytes()
    command = ["convert", "-", "--format", "folded", "-o", "-"]
    result = unspool(*command, input=data * 2, text=False)

    assert Stacks.from_folded(result.stdout.decode()).total() == 40_000
    assert result.stderr == b""


def test_long_names_and_deep_stacks_survive(unspool):
    name = random.Random(1).randbytes(400_000).hex()
    Trace().sample(name, *["f"] * 100_000).sample("after").write(unspool)

    assert unspool.stacks() == {("app", name, *["f"] * 100_000): 1, ("app", "after"): 1}


def get_inflated_size(data: bytes) -> int:
    """Returns the total uncompressed size of the blocks in `data`."""
    starts = [match.end() for match in re.finditer(rb"\x92\x03[\x80-\xff]*.(?=\x78)", data, re.S)]
    return sum(len(zlib.decompress(data[start:])) for start in starts)


def test_usual_weights_and_steady_annotations_cost_nothing(unspool):
    def measure_size(**settings):
        return get_inflated_size(
            Trace().sample("a", count=1000, **settings).write(unspool).read_bytes()
        )

    assert measure_size(weight=5) == measure_size() + 2 * 1000
    assert measure_size(phase="running", activities={1: "gc"}) < measure_size() + 400
