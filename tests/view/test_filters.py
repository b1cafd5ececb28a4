"""The filters and inputs that report, diff and convert share."""

import os
from datetime import UTC, datetime

import pytest
from traces import MS, START, Trace
from viewing import get_self_ms, run_failing, run_json

SECOND = 1000 * MS


@pytest.fixture(autouse=True)
def set_time_zone(monkeypatch):
    monkeypatch.setenv("TZ", "EAST-1")


def count_leaves(unspool, *options, trace="unspool.pftrace") -> dict:
    return {stack[-1]: n for stack, n in unspool.stacks(trace, *options).items()}


def test_pid_thread_phase_and_activity_filters_select_samples(unspool):
    trace = Trace().process(7, "app").sample("a", phase="startup")
    trace.thread(8, "pool, 1").sample("b", phase="running", activities={2: "gc"})
    trace.process(9, "other").sample("c", phase="shutdown", activities={0: "sync"}).write(unspool)
    for options, expected in {
        ("--pid", "7"): "ab",
        ("--pid", "9, 7"): "abc",
        ("--thread", "8"): "b",
        ("--thread", "pool, 1"): "b",
        ("--thread", "po*, other"): "bc",
        ("--phase", "startup,shutdown"): "ac",
        ("--activity", "sync"): "c",
        ("--pid", "7", "--phase", "running"): "b",
    }.items():
        assert "".join(sorted(count_leaves(unspool, *options))) == expected, options
    assert "no sample passes the filters" in unspool("report", "--pid", "1").stderr


def test_filtered_trace_excludes_other_processes(unspool):
    trace = Trace().process(7, "app").sample("main").exit()
    trace.process(9, "neighbour").sample("secret").exit().write(unspool)
    unspool("convert", "--pid", "7", "-o", "mine.pftrace")
    assert count_leaves(unspool, trace="mine.pftrace") == {"main": 1}


def test_unattributed_losses_are_reported(unspool):
    Trace().process(7, "app").sample("main").loss(3).loss(5, thread=0).write(unspool)
    report = run_json(unspool, "report", "--pid", "7")
    assert (report["lost"], report["lost_unplaced"]) == (3, 5)
    assert "8 lost samples" in unspool("report", "--focus", "main").stdout


def test_focus_and_ignore_match_deferred_inlines(unspool):
    trace = Trace().process(7, "app").module("m", "/bin/app")
    trace.frame("hot", "work", module="m", address=5).sample("main", "hot", count=3)
    trace.sample("main", "rest", count=2).flush().clear()
    trace.lines("hot", (None, "a.c", 1), ("mix", "a.h", 2)).write(unspool)
    assert count_leaves(unspool, "--ignore", "mix") == {"rest": 2}
    assert count_leaves(unspool, "--focus", "mix", "--focus", "rest", "--ignore", "work") == {
        "rest": 2
    }
    unspool("convert", "--focus", "mix", "-o", "mix.pftrace")
    assert count_leaves(unspool, trace="mix.pftrace") == {"mix_[i]": 3}
    assert "did you mean mix" in run_failing(
        unspool, "convert", "--focus", "mox", "-o", "no.folded"
    )
    assert not (unspool.directory / "no.folded").exists()
    assert "--ignore: no sampled function" in unspool("report", "--ignore", "absent").stderr


def test_period_clips_samples_and_waits(unspool):
    trace = Trace().begin(waits=1).process(7, "app").sample("early", count=100)
    trace.sample("nap", wait="sleep", weight=800 * MS, time=START + 100 * MS)
    trace.sample("late", count=100, time=START + 900 * MS).write(unspool)
    period = ("--from", "50ms", "--to", "0.3")
    report = run_json(unspool, "report", *period)
    assert get_self_ms(report) == {"early": 50, "nap": 200}
    assert report["seen_ns"] == report["period_ns"] == 250 * MS
    assert count_leaves(unspool, *period) == {"early": 50_000, "nap": 200_000}
    assert count_leaves(unspool, *period, "--measure", "cpu") == {"early": 50}
    unspool("convert", *period, "-o", "cut.pftrace")
    assert run_json(unspool, "report", "cut.pftrace") == report
    assert "nothing was recorded from" in run_failing(unspool, "report", "--from", "2")
    assert "must be later" in run_failing(unspool, "report", "--from", "0.5", "--to", "0.2")


