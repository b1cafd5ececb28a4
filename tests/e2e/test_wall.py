"""`record --wall`: a thread's entire lifetime is recorded, with stacks and wait kinds."""

import json
import os
import subprocess
from pathlib import Path

import perfetto
import pytest
from harness import require_program, run, start_process, wait_until
from recording import read_process_stat, stop_temporarily

SECONDS = 2


@pytest.fixture
def waits(compile_program):
    return compile_program("waits.c")


def get_threads(unspool) -> dict:
    report = json.loads(unspool("report", "--json", "--idle").stdout)
    return {thread["thread"]: thread for thread in report["threads"]}


def get_thread_microseconds(stacks, thread: str) -> int:
    return stacks.where(lambda stack: stack[0] == thread).total()


def wait_for_sleeping_threads(process, count: int):
    tasks = Path(f"/proc/{process.pid}/task")
    wait_until(
        lambda: [read_process_stat(task.name)[0] for task in tasks.iterdir()] == ["S"] * count
    )


@pytest.mark.parametrize(
    ("scenario", "function"),
    [("sleep", "sleeper"), ("mutex", "contender"), ("fsync", "syncer"), ("pipe", "pinger")],
)
def test_cpu_and_wait_time_sum_to_thread_lifetime(unspool, waits, scenario, function):
    output = unspool("record", "--wall", "--no-inline", "--", waits, scenario, SECONDS).stdout
    stacks = unspool.stacks()
    assert output
    for name, seconds in (line.split() for line in output.splitlines()):
        assert get_thread_microseconds(stacks, name) == pytest.approx(
            float(seconds) * 1e6, rel=0.03
        ), name
    waiting = unspool.stacks("unspool.pftrace", "--measure", "off-cpu")
    assert not waiting.where(lambda stack: "bpf_" in stack[-1])
    own = stacks.where(lambda stack: stack[0].startswith(function))
    assert own.share("start_thread", "run_role", function) > 0.95, own


def test_waits_of_short_lived_threads_are_summed(unspool, waits):
    output = unspool("record", "--wall", "--no-inline", "--", waits, "churn", SECONDS).stdout
    sleep_us = (
        unspool.stacks()
        .where(lambda stack: stack[0] == "short_lived" and "sleep_once" in stack)
        .total()
    )
    assert sleep_us == pytest.approx(float(output.split()[1]) * 1e6, rel=0.1)


def test_waits_are_classified(unspool, waits):
    unspool("record", "--wall", "--no-inline", "--", waits, "sleep,mutex,fsync,pipe", 1)
    threads = get_threads(unspool)
    expected = {"sleeper": "sleep", "contender1": "lock", "pinger": "pipe", "waits": "condition"}
    if run("stat", "-f", "-c%T", unspool.directory).stdout.strip() != "tmpfs":
        expected["syncer"] = "disk"
    for name, kind in expected.items():
        kinds = ("lock", "disk", "network", "pipe", "child", "condition", "sleep", "other")
        assert max(kinds, key=threads[name].get) == kind, threads[name]


def test_threads_that_share_a_cpu_are_runnable_half_the_time(unspool):
    busy = "while [ $((n += 1)) -lt 300000 ]; do :; done"
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    unspool("record", "--wall", "--no-inline", "--", *pinned, "sh", "-c", f"{busy} & {busy}")
    for thread in json.loads(unspool("report", "--json").stdout)["threads"][:2]:
        assert thread["runnable"] > 0.8 * thread["cpu"] > 0, thread


def test_runnable_time_after_sleep_matches_schedstat(unspool, waits):
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    output = unspool("record", "--wall", "--no-inline", "--", *pinned, waits, "herd", 3).stdout
    # The kernel's count is read before a thread exits, where it may queue again.
    threads = json.loads(unspool("report", "--json", "--idle", "--focus=wake_periodically").stdout)[
        "threads"
    ]
    queued_ns = sum(row["runnable"] * row["weight"] for row in threads)
    assert queued_ns == pytest.approx(float(output.split()[1]) * 1e9, rel=0.05)


def test_stopped_thread_has_wait_kind_other(unspool):
    with start_process("cat", stdin=subprocess.PIPE) as reader:
        wait_for_sleeping_threads(reader, 1)
        with stop_temporarily(reader):
            unspool("record", "--wall", "--no-inline", "-p", reader.pid, "-d", "300ms")
    assert get_threads(unspool)["cat"]["other"] > 0.99


def test_rare_long_wait_outweighs_frequent_short_waits(unspool, waits):
    stacks = unspool.profile("--wall", "--no-inline", "--", waits, "mix", SECONDS)
    long, brief = (stacks.containing(name).total() for name in ("rare_and_long", "often_and_brief"))
    assert long > 2 * brief > 0.2 * long, stacks


def test_blocked_process_has_wait_stack(unspool, waits):
    with start_process(waits, "hang", 0) as hung:
        wait_for_sleeping_threads(hung, 2)
        stacks = unspool.profile("--wall", "--no-inline", "-p", hung.pid, "-d", SECONDS)
    recorded = json.loads(unspool("report", "--json").stdout)["seen_ns"] / 1000
    stuck = stacks.containing("start_thread", "run_role", "never_wakes", "pause")
    assert (
        stuck.total()
        == get_thread_microseconds(stacks, "stuck")
        == pytest.approx(recorded, rel=0.03)
    )
    assert stuck.share("do_syscall_64_[k]") == 1, stuck
    assert stacks.containing("main").total() == pytest.approx(recorded, rel=0.03)
    second = unspool.stacks("unspool.pftrace", "--from", "0.5", "--to", "1.5")
    assert get_thread_microseconds(second, "stuck") == pytest.approx(1e6, rel=0.03)


def test_killed_recording_keeps_open_waits(unspool, waits):
    trace = unspool.directory / "unspool.pftrace"
    with start_process(waits, "hang", 0) as hung:
        wait_for_sleeping_threads(hung, 2)
        with start_process(unspool.path, "record", "--wall", "-p", hung.pid, "-o", trace):
            fold = ("convert", "--format", "folded", "-o", "-")
            wait_until(lambda: "never_wakes" in unspool(*fold, check=False).stdout)
    assert unspool.stacks().containing("never_wakes").total() > 500_000


def test_thousands_of_blocked_threads_are_recorded(unspool):
    count = 3000
    script = f"""
import sys, threading
threading.stack_size(1 << 18)
never = threading.Event()
for _ in range({count}):
    threading.Thread(target=never.wait, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with start_process("/usr/bin/python3", "-c", script, **pipes) as process:
        process.stdout.readline()
        stacks = unspool.profile("--wall", "--no-inline", "-p", process.pid, "-d", 1)
    recorded = json.loads(unspool("report", "--json").stdout)["seen_ns"] / 1000
    assert stacks.containing("start_thread").total() == pytest.approx(count * recorded, rel=0.1)
    assert not stacks.containing("[lost]") and not stacks.containing("[truncated]"), stacks


def test_perfetto_sums_the_same_waiting_time(unspool, waits):
    require_program("trace_processor_shell")
    unspool("record", "--wall", "--", waits, "sleep,mutex", 1)
    trace = unspool.directory / "unspool.pftrace"
    assert not perfetto.problems(trace)
    [[total]] = perfetto.query(trace, perfetto.TOTAL_WAIT_TIME)
    unspool_total = unspool.stacks(trace, "--measure", "off-cpu").total()
    assert float(total) / 1000 == pytest.approx(unspool_total, rel=0.001)
