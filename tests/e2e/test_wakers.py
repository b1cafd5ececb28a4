"""`record --wall` stores what ended each wait."""

import json
import subprocess

import pytest
from harness import start_process, wait_until
from recording import read_process_stat
from wire import packets


@pytest.fixture
def wakers(compile_program):
    return compile_program("wakers.c")


def get_pairs(unspool, *options) -> list[dict]:
    return json.loads(unspool("report", "--wakers", "--json", *options).stdout)["wakers"]


def test_known_pairs_have_their_waker_kind_and_lock(unspool, wakers):
    unspool("record", "--wall", "--no-inline", "--", wakers, "pairs", 30)
    pairs = get_pairs(unspool)
    for function, (kind, lock, waker) in {
        "acquire_table": ("lock", "table_mutex", "release_table <- run_waker"),
        "receive_byte": ("pipe", None, "send_byte <- run_waker"),
        "pthread_cond_wait": ("condition", "queue_condition", "post_job <- run_waker"),
        "sleep_in_timer": ("sleep", None, "timer"),
    }.items():
        # A thread that is woken before it has left its CPU has no waker.
        rows = [
            row
            for row in pairs
            if function in row["stack"] and row["kind"] == kind and row["waker"] != "unknown"
        ]
        assert rows, (function, pairs)
        assert all(row["lock"] == lock and waker in row["waker_stack"] for row in rows), rows
    assert any(row["kind"] == "child" and row["waker"] == "thread" for row in pairs), pairs
    assert not any("run_spinner" in row["waker_stack"] for row in pairs if row["kind"] == "sleep")


def test_waker_outside_targets_is_not_stored(unspool):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    fold = ("convert", "--format", "folded", "-o", "-")
    trace = unspool.directory / "unspool.pftrace"
    with start_process("cat", **pipes) as reader:
        wait_until(lambda: read_process_stat(reader.pid)[0] == "S")
        with start_process(
            unspool.path, "record", "--wall", "-p", reader.pid, "-o", trace
        ) as recorder:
            wait_until(lambda: "read" in unspool(*fold, check=False).stdout)
            reader.stdin.close()
            assert recorder.wait() == 0
    pair = next(row for row in get_pairs(unspool) if row["kind"] == "pipe")
    assert pair["waker"] == pair["waker_stack"] == "another process"
    assert b"python" not in b"".join(packets(trace.read_bytes()))


def test_every_thread_of_a_broadcast_has_its_wait_and_waker(unspool, wakers):
    output = unspool("record", "--wall", "--no-inline", "--", wakers, "broadcast", 2000)
    assert "none lost" in output.stderr
    options = ("--waits", "--json", "-n0", "--focus", "wait_for_release", "--wait-kind", "lock")
    waits = json.loads(unspool("report", *options).stdout)["longest_waits"]
    woken = {wait["tid"] for wait in waits if "release_all" in wait["waker_stack"]}
    # On a loaded machine, a thread can block so late that its wait is sampled.
    assert len(woken) >= 0.9 * int(output.stdout) > 0


def test_gil_waits_are_named_lock_waits(unspool):
    script = """
import threading, time
def crunch():
    while not is_finished:
        pass
is_finished = False
threading.Thread(target=crunch).start()
for _ in range(30):
    time.sleep(0.001)
is_finished = True
"""
    unspool("record", "--wall", "--no-inline", "--", "/usr/bin/python3", "-c", script)
    assert any(row["lock"] == "GIL" for row in get_pairs(unspool, "--wait-kind", "lock"))
