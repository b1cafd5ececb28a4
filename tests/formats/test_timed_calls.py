"""`report --latency`, `--slower-than`, call slices and the flame chart, on synthetic traces."""

import perfetto
from traces import MS, START, Trace
from view.viewing import run_failing, run_json

UNWOUND, UNTIMED, LOST = 1, 2, 3
SLICES = f"""
select s.name, tid, s.depth, (s.ts - {START} + 500) / 1000, (s.dur + 500) / 1000
from slice s join thread_track t on t.id = s.track_id join thread using (utid)
where t.name not like 'Waits%' order by s.ts"""


def at(milliseconds) -> int:
    return START + int(milliseconds * MS)


def sum_by_leaf(unspool, *options) -> dict[str, int]:
    stacks = unspool.stacks("unspool.pftrace", *options)
    return {stack[-1]: weight for stack, weight in stacks.items()}


def query_slices(trace) -> list[tuple]:
    assert not perfetto.problems(trace, perfetto.get_stored_output)
    return perfetto.query(trace, SLICES, perfetto.get_stored_output)


def test_percentiles_histogram_and_outcomes(unspool):
    trace = Trace().process(7, "app").sample("main")
    for i in range(1, 101):
        trace.call("get", time=at(i * 100), duration=i * MS, outcome=UNWOUND * (i == 3))
    trace.call("get", outcome=UNTIMED).call("get", outcome=LOST, count=5).write(unspool)
    report = run_json(unspool, "report", "--latency")
    [row] = report["latency"]
    percentiles = [row[f"{key}_ns"] // MS for key in ("min", "median", "p90", "p99", "max")]
    assert percentiles == [1, 50, 90, 99, 100]
    assert [row[f"{key}count"] for key in ("", "unwound_", "untimed_", "lost_")] == [100, 1, 1, 5]
    histogram = {bucket["from_ns"] // MS: bucket["count"] for bucket in report["histogram"]}
    assert histogram == {1: 1, 2: 3, 5: 5, 10: 10, 20: 30, 50: 50, 100: 1}
    assert report["slowest_calls"][0]["offset_ns"] == 10_000 * MS
    assert "5 calls of get lost" in unspool("report", "--latency").stdout


def test_calls_survive_conversion_and_count_once(unspool):
    trace = Trace().process(7, "app").call("get", time=at(1), duration=1234)
    trace.process(8, "other").call("get", time=at(2), duration=MS).write(unspool)
    unspool("convert", "--pid", "7", "-o", "mine.pftrace")
    for paths, expected in [
        (["mine.pftrace"], 1234),
        (["mine.pftrace", "unspool.pftrace"], 1001234),
    ]:
        assert (
            run_json(unspool, "report", "--latency", *paths)["latency"][0]["total_ns"] == expected
        )


def test_slower_than_keeps_only_the_inside_of_slow_calls(unspool):
    trace = Trace().begin(waits=1).process(7, "app")
    trace.sample("fast", time=at(1)).call("get", time=at(0), duration=10 * MS)
    trace.sample("between", time=at(15)).sample("slow", time=at(21))
    trace.sample("clipped", time=at(35), weight=20 * MS, wait="lock")
    trace.call("get", time=at(20.5), duration=11 * MS).call("get", time=at(20), duration=20 * MS)
    trace.thread(8, "other").sample("unrelated", time=at(22)).write(unspool)
    assert sum_by_leaf(unspool, "--slower-than", "10ms") == {"slow": 1000, "clipped": 5000}
    assert "the longest took 20.0 ms" in unspool("report", "--slower-than", "1s").stderr


def test_slower_than_separates_goroutines(unspool):
    trace = Trace().process(7, "app").sample("get", "slow", time=at(1)).sample("gc", time=at(2))
    trace.sample("get", "fast", time=at(5)).call("app:get", time=at(4), duration=2 * MS, migrates=1)
    trace.thread(8, "other").call("app:get", time=at(0), duration=20 * MS, migrates=1).write(
        unspool
    )
    assert sum_by_leaf(unspool, "--slower-than", "10ms") == {"slow": 1}


def test_trace_without_calls_is_refused(unspool):
    Trace().process(7, "app").sample("main").write(unspool)
    assert "record with --latency" in run_failing(unspool, "report", "--slower-than", "1ms")
    assert "no timed calls" in run_failing(unspool, "report", "--latency")


def test_perfetto_has_nested_and_concurrent_calls(unspool):
    trace = Trace().process(7, "app").sample("main")
    trace.call("get", time=at(2), duration=MS).call("get", time=at(1), duration=5 * MS)
    trace.thread(8, "go").call("serve", time=at(3), duration=4 * MS, migrates=1)
    trace.call("serve", time=at(4), duration=6 * MS, migrates=1).call("serve", outcome=UNTIMED)
    assert query_slices(trace.write(unspool)) == [
        ("get", 7, 0, 1000, 5000),
        ("get", 7, 1, 2000, 1000),
        ("serve", 8, 0, 3000, 4000),
        ("serve", 8, 0, 4000, 6000),
    ]


def test_perfetto_flame_chart_joins_consecutive_samples(unspool):
    trace = Trace().process(7, "app").sample("main", "parse", time=at(0), count=3)
    trace.sample("main", "once").sample("main", "write", count=2)
    trace.sample("main", time=at(50), count=2).write(unspool)
    unspool("convert", "--format", "perfetto-flame-chart", "-o", "chart.pftrace")
    assert query_slices(unspool.directory / "chart.pftrace") == [
        ("main", 7, 0, 0, 6000),
        ("parse", 7, 1, 0, 3000),
        ("write", 7, 1, 4000, 2000),
        ("main", 7, 0, 50000, 2000),
    ]
    assert unspool.stacks("chart.pftrace") == unspool.stacks()
    assert "no timed calls" in run_failing(unspool, "report", "--latency", "chart.pftrace")
