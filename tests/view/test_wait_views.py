"""`report --waits`, `report --wakers` and `--wait-kind`, on synthetic traces."""

import pytest
from harness import ROOT
from traces import EXACT, FIRST_SEGMENT, LAST_SEGMENT, MIDDLE_SEGMENT, MS, START, Trace
from viewing import get_self_ms, run_failing, run_json


def add_wait(trace, *frames, start_ms, length_ms, kind="lock", flags=EXACT, **settings):
    time, weight = START + start_ms * MS, length_ms * MS
    return trace.sample(*frames, wait=kind, time=time, weight=weight, wait_flags=flags, **settings)


def make_waker(tid: int, name: str, *frames) -> dict:
    return {"waker": "thread", "related_tid": tid, "related_name": name, "related": frames}


def get_shares(rows: list[dict]) -> dict:
    return {(row["kind"], row["stack"]): row["share"] for row in rows}


@pytest.fixture
def wait_chain(unspool):
    """A request waits 100 ms for a writer, which runs for 20 ms and waits 80 ms for a flusher."""
    trace = Trace().begin(waits=1).process(7, "app")
    add_wait(
        trace,
        *("main", "handle", "acquire"),
        start_ms=100,
        length_ms=100,
        labels={"lock": "table"},
        **make_waker(8, "writer", "commit", "release"),
    )
    add_wait(trace, "main", "idle", start_ms=200, length_ms=500, kind="sleep", waker="timer")
    trace.thread(8, "writer").sample("commit", "before", time=START, count=50)
    add_wait(trace, "commit", "flush", start_ms=50, length_ms=130, **make_waker(9, "log", "done"))
    trace.sample("commit", "encode", time=START + 180 * MS, count=20)
    trace.sample("commit", "after", count=30).thread(9, "log")
    add_wait(trace, "loop", "fsync", start_ms=0, length_ms=180, kind="disk", waker="interrupt")
    trace.write(unspool)


