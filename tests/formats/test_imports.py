"""pprof and folded stacks as input."""

import gzip
import json

import pytest
from harness import Stacks
from test_exports import mixed  # noqa: F401
from trace_packets import encode_field, encode_varint
from traces import MS, Trace

FOLDED = "main;parse;read_[k] 3\nmain;work;tiny_[i] 5\nmain;run_[j];leaf_[i] 1\nmain 2\n"


def get_report(unspool, *arguments, **options) -> dict:
    return json.loads(unspool("report", *arguments, "--json", **options).stdout)


def get_self_weights(report: dict) -> dict:
    return {row["function"]: row["self"] for row in report["functions"] if row["self"]}


def get_error(unspool, content: bytes, *options) -> str:
    (unspool.directory / "in").write_bytes(content)
    result = unspool("report", "in", *options, check=False)
    assert result.returncode == 1 and not result.stdout
    return result.stderr


class Pprof:
    """Encodes a Profile as other producers do: strings last, and ids that are not dense."""

    FIRST_ID = 1 << 40

    def __init__(self, *types: tuple[str, str]):
        self.strings = [""]
        self.location_count = 0
        self.fields = [self.encode_type(1, *entry) for entry in types]

    def intern(self, text: str) -> int:
        if text not in self.strings:
            self.strings.append(text)
        return self.strings.index(text)

    def encode_type(self, number: int, name: str, unit: str) -> bytes:
        return encode_field(
            number, encode_field(1, self.intern(name)), encode_field(2, self.intern(unit))
        )

    def add_location(self, names: str, address=0, mapping=0) -> int:
        """`names` are the function and its inlined calls, with "/" between them."""
        self.location_count += 1
        location = self.FIRST_ID + 100 * self.location_count
        lines = []
        for index, name in enumerate(filter(None, names.split("/"))):
            function = encode_field(1, location + index)
            self.fields.append(encode_field(5, function, encode_field(2, self.intern(name))))
            lines.insert(0, encode_field(4, function, encode_field(2, 10 + index)))
        ids = encode_field(1, location) + encode_field(2, mapping) + encode_field(3, address)
        self.fields.append(encode_field(4, ids, *lines))
        return location

    def add_sample(self, stack: list, *values: int, **labels) -> "Pprof":
        ids = [self.add_location(entry) if isinstance(entry, str) else entry for entry in stack]
        parts = [encode_field(1, location) for location in reversed(ids)]
        parts.append(encode_field(2, b"".join(map(encode_varint, values))))
        for key, value in labels.items():
            is_text = isinstance(value, str)
            encoded = encode_field(2, self.intern(value)) if is_text else encode_field(3, value)
            parts.append(encode_field(3, encode_field(1, self.intern(key)), encoded))
        self.fields.append(encode_field(2, *parts))
        return self

    def encode(self) -> bytes:
        return b"".join(self.fields + [encode_field(6, text.encode()) for text in self.strings])

    def write(self, unspool, name="in"):
        (unspool.directory / name).write_bytes(gzip.compress(self.encode()))


@pytest.mark.parametrize("name", ["a.folded", "a.pb.gz"])
def test_exports_survive_a_round_trip(mixed, name):  # noqa: F811
    mixed("convert", "-o", name)
    mixed("convert", name, "-o", "again.pftrace")
    original, imported = get_report(mixed), get_report(mixed, name)
    expected = mixed.stacks()

    if name == "a.pb.gz":
        # pprof has no label for the losses of an unknown thread.
        expected[("[lost]",)] = expected.pop(("[unknown]", "[lost]"))
        # It identifies JIT code by its mapping, which this trace omits.
        expected = {tuple(n.removesuffix("_[j]") for n in s): w for s, w in expected.items()}
        assert imported["total"] == original["total"]
        assert imported["period_ns"] == original["period_ns"]
        assert imported["from"] == original["from"]
    assert mixed.stacks(name) == mixed.stacks("again.pftrace") == expected
    for key in "samples", "lost", "truncated":
        assert imported[key] == original[key] > 0


def test_pprof_round_trip_keeps_waits_and_threads(unspool):
    trace = Trace().begin(waits=1).process(7, "app").sample("main", "work", count=3)
    trace.thread(8, "io").sample("main", "read", wait="disk", weight=5 * MS).write(unspool)
    unspool("convert", "-o", "a.pb.gz")

    for options in [], ["--measure=off-cpu"], ["--thread=io"], ["--by=thread"]:
        original, imported = (get_report(unspool, *name, *options) for name in ([], ["a.pb.gz"]))
        for key in "measure", "measures", "total", "samples", "functions", "groups":
            assert imported.get(key) == original.get(key)


def test_pprof_types_units_and_labels(unspool):
    profile = Pprof(("objects", "count"), ("delay", "microseconds"), ("", "widgets"))
    profile.add_sample(["main", "_Z4worki/tiny"], 2, 1500, 7, tenant="blue", bytes=64)
    profile.add_sample(["main", "idle/other"], 0, 500, 1).add_sample([], 1, 0, 0).write(unspool)
    default, delay = get_report(unspool, "in"), get_report(unspool, "in", "--measure=delay")

    assert default["measures"] == ["objects", "delay", "value_3"]
    assert (default["measure"], default["unit"], default["total"]) == ("value_3", "widgets", 8)
    assert (delay["unit"], delay["total"]) == ("nanoseconds", 2 * MS)
    assert unspool.stacks("in", "--measure=objects") == {
        ("main", "work(int)", "tiny_[i]"): 2,
        ("[unknown]",): 1,
    }
    unspool("convert", "in", "-o", "out.pb.gz")
    exported = gzip.decompress((unspool.directory / "out.pb.gz").read_bytes())
    assert all(encode_field(6, text) in exported for text in (b"tenant", b"blue", b"bytes"))


