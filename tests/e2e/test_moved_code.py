"""Code that a program copies to anonymous memory, or moves with mremap()."""

import os
import signal

import pytest
from recording import (
    LIBRARY,
    PIPES,
    finish,
    is_complete,
    recording,
    start_paused,
    wait_for_cpu_time,
)


@pytest.fixture
def build_library(compile_program):
    return lambda name: compile_program("moved_code.c", *LIBRARY, f"-DFUNCTION={name}")


@pytest.fixture
def program(compile_program, build_library):
    return compile_program("moved_code.c", "-Wl,--no-as-needed", str(build_library("unused")))


def record_cpu_time(unspool, command, milliseconds):
    with (
        start_paused(*command) as target,
        recording(unspool, "--no-kernel", "-p", target.pid) as recorder,
    ):
        target.release()
        wait_for_cpu_time(target.pid, milliseconds)
        finish(recorder, signal.SIGINT)
    return unspool.stacks()


@pytest.mark.parametrize("time", ["early", "late"])
@pytest.mark.parametrize("method", ["copy", "mremap"])
def test_copied_text_has_complete_named_stacks(unspool, program, method, time):
    stacks = record_cpu_time(unspool, (program, method, time), 500)
    named = stacks.where(lambda stack: is_complete(stack) and stack[-2:] == ("main", "run_loop"))
    assert named.total() > 0.95 * stacks.total() > 100


@pytest.mark.parametrize("time", ["early", "late"])
def test_modified_copy_gets_no_names_from_the_file(unspool, program, time):
    stacks = record_cpu_time(unspool, (program, "modify", time), 300)
    assert stacks.total() > 100
    assert not stacks.where(lambda stack: "run_loop" in stack)


def test_copied_text_of_a_command_is_named(unspool, program):
    with recording(unspool, "--no-kernel", "--", program, "copy", "early", **PIPES) as recorder:
        pid = int(recorder.stdout.readline())
        print(file=recorder.stdin, flush=True)
        wait_for_cpu_time(pid, 500)
        os.kill(pid, signal.SIGTERM)
        recorder.communicate(timeout=100)
    stacks = unspool.stacks()
    named = stacks.where(lambda stack: is_complete(stack) and stack[-2:] == ("main", "run_loop"))
    assert named.total() > 0.9 * stacks.total() > 100


def test_code_moved_over_an_unloaded_library_gets_its_own_names(unspool, program, build_library):
    command = (program, "library", build_library("variant_a"), build_library("variant_b"))
    stacks = record_cpu_time(unspool, command, 2500)
    moved = stacks.where(lambda stack: is_complete(stack) and stack[-1] == "variant_b")
    print(f"{moved.total()} of {stacks.total()} samples have the moved code's name")
    # The samples before the first check of /proc/PID/maps do not.
    assert moved.total() > 0.3 * stacks.total()
