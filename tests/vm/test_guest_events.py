"""Waits, which need a kprobe on these kernels, and events other than the clock."""

import json

import pytest
from e2e.test_unwinding import TRUNCATED

TOUCHED_PAGES = 1600


@pytest.fixture
def program(compile_program):
    return compile_program("kernel_cases.c")


def read_off_cpu_stacks(unspool):
    return unspool.stacks("unspool.pftrace", "--measure", "off-cpu")


@pytest.mark.short
def test_waits(unspool, program):
    elapsed = int(unspool("record", "--wall", "--no-inline", "--", program, "naps").stdout)
    waits = read_off_cpu_stacks(unspool)
    assert not waits.containing(TRUNCATED), waits.containing(TRUNCATED)
    for chain, call in [(("main", "naps"), "hrtimer_nanosleep_[k]"), (("never_wake",), "pause")]:
        found = waits.containing(*chain).containing(call)
        assert found.total() == pytest.approx(elapsed, rel=0.1), waits


@pytest.mark.short
def test_permanently_blocked_process_is_recorded(unspool, program):
    unspool.shell(f"""
        {program} hang &
        until grep -q -e pause -e ppoll /proc/$!/stack; do kill -0 $!; sleep 0.1; done
        unspool record --wall --no-inline -p $! -d 1
        kill $!
    """)
    waits = read_off_cpu_stacks(unspool)
    assert waits == waits.containing("main", "hang", "never_wake", "pause"), waits
    recorded_ns = json.loads(unspool("report", "--json").stdout)["period_ns"]
    assert 950_000 < waits.total() < recorded_ns / 1000 * 1.01, waits


def test_waiting_for_the_cpu(guest, unspool, compile_program):
    program = guest.copy_in(compile_program("kernel_cases.c", "-static"))
    script = f"{program} short_calls & {program} short_calls; wait"
    unspool("record", "--wall", "--no-inline", "--", "sh", "-c", script)
    preempted = read_off_cpu_stacks(unspool).containing("main", "short_calls")
    assert preempted.total() > 300_000 and not preempted.containing(TRUNCATED), preempted


def test_python_frames_of_a_wait(unspool):
    script = "import time\ndef nap(): time.sleep(0.3)\nfor _ in range(10): nap()"
    unspool("record", "--wall", "--no-inline", "--", "/usr/bin/python3", "-c", script)
    assert read_off_cpu_stacks(unspool).containing("hrtimer_nanosleep_[k]").share("nap") > 0.5, (
        read_off_cpu_stacks(unspool)
    )


@pytest.mark.short
def test_page_faults(unspool, program):
    options = ["-e", "page-faults", "-F", 50_000, "--no-inline"]
    stacks = unspool.profile(*options, "--", program, "page_faults")
    touching = stacks.containing("main", "page_faults", "map_and_touch", "touch")
    assert touching.total() == pytest.approx(TOUCHED_PAGES, rel=0.05), stacks


def test_tracepoint(unspool, program):
    options = ["-e", "syscalls:sys_enter_munmap", "--no-inline"]
    stacks = unspool.profile(*options, "--", program, "page_faults")
    unmapping = stacks.containing("main", "page_faults", "map_and_touch", "munmap")
    assert unmapping.total() == pytest.approx(100, rel=0.1), stacks
