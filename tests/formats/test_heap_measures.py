"""The five heap measures, derived from the blocks and frees of synthetic traces."""

import json
import math

import pytest
from harness import Stacks
from perfetto import stored
from readers import Otlp, Pprof
from traces import MS, START, Trace

KIB = 1024
SECOND = 1000 * MS
EXPECTED = {
    "alloc_space": {"cache": 96 * KIB, "parse": 800 * KIB, "arena": 400 * KIB},
    "alloc_objects": {"cache": 96, "parse": 2, "arena": 1},
    "inuse_space": {"cache": 96 * KIB, "arena": 100 * KIB},
    "inuse_objects": {"cache": 96, "arena": 1},
    "peak_space": {"cache": 32 * KIB, "parse": 500 * KIB, "arena": 400 * KIB},
}


def get_time(seconds: float) -> int:
    return START + round(seconds * SECOND)


def allocate(trace: Trace, block: int, site: str, kib: int, seconds: float, **settings):
    settings = {"type": "alloc_space", "time": get_time(seconds)} | settings
    trace.sample("main", site, block=block, weight=kib * KIB, **settings)


def build_trace() -> Trace:
    """Block 4 arrives late, as a deferred sample does. The tables are cleared midway."""
    trace = Trace().begin(heap=1).process(7, "app")
    trace.sample("main", "compute", count=20)
    allocate(trace, 1, "cache", 32, 1, size=KIB)
    allocate(trace, 2, "parse", 500, 2)
    trace.heap("free", 2, time=get_time(4))
    allocate(trace, 4, "arena", 400, 3)
    trace.clear().heap("shrink", 4, size=100 * KIB, time=get_time(5))
    allocate(trace, 5, "parse", 300, 6)
    allocate(trace, 6, "cache", 64, 7, size=KIB)
    return trace.heap("free", 5, time=get_time(8)).end(time=get_time(10))


def report(unspool, *arguments) -> dict:
    result = unspool("report", *arguments, "--json")
    assert not result.stderr
    return json.loads(result.stdout)


def get_sites(unspool, *arguments) -> dict[str, int]:
    rows = report(unspool, *arguments)["functions"]
    return {row["function"]: row["self"] for row in rows if row["self"]}


def index_by_leaf(stacks) -> dict[str, int]:
    return {stack[-1]: weight for stack, weight in stacks.items()}


@pytest.fixture
def trace_path(unspool):
    return build_trace().write(unspool)


def test_report_has_each_measure(unspool, trace_path):
    for measure, expected in EXPECTED.items():
        assert get_sites(unspool, "--measure", measure.replace("_", "-")) == expected
    assert report(unspool)["measure"] == "inuse_space"
    assert get_sites(unspool, "--measure", "cpu") == {"compute": 20 * MS}


def test_time_range_selects_blocks_that_are_still_held(unspool, trace_path):
    assert get_sites(unspool, "--to", "3.5") == EXPECTED["peak_space"]
    assert get_sites(unspool, "--to", "4.5") == {"cache": 32 * KIB, "arena": 400 * KIB}
    held = get_sites(unspool, "--from", "2.5", "--to", "7.5")
    assert held == {"arena": 100 * KIB, "parse": 300 * KIB, "cache": 64 * KIB}


