"""`record --heap` on programs with known totals."""

import json
import math
import os
import signal
import sys

import pytest
from daemons import Daemon, list_traces
from harness import run, wait_until
from recording import LIBRARY, finish, is_complete, recording, start_paused, step, stop_temporarily

MIB = 1 << 20
INTERVAL = 16384
HEAP = ("--heap-interval", INTERVAL)
# Of heap_cases.c: the size of each block, and the bytes allocated and in use.
SITES = {
    "site_temporary": (4096, 64 * MIB, 0),
    "site_leak": (1024, 16 * MIB, 16 * MIB),
    "site_calloc": (65536, 8 * MIB, 8 * MIB),
    "site_aligned": (MIB, 3 * MIB, 3 * MIB),
    "site_realloc": (MIB, 10 * MIB, 4 * MIB),
    "site_mmap": (MIB, 8 * MIB, 5 * MIB),
}
ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]


@pytest.fixture
def cases(compile_program):
    return compile_program("heap_cases.c")


def report(unspool, *arguments) -> dict:
    return json.loads(unspool("report", "--json", *arguments).stdout)


def get_sites(unspool, *arguments) -> dict[str, int]:
    rows = report(unspool, *arguments)["functions"]
    return {row["function"]: row["total"] for row in rows if row["function"].startswith("site_")}


def assert_estimate(actual: int, expected: int, block_size: int):
    """Allows 6 standard errors, and one block: few are skipped if they are large."""
    error = math.sqrt(expected * block_size / math.expm1(block_size / INTERVAL))
    assert abs(actual - expected) <= 6 * error + (block_size if block_size < MIB else 0)


def assert_known_totals(unspool, *arguments, sites=tuple(SITES)):
    allocated = get_sites(unspool, *arguments, "--measure", "alloc-space")
    in_use = get_sites(unspool, *arguments)
    for name in sites:
        block_size, allocated_size, held_size = SITES[name]
        assert_estimate(allocated[name], allocated_size, block_size)
        assert_estimate(in_use.get(name, 0), held_size, block_size)
    assert "site_temporary" not in in_use


def get_preload_environment(unspool) -> dict:
    library = str(unspool.build / "libunspool-heap.so")
    return os.environ | {"LD_PRELOAD": library, "UNSPOOL_HEAP_INTERVAL": str(INTERVAL)}


def test_sites_have_their_known_totals(unspool, cases):
    unspool("record", *HEAP, cases, "totals", "results")
    assert_known_totals(unspool)
    assert report(unspool)["functions"][0]["function"] == "site_leak"
    assert_estimate(get_sites(unspool, "--measure", "peak-space")["site_temporary"], 64 * MIB, 4096)
    objects = get_sites(unspool, "--measure", "inuse-objects")
    assert_estimate(objects["site_leak"] * 1024, 16 * MIB, 1024)
    stacks = unspool.stacks("unspool.pftrace", "--measure", "alloc-space").without_inlines()
    assert all(map(is_complete, stacks.containing("main")))
    assert {stack[-1] for stack in stacks.containing("site_leak")} == {"site_leak"}


def test_default_interval_reports_its_error(plain_unspool, cases):
    plain_unspool("record", "--heap", cases, "totals")
    result = report(plain_unspool, "--measure", "alloc-space")
    expected = sum(allocated for _, allocated, _ in SITES.values())
    assert abs(result["total"] - expected) <= 6 * result["heap"]["standard_error"] <= expected / 2


@pytest.mark.parametrize("allocator", ["", *ALLOCATORS])
def test_each_allocator_with_cxx_operators(plain_unspool, compile_program, cases, allocator):
    operators = compile_program("heap_operators.cc")
    failure = "" if "mimalloc" in allocator else "failure"
    script = f"export LD_PRELOAD=$LD_PRELOAD:{allocator}; {cases} totals && {operators} {failure}"
    assert "ERROR" not in plain_unspool("record", *HEAP, "sh", "-c", f"{script}; exit $?").stderr
    assert_known_totals(plain_unspool)
    allocated = get_sites(plain_unspool, "--measure", "alloc-space")
    assert (allocated["site_deleted"], allocated["site_new"]) == (8 * MIB, 3 * MIB)
    in_use = get_sites(plain_unspool)
    assert in_use["site_new"] == 3 * MIB and "site_deleted" not in in_use