def test_pprof_builds_that_share_addresses_keep_their_own_calls(unspool):
    for name in "old", "new":
        profile = Pprof(("cpu", "nanoseconds"))
        mapping = encode_field(1, 1) + encode_field(2, 0x1000)
        profile.fields.append(encode_field(3, mapping, encode_field(5, profile.intern("/bin/app"))))
        profile.add_sample([profile.add_location(f"main/{name}", 0x1010, 1)], MS)
        profile.add_sample([profile.add_location("", 0x1020, 1)], MS).write(unspool, name)

    report = get_report(unspool, "old", "new")
    assert get_self_weights(report) == {"old": MS, "new": MS, "app+0x20": 2 * MS}


def test_pprof_sample_count_past_the_limit_keeps_totals(unspool):
    profile = Pprof(("samples", "count"), ("cpu", "nanoseconds"))
    profile.add_sample(["main"], 10**10, 10**16).write(unspool)

    assert "each stack counts as one sample" in unspool("report", "in").stderr
    assert get_report(unspool, "in")["total"] == 10**16
    assert get_report(unspool, "in", "--measure=samples")["total"] == 10**10


def test_bad_pprof_is_refused_with_its_offset(unspool):
    def build(stack, *values):
        return Pprof(("cpu", "nanoseconds")).add_sample(stack, *values).encode()

    valid = build(["main"], 1)
    for content, message in [
        (valid[:-2], f"corrupt at byte {len(valid) - 6} (field 6 is truncated"),
        (valid[:-6], "expected a string index below 3, got 3"),
        (gzip.compress(valid)[:-4], f"truncated after byte {len(valid)}"),
        (build([5], 1), "corrupt at byte 8 (there is no Location with id 5"),
        (build([], 1, 2), "corrupt at byte 8 (expected 1 values in a sample, got 2"),
        (build([], -1), "at byte 8 has the negative value -1"),
        (build([], 2**63 - 1), "total of cpu is past 2^62"),
        (Pprof(*[("a", "b")] * 33).encode(), "expected 1 to 32 sample types, got 33"),
    ]:
        assert message in get_error(unspool, content)


@pytest.mark.parametrize(
    "content",
    [
        FOLDED.encode().rstrip(),
        b"\xef\xbb\xbf\r\n# comment\r\n" + FOLDED.replace("\n", " \t\r\n\r\n").encode(),
        FOLDED.replace("\n", "\r\n").encode("utf-16"),
        FOLDED.replace(" 5", "\t2.0\nunused 0\nmain;work;tiny_[i] 3").encode(),
        gzip.compress(FOLDED.encode(), mtime=0),
    ],
    ids=["plain", "windows", "utf16", "repeated", "gzip"],
)
def test_folded_stacks_as_people_save_them(unspool, content):
    result = unspool("convert", "-", "--format=folded", "-o", "-", input=content, text=False)

    assert Stacks.from_folded(result.stdout.decode()) == Stacks.from_folded(FOLDED)


def test_folded_first_name_is_a_thread_only_before_an_entry_point(unspool):
    (unspool.directory / "threads").write_text("app;_start;main 3\nio;poll 1\n")
    (unspool.directory / "functions").write_text("main;" + "deep;" * 2000 + "work 3\n")

    assert get_self_weights(get_report(unspool, "threads", "--thread=io")) == {"poll": 1}
    assert get_report(unspool, "functions", "--focus=main")["total"] == 3


def test_folded_files_merge_and_compare(unspool):
    (unspool.directory / "runs").mkdir()
    (unspool.directory / "runs/a.folded").write_text("main;work 1000\nmain;idle 100\n")
    (unspool.directory / "runs/b.folded").write_text("main;work 2000\nmain;idle 100\n")
    (unspool.directory / "periods").write_text("main;work 7500000\nmain;idle 250000\n")

    assert get_self_weights(get_report(unspool, "runs")) == {"work": 3000, "idle": 200}
    assert get_report(unspool, "periods")["samples"] == 31
    difference = json.loads(unspool("diff", "runs/a.folded", "runs/b.folded", "--json").stdout)
    assert difference["functions"][0]["function"] == "work"
    assert (difference["before"]["samples"], difference["after"]["samples"]) == (1100, 2100)


def test_bad_folded_stacks_are_refused_with_their_offset(unspool):
    for content, message in [
        (b"a;b 1\na;c", "corrupt at byte 6 (line 2: expected an integer count"),
        (b"a;b 1.5\n", "got '1.5'"),
        (b"a 1\nb %d\n" % 2**63, "byte 6 (line 2: expected a total below 2^63"),
        (b"a;" * 70_000 + b"b 1\n", "at most 65,536 frames"),
        (b"a;b 1 2\na;c 3 4\n", "two counts"),
    ]:
        assert message in get_error(unspool, content)
    assert "need the time of each sample" in get_error(unspool, b"a 1\n", "--from=1s")