@pytest.mark.usefixtures("wait_chain")
def test_wakers_are_ranked_by_time(unspool):
    rows = run_json(unspool, "report", "--wakers")["wakers"]
    assert [(row["weight"] // MS, row["stack"], row["waker_stack"]) for row in rows] == [
        (500, "idle <- main", "timer"),
        (180, "fsync <- loop", "interrupt"),
        (130, "flush <- commit", "done"),
        (100, "acquire <- handle <- main", "release <- commit"),
    ]
    assert [row["lock"] for row in rows] == [None, None, None, "table"]


@pytest.mark.usefixtures("wait_chain")
def test_filters_select_waits_but_keep_waker_activity_and_chains(unspool):
    [detail] = run_json(unspool, "report", "--wakers", "--focus", "handle")["details"]
    assert get_shares(detail["waker_activity"]) == {
        ("lock", "flush <- commit"): 0.8,
        ("cpu", "encode <- commit"): 0.2,
    }
    assert get_shares(detail["chain_ends"]) == {
        ("disk", "fsync <- loop"): 0.8,
        ("cpu", "encode <- commit"): 0.2,
    }
    text = unspool("report", "--wakers", "--thread", "app").stdout
    assert "Waker: writer 8 in release <- commit" in text


def test_timed_out_lock_wait_shows_other_threads_of_its_process(unspool):
    trace = Trace().begin(waits=1).process(7, "app")
    add_wait(trace, "serve", start_ms=10, length_ms=5, waker="timer", labels={"lock": "GIL"})
    trace.thread(8, "hog").sample("early", time=START, count=10)
    trace.sample("crunch", time=START + 10 * MS, count=20)
    trace.process(9, "other").sample("unrelated", time=START, count=30).write(unspool)
    [detail] = run_json(unspool, "report", "--wakers")["details"]
    assert get_shares(detail["other_threads"]) == {("cpu", "crunch"): 1}


def test_threads_that_wake_each_other_end_the_chain(unspool):
    trace = Trace().begin(waits=1).process(7, "app")
    add_wait(trace, "left", start_ms=0, length_ms=9, **make_waker(8, "peer", "wake"))
    trace.thread(8, "peer")
    add_wait(trace, "right", start_ms=0, length_ms=9, **make_waker(7, "app", "wake")).write(unspool)
    assert run_json(unspool, "report", "--wakers")["details"][0]["chain_ends"]


def test_percentiles_count_only_whole_waits_with_their_own_length(unspool):
    trace = Trace().begin(waits=1).process(7, "app")
    for index in range(199):
        add_wait(trace, "acquire", start_ms=200 * index, length_ms=index + 1)
    add_wait(trace, "acquire", start_ms=40_000, length_ms=5000, flags=0)
    add_wait(trace, "acquire", start_ms=50_000, length_ms=800, flags=FIRST_SEGMENT).clear()
    waker = make_waker(8, "owner", "release")
    add_wait(trace, "acquire", start_ms=51_600, length_ms=400, flags=LAST_SEGMENT, **waker)
    add_wait(trace, "acquire", start_ms=50_800, length_ms=800, flags=MIDDLE_SEGMENT)
    add_wait(trace, "acquire", start_ms=60_000, length_ms=7000, flags=FIRST_SEGMENT).write(unspool)

    report = run_json(unspool, "report", "--waits")
    [site] = report["wait_sites"]
    assert [site[key] // MS for key in ("median", "p99", "max")] == [100, 198, 2000]
    assert (site["count"], site["weight"] // MS) == (200, 19_900 + 5000 + 2000)
    assert report["unended_weight"] == 7000 * MS
    longest = report["longest_waits"][0]
    assert (longest["start_ns"], longest["waker_tid"]) == (50_000 * MS, 8)

    # The range clips one wait at its start.
    [site] = run_json(unspool, "report", "--waits", "--from", "50.1s")["wait_sites"]
    assert (site["count"], site["max"], site["weight"]) == (0, None, 1900 * MS)
    longest = run_json(unspool, "report", "--waits", "--from", "45s")["longest_waits"][0]
    assert longest["start_ns"] == 50_000 * MS


@pytest.mark.usefixtures("wait_chain")
def test_wait_kind_filter_selects_kinds(unspool):
    report = run_json(unspool, "report", "--idle", "--wait-kind", "Disk, sleep")
    assert get_self_ms(report) == {"idle": 500, "fsync": 180}
    assert "got 'mutex'" in run_failing(unspool, "report", "--wait-kind", "lock,mutex")


def test_runnable_time_is_not_self_time_of_preempted_function(unspool):
    trace = Trace().begin(waits=1).sample("main", "unlock", count=2)
    add_wait(trace, "main", "unlock", start_ms=2, length_ms=50, kind="runnable").write(unspool)
    assert get_self_ms(run_json(unspool, "report")) == {"[run queue]": 50, "unlock": 2}


def test_tree_omits_system_call_path_of_waits(unspool):
    trace = Trace().begin(waits=1).sample("main", "write", "copy_user_[k]", count=50)
    frames = ("main", "read", "do_syscall_64_[k]", "pipe_read_[k]")
    add_wait(trace, *frames, start_ms=50, length_ms=50, kind="pipe").write(unspool)
    tree = unspool("report", "--tree").stdout
    assert "read" in tree and "copy_user" in tree and "pipe_read" not in tree
    assert "pipe_read" in unspool("report", "--tree", "-n", 0).stdout


@pytest.mark.parametrize("view", ["--waits", "--wakers"])
def test_views_explain_traces_without_wait_details(unspool, view):
    Trace().sample("main").write(unspool)
    assert "record it with --wall" in run_failing(unspool, "report", view)
    old_trace = ROOT / "tests/traces/v1-perfetto.pftrace"
    assert "0.2.0 recorded neither" in unspool("report", view, old_trace).stdout
