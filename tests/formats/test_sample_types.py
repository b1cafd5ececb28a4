"""Views and exports take names, units and aggregation from the trace's table of sample types."""

import json

import pytest
from harness import Stacks
from perfetto import stored
from readers import Firefox, Otlp, Pprof
from traces import MS, Trace

KIB = 1024
SECOND = 1000 * MS
ALLOCATED = {("main", "parse"): 300 * KIB, ("main", "index"): 100 * KIB}


def build_trace(parse_count=300, type_order=1) -> Trace:
    """CPU time, waits, bytes with labels and a related stack, and timed calls."""
    trace = Trace()
    types = [("alloc_space", "bytes", "sum"), ("call", "nanoseconds", "duration")]
    for name, unit, aggregation in types[::type_order]:
        trace.type(name, unit, aggregation=aggregation)
    trace.begin(waits=1).process(7, "app")
    trace.sample("main", "serve", type="call", weight=100 * MS, time=SECOND)
    trace.sample("main", "compute", count=20).sample("main", "lock", wait="lock", weight=5 * MS)
    labels = {"pool": "tokens", "size": (KIB, "bytes")}
    trace.sample("main", "parse", type="alloc_space", weight=KIB, count=parse_count, labels=labels)
    related = {"related": ("worker", "request"), "related_tid": 8, "related_name": "pool"}
    return trace.sample("main", "index", type="alloc_space", weight=KIB, count=100, **related)


def run_json(unspool, *arguments) -> dict:
    result = unspool(*arguments, "--json")
    assert not result.stderr
    return json.loads(result.stdout)


def get_self_weights(report: dict, key="self") -> dict[str, int]:
    return {row["function"]: row[key] for row in report["functions"] if row[key]}


def convert(unspool, name: str, *arguments):
    unspool("convert", *arguments, "-o", name)
    return unspool.directory / name


@pytest.fixture
def unspool(plain_unspool):
    build_trace().write(plain_unspool)
    return plain_unspool


@pytest.mark.parametrize("spelling", ["alloc_space", "alloc-space", "Alloc-Space"])
def test_report_sums_only_the_selected_type(unspool, spelling):
    report = run_json(unspool, "report", "--measure", spelling)
    assert (report["measure"], report["unit"]) == ("alloc_space", "bytes")
    assert (report["total"], report["samples"]) == (400 * KIB, 400)
    assert get_self_weights(report) == {"parse": 300 * KIB, "index": 100 * KIB}
    assert "threads" not in report


def test_other_types_are_not_wall_time(unspool):
    report = run_json(unspool, "report")
    assert (report["measure"], report["total"], report["samples"]) == ("wall", 25 * MS, 21)
    assert report["measures"] == ["cpu", "off-cpu", "alloc_space", "call", "wall"]
    assert report["threads"][0]["cpu"] == pytest.approx(0.8)
    assert "Also recorded (--measure): alloc_space, call" in unspool("report").stdout


def test_report_prints_the_unit(unspool):
    text = unspool("report", "--measure=alloc-space").stdout
    assert text.startswith("400 KiB of alloc_space in ")
    assert "Size" in text and "300 KiB" in text and "Hz" not in text


def test_unknown_measure_lists_the_valid_names(unspool):
    result = unspool("report", "--measure=heap", check=False)
    assert result.returncode == 1
    assert "'heap'; expected one of: cpu, off-cpu, alloc_space, call, wall" in result.stderr


def test_time_range_clips_only_durations(unspool):
    arguments = "report", "--to=50ms", "--measure"
    assert run_json(unspool, *arguments, "call")["total"] == 50 * MS
    assert run_json(unspool, *arguments, "alloc_space")["total"] == 24 * KIB


def test_losses_count_under_their_own_type(unspool):
    build_trace().loss(4, weight=4 * KIB, type="alloc_space").write(unspool)
    assert run_json(unspool, "report")["lost"] == 0
    report = run_json(unspool, "report", "--measure=alloc_space")
    assert (report["lost"], get_self_weights(report)["[lost]"]) == (4, 4 * KIB)


def test_diff_matches_types_by_name(unspool):
    build_trace(parse_count=900, type_order=-1).write(unspool, "after")
    arguments = "diff", "unspool.pftrace", "after", "--measure=alloc_space"
    difference = run_json(unspool, *arguments)
    assert (difference["change"], difference["is_noise"]) == (600 * KIB, False)
    assert get_self_weights(difference, "self_change") == {"parse": 600 * KIB}
    assert "change  +600 KiB (+150.0%)" in unspool(*arguments).stdout


