"""`record --latency`. Each call's duration must lie between the program's own two measurements."""

from collections import defaultdict

import pytest
from e2e.test_go import STRIPPED, make_go_builder
from harness import wait_until
from recording import finish, recording
from view.viewing import run_json

TAIL_CALLS = "-foptimize-sibling-calls"
FUNCTIONS = ("plain", "tail_call", "recursive", "leave", "span:my span")


def record_calls(unspool, functions, *command) -> dict[str, list[tuple[int, int]]]:
    """Returns the program's lower and upper bound for each call, by function."""
    options = [f"--latency={function}" for function in functions]
    bounds = defaultdict(list)
    for line in unspool("record", "--no-inline", *options, "--", *command).stdout.splitlines():
        function, lower_ns, upper_ns = line.rsplit(" ", 2)
        bounds[function].append((int(lower_ns), int(upper_ns)))
    return bounds


def read_durations(unspool, function: str) -> list[int]:
    calls = run_json(unspool, "report", "--latency", "-n", "0")["slowest_calls"]
    return sorted(call["duration_ns"] for call in calls if call["function"] == function)


def read_summaries(unspool) -> dict[str, dict]:
    return {row["function"]: row for row in run_json(unspool, "report", "--latency")["latency"]}


def assert_within_bounds(unspool, bounds):
    """Bounds that hold for each call also hold for each rank, and so for every percentile."""
    assert bounds
    for function, pairs in bounds.items():
        lower, upper = map(sorted, zip(*pairs, strict=True))
        ranks = zip(lower, read_durations(unspool, function), upper, strict=True)
        assert not [rank for rank in ranks if list(rank) != sorted(rank)], function
    assert not any(row["untimed_count"] for row in read_summaries(unspool).values())


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_durations_match_in_c_and_cxx(unspool, compile_program, compiler):
    program = compile_program("timed_calls.c", TAIL_CALLS, compiler=compiler)
    assert_within_bounds(unspool, record_calls(unspool, FUNCTIONS, program, "all"))
    unwound = {name: row["unwound_count"] for name, row in read_summaries(unspool).items()}
    assert unwound == dict.fromkeys(FUNCTIONS, 0) | {"leave": 25}


def test_durations_match_in_stripped_go(unspool, tmp_path_factory):
    program = make_go_builder("/usr/bin/go", tmp_path_factory)("timed", STRIPPED)
    assert_within_bounds(unspool, record_calls(unspool, ["main.handle"], program))


def test_tail_call_is_timed_for_an_indirect_caller(unspool, compile_program):
    program = compile_program("timed_calls.c", TAIL_CALLS, compiler="gcc")
    arguments = ["--no-inline", "--latency", "tail_call", "--", program, "indirect"]
    output_path = unspool.directory / "calls"

    def has_timed_call() -> bool:
        return "duration_ns" in unspool("report", "--latency", "--json", check=False).stdout

    with output_path.open("w") as output, recording(unspool, *arguments, stdout=output) as recorder:
        wait_until(has_timed_call)
        (unspool.directory / "stop").touch()
        finish(recorder)
    call_count = len(output_path.read_text().splitlines())
    summary = read_summaries(unspool)["tail_call"]
    assert summary["min_ns"] >= 500_000
    # The call during which the return address is probed may remain open.
    assert call_count - summary["count"] - summary["untimed_count"] in (0, 1)


def test_slow_requests_are_explained(unspool, compile_program):
    program = compile_program("timed_calls.c", TAIL_CALLS, compiler="gcc")
    unspool("record", "--wall", "--latency", "handle_request", "--", program, "requests")
    assert read_summaries(unspool)["handle_request"]["count"] == 600
    stacks = unspool.stacks("unspool.pftrace", "--slower-than", "40ms")
    slow_us = sum(ns for ns in read_durations(unspool, "handle_request") if ns > 40e6) / 1000
    assert stacks.containing("handle_request", "look_up_cache").total() > 75_000, stacks
    assert stacks.total() < 1.2 * slow_us and not stacks.containing("rebuild_cache"), stacks