def write_minute(unspool, day, minute, pause=None):
    """Writes a one-minute spool file that starts at HH:MM:30 local time, one sample a second."""
    start = int(datetime(2024, 3, day, 2, minute, 30, tzinfo=UTC).timestamp())
    trace = Trace().begin(realtime=start * SECOND).process(7, "app")
    for second in range(60):
        if not pause or not pause[0] <= second < pause[1]:
            trace.sample(f"day{day}_minute{minute}", time=START + second * SECOND)
    if pause:
        trace.pause(START + pause[0] * SECOND, START + pause[1] * SECOND)
    (unspool.directory / "spool").mkdir(exist_ok=True)
    path = trace.end(time=START + 60 * SECOND).write(unspool, f"spool/{day}-{minute}.pftrace")
    os.utime(path, (start + 60, start + 60))
    return path


def test_time_of_day_selects_files_in_directory(unspool):
    outside = [write_minute(unspool, 4, 11), write_minute(unspool, 5, 5)]
    write_minute(unspool, 5, 11)
    write_minute(unspool, 5, 12, pause=(10, 25))
    for period in (
        ("03:12", "03:13"),
        ("2024-03-05 03:12", "03:13:00.0"),
        ("2024-03-05T02:12:00Z", "2024-03-05T04:13+02:00"),
        ("86430", "86490s"),
    ):
        report = run_json(unspool, "report", "spool/", "--from", period[0], "--to", period[1])
        assert get_self_ms(report) == {"day5_minute11": 30, "day5_minute12": 15}, period
    assert run_json(unspool, "report", "spool")["samples"] == 225

    # Truncate the files outside the period, so that reading one to its end logs a warning.
    for path in outside:
        times = (path.stat().st_mtime,) * 2
        path.write_bytes(path.read_bytes()[:-3])
        os.utime(path, times)
    result = unspool("report", "spool", "--from", "03:12", "--to", "03:13")
    assert "saw only 45.0 s (75.0%) of the 60.0 s from 2024-03-05 03:12:00" in result.stdout
    assert result.stderr == ""
    assert "is truncated" in unspool("report", "spool").stderr


def test_time_of_day_after_recording_resolves_to_same_day(unspool):
    write_minute(unspool, 5, 11)
    assert "from 2024-03-05 04:00:00" in run_failing(unspool, "report", "spool", "--from", "04:00")
    assert run_json(unspool, "report", "spool", "--from", "03:00")["samples"] == 60


def test_inputs_merge(unspool):
    first_trace = Trace().process(7, "app").sample("main", count=3).write(unspool, "1.pftrace")
    Trace().begin(period=4 * MS).process(7, "app").sample("main").write(unspool, "2.pftrace")
    with first_trace.open() as stdin:
        report = run_json(unspool, "report", "-", "2.pftrace", stdin=stdin)
    assert get_self_ms(report) == {"main": 7}
    assert report["seen_ns"] == 3 * MS  # the inputs overlap
    (unspool.directory / "stray.pftrace").write_text("no trace")
    result = unspool("report", ".")
    assert "4 samples" in result.stdout and "stray.pftrace" in result.stderr
    Trace().begin(event="page-faults").end().write(unspool, "faults")
    assert "cannot be merged" in run_failing(unspool, "report", first_trace, "faults")


@pytest.mark.parametrize("command", ["report", "diff", "convert"])
def test_help_lists_the_filters(unspool, command):
    assert "--focus=FUNC" in unspool("help", command).stdout


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "there is no unspool.pftrace here"),
        (["absent"], "cannot open absent"),
        (["."], "no .pftrace file in directory ."),
        (["--from", "25:00"], "--from: '25:00' is not a time"),
        (["--to", "2024-02-30"], "--to: '2024-02-30' is not a time"),
        (["--pid", "7,x"], "--pid: expected an integer from 0 to 4294967295, got 'x'"),
        (
            ["--phase", "late"],
            "--phase: expected startup, running, shutdown or unknown, got 'late'",
        ),
        (["--by", "colour"], "module, cgroup, phase or activity, got 'colour'"),
        (["--tree", "--by", "thread"], "choose one of"),
    ],
)
def test_invalid_arguments_report_their_cause(unspool, arguments, cause):
    assert cause in run_failing(unspool, "report", *arguments)