def test_merge_matches_types_by_name(unspool):
    other = Trace().type("alloc_space", "bytes").begin(start=9 * SECOND, period=2 * MS)
    other.sample("main", "parse", type="alloc_space", weight=KIB).write(unspool, "other")
    arguments = "unspool.pftrace", "other", "--measure=alloc_space"
    assert run_json(unspool, "report", *arguments)["total"] == 401 * KIB
    assert Firefox(convert(unspool, "out.json.gz", *arguments)).stacks().total() == 401 * KIB


def test_different_units_are_not_added(unspool):
    Trace().type("alloc_space", "pages").begin(start=9 * SECOND).sample("f").write(unspool, "other")
    for command in "report", "diff":
        result = unspool(command, "unspool.pftrace", "other", check=False)
        assert result.returncode == 1
        assert "alloc_space" in result.stderr and "pages" in result.stderr


def test_trace_without_a_perf_event_uses_its_default_type(unspool):
    trace = Trace().type("objects", "count").type("energy", "joules", default=1).begin(event="")
    trace.sample("a", weight=3).sample("b", type="energy", weight=1200).write(unspool)
    assert unspool("report").stdout.startswith("1,200 joules of energy in ")
    assert unspool("report", "--measure=cpu", check=False).returncode == 1
    profile = Pprof(convert(unspool, "out.pb.gz"))
    assert (profile.types, profile.default) == (
        [("objects", "count"), ("energy", "joules")],
        "energy",
    )


@pytest.mark.parametrize("format", ["perfetto", "perfetto-streaming"])
def test_types_labels_and_related_stacks_survive_conversion(unspool, format):
    convert(unspool, "first", "--format", format)
    convert(unspool, "second", "first")
    profile = Pprof(convert(unspool, "out.pb.gz", "second"))
    names = ["samples", "cpu", "off_cpu", "alloc_space", "call", "wall"]
    assert [name for name, _ in profile.types] == names
    assert dict(profile.types)["alloc_space"] == "bytes"
    assert profile.stacks("alloc_space") == ALLOCATED
    assert profile.stacks("wall").total() == 25 * MS
    labels = {profile.lines(each)[-1][0]: profile.labels(each) for each in profile.profile.sample}
    assert labels["parse"].items() >= {"pool": "tokens", "size": KIB}.items()
    related = {"related_tid": 8, "related_thread": "pool", "related_function": "request"}
    assert labels["index"].items() >= related.items()
    assert "pool" not in labels["index"] and "related_tid" not in labels["parse"]


def test_exports_have_the_weights_and_unit(unspool):
    option = "--measure=alloc_space"
    folded = Stacks.from_folded(convert(unspool, "out.folded", option).read_text())
    assert {stack[1:]: weight for stack, weight in folded.items()} == ALLOCATED
    firefox = Firefox(convert(unspool, "out.json.gz", option))
    assert firefox.stacks() == ALLOCATED
    assert firefox.threads[0]["samples"]["weightType"] == "bytes"
    otlp = Otlp(convert(unspool, "out.otlp", option))
    assert [otlp.kind(profile) for _, profile in otlp.profiles()] == [("alloc_space", "bytes")]
    assert otlp.stacks("alloc_space") == ALLOCATED
    assert "400 KiB of alloc_space in 400" in convert(unspool, "out.svg", option).read_text()


def test_perfetto_has_a_source_for_each_type(unspool):
    query = """
    select s.source, t.name, cast(sum(c.value) as int) from stack_sample s
    join stack_sample_counter c on c.stack_sample_id = s.id
    join stack_sample_counter_track t on t.id = c.track_id group by 1, 2"""
    path = unspool.directory / "unspool.pftrace"
    assert stored.query(path, query) == [
        ("alloc_space", "alloc_space (bytes)", 400 * KIB),
        ("call", "call (nanoseconds)", 100 * MS),
        ("wall_clock", "cpu (ns)", 20 * MS),
        ("wall_clock", "lock (ns)", 5 * MS),
        ("wall_clock", "off-cpu (ns)", 5 * MS),
        ("wall_clock", "wall-clock time (ns)", 25 * MS),
    ]
    query = (
        "include perfetto module stacks.cpu_profiling; select count(*) from cpu_profiling_samples"
    )
    assert stored.query(path, query) == [(20,)]
    assert stored.problems(path) == {}
