"""`record -e`: a sample's weight is the number of events that it represents."""

import re
from pathlib import Path

import pytest
from harness import Stacks


@pytest.fixture
def events(compile_program):
    return compile_program("events.c")


def assert_split(stacks: Stacks, total: int, tolerance: float):
    often, seldom = (stacks.containing("main", name).total() for name in ("often", "seldom"))
    assert often + seldom == pytest.approx(total, rel=0.03), stacks
    assert often / (often + seldom) == pytest.approx(0.75, abs=tolerance), stacks


def test_few_page_faults_are_counted_exactly(unspool, events):
    stacks = unspool.profile("-e", "page-faults", "-F", "50000", "--", events, "faults", 200)
    assert_split(stacks.without_inlines(), 200, 0.01)
    assert "page-faults" in unspool("report").stdout


def test_frequent_page_faults_are_rate_limited_and_keep_total(unspool, events):
    summary = unspool("record", "-e", "faults", "--no-inline", "--", events, "faults", 1_000_000)
    samples = re.search(r"([\d,]+) samples", summary.stderr).group(1)
    assert int(samples.replace(",", "")) < 100_000
    assert_split(unspool.stacks(), 1_000_000, 0.07)


def test_sample_weight_equals_period(unspool, events):
    stacks = unspool.profile(
        "-e", "faults", "-c", 997, "--no-inline", "--", events, "faults", 200_000
    )
    assert all(weight % 997 == 0 for weight in stacks.values()), stacks
    assert_split(stacks, 200_000, 0.1)


def test_context_switches(unspool, events):
    stacks = unspool.profile("-e", "context-switches", "--no-inline", "--", events, "sleeps", 200)
    assert stacks.containing("usleep").total() == pytest.approx(200, rel=0.2)
    assert stacks.containing("usleep").share("do_nanosleep_[k]") > 0.8, stacks


def test_tracepoint_counts_match(unspool, events):
    unspool(
        "record", "-e", "raw_syscalls:sys_enter", "--no-inline", "--", events, "calls", 4_000_000
    )
    assert_split(unspool.stacks(), 4_000_000, 0.1)


def test_an_unknown_tracepoint_is_refused(unspool):
    result = unspool("record", "-e", "sched:no_such", "--", "true", check=False)
    assert result.returncode == 2 and "there is no tracepoint sched:no_such" in result.stderr


@pytest.mark.parametrize("event", ["cycles", "r00c0"])
def test_hardware_events_work_or_are_refused(unspool, events, event):
    result = unspool("record", "-e", event, "--", events, "calls", 2_000_000, check=False)
    if result.returncode:
        assert f"this machine cannot sample {event}" in result.stderr
        assert not list(Path(unspool.directory).iterdir())
    else:
        assert event in unspool("report").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-e", "cycels"], "there is no event 'cycels'"),
        (["-e", "cycles:u"], "no modifiers"),
        (["-e", "faults", "--wall"], "cannot be combined with page-faults"),
        (["-c", "5"], "nanoseconds"),
    ],
)
def test_invalid_event_options_are_reported(unspool, options, message):
    result = unspool("record", *options, "--", "true", check=False)
    assert result.returncode == 2 and message in result.stderr