def test_threads_signals_fork_and_exec_leave_no_false_leak(unspool, cases):
    unspool("record", *HEAP, cases, "concurrent")
    assert get_sites(unspool) == {"site_child": 6 * MIB}


def test_python_frames_and_cxx_in_a_c_program(plain_unspool, compile_program):
    library = compile_program("heap_operators.cc", *LIBRARY)
    script = f"""
import ctypes
def load_table():
    assert ctypes.CDLL("{library}").run_operators(True) == 0
load_table()
"""
    plain_unspool("record", *HEAP, sys.executable, "-c", script)
    stacks = plain_unspool.stacks().containing("site_new")
    assert stacks.total() == 3 * MIB
    assert all(any(frame.startswith("load_table") for frame in stack) for stack in stacks)


def test_programs_without_the_library_still_run(plain_unspool, compile_program):
    static = compile_program("heap_cases.c", "-static")
    musl = compile_program("heap_cases.c", "-Dnullptr=NULL", compiler="musl-gcc")
    plain_unspool("record", *HEAP, "sh", "-ec", f"{static} totals results; {musl} totals")
    assert not get_sites(plain_unspool, "--measure", "alloc-space")


def test_static_command_is_probed_directly(plain_unspool, compile_program):
    static = compile_program("heap_cases.c", "-static")
    assert "microseconds longer" in plain_unspool("record", *HEAP, static, "totals").stderr
    assert_known_totals(plain_unspool, sites=set(SITES) - {"site_mmap"})


@pytest.mark.parametrize("has_library", [True, False])
def test_running_process(plain_unspool, cases, has_library):
    environment = get_preload_environment(plain_unspool) if has_library else None
    with (
        start_paused(cases, "pause", "totals", "pause", env=environment) as target,
        recording(plain_unspool, *HEAP, "-p", target.pid) as recorder,
    ):
        step(target)
        messages = finish(recorder, signal.SIGINT)
    assert ("microseconds longer" in messages) != has_library
    assert_known_totals(plain_unspool, sites=set(SITES) - (set() if has_library else {"site_mmap"}))
    assert "before recording began is unknown" in plain_unspool("report").stdout


def test_lost_frees_do_not_become_leaks(unspool, cases):
    environment = get_preload_environment(unspool) | {"UNSPOOL_HEAP_INTERVAL": "1"}
    with (
        start_paused(cases, "pause", "overflow", "pause", env=environment) as target,
        recording(unspool, "--heap", "-p", target.pid) as recorder,
    ):
        step(target)
        with stop_temporarily(recorder):
            step(target)
        finish(recorder, signal.SIGINT)
    result = report(unspool)
    assert result["total"] == 0
    assert result["heap"]["untracked_bytes"] >= 8 * MIB and result["heap"]["lost_bytes"]


def test_each_file_of_the_daemon_has_the_blocks_in_use(unspool, cases):
    environment = get_preload_environment(unspool)
    with (
        start_paused(cases, "pause", "totals", "pause", env=environment) as target,
        Daemon(unspool.path, unspool.directory, "--heap", "-p", target.pid) as daemon,
    ):
        daemon.await_start()
        step(target)
        daemon.process.send_signal(signal.SIGUSR1)
        wait_until(daemon.parse_intervals)
        daemon.stop()
    assert_known_totals(unspool, daemon.spool)
    last = list_traces(daemon.spool)[-1]
    assert get_sites(unspool, last) == get_sites(unspool, daemon.spool)
    assert not get_sites(unspool, last, "--measure", "alloc-space")


def test_bad_interval_is_rejected(plain_unspool):
    result = run(plain_unspool.path, "record", "--heap-interval", "0", "true", check=False)
    assert result.returncode == 2 and "between 1 and 1G, got '0'" in result.stderr
