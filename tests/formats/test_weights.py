"""Shares in exported files follow the weights of the samples, not their number."""

import pytest
import readers
import schemas
from perfetto import stored
from readers import Firefox, Otlp, Pprof
from traces import MS, Trace

WEIGHTS_BY_LEAF = """
select f.name, cast(sum(c.value) as int) from stack_sample s
join stack_sample_counter c on c.stack_sample_id = s.id
join stack_profile_callsite site on site.id = s.callsite_id
join stack_profile_frame f on f.id = site.frame_id group by 1"""


# Perfetto's UI plots these as running totals.
PERF_COUNTER_VALUE_COUNT = """
select count(*) from counter join perf_counter_track t on t.id = track_id"""


def write_two_rates(unspool) -> list[str]:
    """One second at 49 Hz and one at 999 Hz."""
    for name, rate in ("slow", 49), ("fast", 999):
        trace = Trace().begin(frequency=rate, period=1000 * MS // rate).process(7, "app")
        for index in range(rate):
            trace.sample(name, f"leaf{index}")
        trace.write(unspool, name)
    return ["slow", "fast"]


def read_chromium(path):
    return readers.chromium_stacks(schemas.decode(schemas.ours("chromium.CallStackProfile"), path))


def read_perfprofd(path):
    record = schemas.decode(schemas.ours("perfprofd.Record"), path)
    return readers.perfprofd_stacks(record, lambda sample: sample.period)


@pytest.mark.parametrize(
    "format, read_stacks",
    [
        ("firefox", lambda path: Firefox(path).stacks()),
        ("pprof", lambda path: Pprof(path).stacks("cpu")),
        ("otlp", lambda path: Otlp(path).stacks("cpu")),
        ("chromium", read_chromium),
        ("perfprofd", read_perfprofd),
    ],
)
def test_merged_rates_keep_their_shares(unspool, format, read_stacks):
    unspool("convert", *write_two_rates(unspool), "--format", format, "-o", "merged")
    weights = sorted(read_stacks(unspool.directory / "merged").values())
    assert sum(weights[-49:]) / sum(weights) == pytest.approx(0.5, abs=0.001)


def test_folded_counts_in_the_shortest_period(unspool):
    stacks = unspool.stacks(*write_two_rates(unspool))
    for name in "slow", "fast":
        assert sum(count for stack, count in stacks.items() if name in stack) == 999


def test_perfetto_does_not_add_samples_of_different_rates(plain_unspool):
    plain_unspool("convert", *write_two_rates(plain_unspool), "-o", "merged")
    path = plain_unspool.directory / "merged"
    sources = stored.query(path, "select source, count(*) from stack_sample group by 1")
    assert sources == [("cpu_every_1001001_ns", 999), ("linux.perf", 49)]
    total = sum(weight for _, weight in stored.query(path, WEIGHTS_BY_LEAF))
    assert total == pytest.approx(1000 * MS, rel=1e-5)
    assert stored.query(path, PERF_COUNTER_VALUE_COUNT) == [(0,)]
    assert stored.problems(path) == {}


@pytest.mark.parametrize("format", ["perfetto", "perfetto-streaming"])
def test_perfetto_sums_the_weights_of_events(plain_unspool, format):
    trace = Trace().begin(event="page-faults", weight_is_time=0).process(7, "app")
    trace.sample("rare", weight=1, count=10).sample("frequent", weight=495, count=2)
    path = trace.write(plain_unspool, format=format)
    assert dict(stored.query(path, WEIGHTS_BY_LEAF)) == {"rare": 10, "frequent": 990}
    assert stored.query(path, PERF_COUNTER_VALUE_COUNT) == [(0,)]
    assert stored.problems(path) == {}