def test_report_shows_size_over_time_and_sampling_error(unspool, trace_path):
    heap = report(unspool)["heap"]
    assert (heap["peak_bytes"], heap["peak_ns"]) == (932 * KIB, 3 * SECOND)
    sizes = [heap["sizes"][round(s * SECOND) // heap["bin_ns"]] // KIB for s in (0, 2.5, 4.5, 9)]
    assert sizes == [0, 532, 432, 196]
    assert heap["standard_error"] == round(KIB * math.sqrt(32 * 31 + 64 * 63))
    text = unspool("report").stdout
    assert "█" in text and "peak 932 KiB at 3" in text and "Sampling error of the total" in text


def test_exports_have_the_standard_types(unspool, trace_path):
    for name, reader in ("heap.pb.gz", Pprof), ("heap.otlp", Otlp):
        unspool("convert", "-o", name, "--format", "pprof" if reader is Pprof else "otlp")
        profile = reader(unspool.directory / name)
        assert {kind: index_by_leaf(profile.stacks(kind)) for kind in EXPECTED} == EXPECTED
    assert Pprof(unspool.directory / "heap.pb.gz").default == "inuse_space"
    folded = unspool("convert", "--format", "folded", "-o", "-", "--measure", "peak-space").stdout
    assert index_by_leaf(Stacks.from_folded(folded)) == EXPECTED["peak_space"]


def test_conversion_to_a_trace_keeps_the_blocks(unspool, trace_path):
    unspool("convert", "-o", "copy.pftrace")
    for measure, expected in EXPECTED.items():
        assert get_sites(unspool, "copy.pftrace", "--measure", measure) == expected


def test_perfetto_reads_the_same_totals(plain_unspool):
    path = build_trace().write(plain_unspool)
    rows = stored.query(
        path,
        """select f.name, sum(max(size, 0)), sum(max(count, 0)), sum(size), sum(count)
        from heap_profile_allocation a join stack_profile_callsite c on c.id = a.callsite_id
        join stack_profile_frame f on f.id = c.frame_id group by 1""",
    )
    for column, measure in enumerate(list(EXPECTED)[:4], 1):
        assert {row[0]: row[column] for row in rows if row[column]} == EXPECTED[measure]
    assert not stored.problems(path)


def test_diff_compares_memory_in_use(unspool, trace_path):
    trace = Trace().begin(heap=2).process(7, "app")
    allocate(trace, 1, "cache", 196, 1)
    trace.end(time=get_time(10)).write(unspool, "after.pftrace")
    difference = json.loads(unspool("diff", trace_path, "after.pftrace", "--json").stdout)
    assert difference["before"]["measure"] == "inuse_space"
    assert difference["before"]["total"] == difference["after"]["total"] == 196 * KIB
    assert get_sites(unspool, trace_path, "after.pftrace") == {
        "cache": 292 * KIB,
        "arena": 100 * KIB,
    }


def test_memory_held_at_exit_counts_only_if_no_process_remains(unspool):
    trace = Trace().begin(heap=1).process(7, "worker")
    allocate(trace, 1, "leak", 8, 1)
    trace.heap("exit", 1, time=get_time(2)).process(8, "server")
    allocate(trace, 2, "table", 4, 3)
    trace.end(time=get_time(4)).write(unspool)
    assert get_sites(unspool) == {"table": 4 * KIB}
    assert "Left out: 8" in unspool("report").stdout
    assert get_sites(unspool, "--pid", "7") == {"leak": 8 * KIB}
    assert get_sites(unspool, "--to", "2.5") == {}
    assert get_sites(unspool, "--measure", "peak-space") == {"leak": 8 * KIB}


def test_report_says_what_is_unknown(unspool):
    trace = Trace().begin(heap=1, attached=1).process(7, "app")
    allocate(trace, 1, "unknown_state", 8, 1)
    trace.heap("untrack", 1, time=get_time(2)).loss(2, type="alloc_space", weight=16 * KIB)
    trace.process(8, "static").sample("main").write(unspool)
    result = report(unspool)
    assert result["total"] == 0
    assert result["heap"]["unobserved"] == ["static"]
    assert (result["heap"]["untracked_bytes"], result["heap"]["lost_bytes"]) == (8 * KIB, 16 * KIB)
    text = unspool("report").stdout
    for phrase in "observed in: static", "frees were lost", "samples were lost", "is unknown":
        assert phrase in text


def test_files_of_one_session_count_each_block_once(unspool):
    """Block 2 is freed in a file that is missing, so only its absence from the last shows that."""
    first = Trace().begin(heap=1).process(7, "app")
    allocate(first, 1, "table", 8, 1)
    allocate(first, 2, "buffer", 32, 2)
    first.end(time=get_time(60)).write(unspool, "first.pftrace")
    last = Trace().begin(heap=1, start=get_time(120), realtime=1_700_000_120 * SECOND)
    allocate(last.process(7, "app"), 1, "table", 8, 1, type="inuse_space")
    allocate(last, 3, "table", 4, 130)
    last.end(time=get_time(180)).write(unspool, "last.pftrace")
    both = ("first.pftrace", "last.pftrace")
    assert get_sites(unspool, *both) == get_sites(unspool, "last.pftrace") == {"table": 12 * KIB}
    allocated = get_sites(unspool, *both, "--measure", "alloc-space")
    assert allocated == {"table": 12 * KIB, "buffer": 32 * KIB}
    assert get_sites(unspool, *both, "--to", "100") == {"table": 8 * KIB, "buffer": 32 * KIB}
    assert get_sites(unspool, *both, "--from", "100") == {"table": 4 * KIB}
