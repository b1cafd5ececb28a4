"""Shares and totals match the measured CPU time for any timing of the workload."""

import json
import math
import re
import subprocess

import pytest
from cgroups import Cgroup, wrap_in_cgroup
from daemons import Daemon
from harness import run

MS = 10**6
SECOND = 10**9


@pytest.fixture
def workload(compile_program):
    return compile_program("sampling_cases.c", "-fno-ipa-icf")


def get_rows(unspool, source, *options) -> list[dict]:
    report = json.loads(unspool("report", "--json", *options, source).stdout)
    return report["threads" if options else "functions"]


def get_totals(unspool, source="unspool.pftrace") -> dict[str, int]:
    return {row["function"]: row["total"] for row in get_rows(unspool, source)}


def profile_in_mode(mode: str, unspool, frequency: int, *command) -> tuple[str, object]:
    """Returns the command's stdout, and the path of the trace or spool."""
    if mode == "record":
        return unspool("record", "-F", frequency, "--", *command).stdout, "unspool.pftrace"
    with (
        Cgroup() as cgroup,
        Daemon(unspool.path, unspool.directory, "-F", frequency, "-G", cgroup.path) as daemon,
    ):
        daemon.await_start()
        output = run(*wrap_in_cgroup(cgroup.path), *command, stdin=subprocess.DEVNULL).stdout
        daemon.stop()
    return output, daemon.spool


@pytest.mark.parametrize(
    ("mode", "frequency", "cycle_ns"),
    [
        ("record", 999, SECOND),
        ("record", 999, 100 * MS),
        ("record", 999, MS),
        ("record", 999, SECOND // 999),
        ("record", 1000, MS),
        ("daemon", 999, SECOND),
        ("daemon", 500, 100 * MS),
        ("daemon", 500, MS),
        ("daemon", 499, SECOND // 499),
    ],
)
def test_periodic_function_gets_its_true_share(plain_unspool, workload, mode, frequency, cycle_ns):
    command = (workload, "cycle", cycle_ns, 2 * SECOND)
    output, source = profile_in_mode(mode, plain_unspool, frequency, *command)
    first_ms, other_ms = map(float, output.split())
    totals = get_totals(plain_unspool, source)
    sampled_ns = totals["run_first_quarter"] + totals["run_other_quarters"]
    deviation = math.sqrt(0.25 * 0.75 / (sampled_ns * frequency / SECOND))
    assert totals["run_first_quarter"] / sampled_ns == pytest.approx(
        first_ms / (first_ms + other_ms), abs=5 * deviation
    )


@pytest.mark.parametrize("mode", ["record", "daemon"])
def test_workers_on_a_timer_get_their_cpu_time(plain_unspool, workload, mode):
    """A fixed period of 2 ms gives each worker either no sample or one for each cycle."""
    command = (workload, "timers", 50 * MS, 8 * SECOND)
    output, source = profile_in_mode(mode, plain_unspool, 500, *command)
    stacks = plain_unspool.stacks(source)
    cpu_ms_by_worker = {name: cpu for name, cpu, _ in map(str.split, output.splitlines())}
    assert len(cpu_ms_by_worker) == 8
    for name, expected_ms in cpu_ms_by_worker.items():
        expected_count = float(expected_ms) / 2
        count = stacks.where(lambda stack, name=name: stack[0] == name).total()
        assert count == pytest.approx(expected_count, abs=5 * math.sqrt(expected_count)), name


def test_wall_time_of_workers_on_a_timer_is_the_elapsed_time(plain_unspool, workload):
    command = (workload, "timers", 50 * MS, 3 * SECOND)
    output = plain_unspool("record", "--wall", "-F", 500, "--", *command).stdout
    rows = get_rows(plain_unspool, "unspool.pftrace", "--by", "thread")
    assert len(output.splitlines()) == 8
    for name, _, lifetime_ns in map(str.split, output.splitlines()):
        total_ns = sum(row["weight"] for row in rows if name in str(row))
        assert total_ns == pytest.approx(int(lifetime_ns), rel=0.04), name


def test_slow_stack_copies_lose_no_cpu_time(plain_unspool, workload):
    result = plain_unspool(
        "record", "--max-stack-size", "8M", "--", workload, "deep", 7_000_000, 30
    )
    (row,) = get_rows(plain_unspool, "unspool.pftrace", "--by", "thread")
    assert row["weight"] == pytest.approx(float(result.stdout) * MS, rel=0.12)


def test_cpu_time_that_the_kernel_does_not_sample_is_reported(unspool, workload):
    messages = unspool("record", "--", workload, "lookups", 64 << 10, 1000).stderr
    missing_percent = int(re.search(r"(\d+)% of .* is in no sample", messages)[1])
    sampled_percent = 100 * get_totals(unspool)["lookups"] / SECOND
    assert missing_percent == pytest.approx(100 - sampled_percent, abs=8)


def test_fully_sampled_cpu_time_is_not_reported(unspool, workload):
    messages = unspool("record", "--", workload, "cycle", MS, SECOND // 2).stderr
    assert "in no sample" not in messages


@pytest.mark.parametrize(("gap_ns", "tolerance"), [(10 * MS, 0.08), (MS, 0.35)])
def test_sparse_events_after_a_burst_keep_their_count(plain_unspool, workload, gap_ns, tolerance):
    command = (workload, "burst", 300_000, gap_ns)
    plain_unspool("record", "-e", "page-faults", "-F", 101, "--", *command)
    totals = get_totals(plain_unspool)
    assert totals["fault_in_burst"] == pytest.approx(300_000, rel=0.1)
    assert totals["fault_evenly"] == pytest.approx(SECOND // gap_ns, rel=tolerance)
