"""Names, inlined calls and lines in real recordings."""

import os
import shutil
import signal
import subprocess
import time

import pytest
from harness import PROGRAMS, run, start_process
from name_oracle import (
    build_hanging_program,
    build_many_functions,
    move_file,
    read_build_id,
    split_debug_info,
    wait_for_reader,
)

CHAIN = ("main", "work", "middle_[i]", "inner_[i]")
MILLISECONDS = 150


@pytest.fixture
def program(compile_program):
    return compile_program("inline_chain.c", "-g", "-Wl,--build-id")


def test_inlines_are_recorded_by_default(unspool, program):
    stacks = unspool.profile("--", program, MILLISECONDS)
    assert stacks.share(*CHAIN) > 0.3
    assert stacks.share("_start", "__libc_start_main", "__libc_start_call_main", "main") > 0.8
    stacks = unspool.profile("--no-inline", "--", program, MILLISECONDS)
    assert stacks.share("main", "work") > 0.8 and stacks == stacks.without_inlines()


def test_debug_dir_works_with_record_and_symbolize(unspool, program, tmp_path):
    stripped, debug = split_debug_info(program, tmp_path)
    move_file(debug, tmp_path / "dir" / debug.name)
    assert not unspool.profile("--", stripped, MILLISECONDS).containing("work")
    unspool("symbolize", "--debug-dir=dir", "-o", "named.pftrace")
    assert unspool.stacks("named.pftrace").share(*CHAIN) > 0.3
    assert unspool.profile("--debug-dir=dir", "--", stripped, MILLISECONDS).share(*CHAIN) > 0.3


@pytest.mark.parametrize("lookup_method", ["debuglink", "build id"])
def test_debug_file_is_found_in_target_mount_namespace(unspool, program, tmp_path, lookup_method):
    stripped, debug = split_debug_info(program, tmp_path)
    hex_id = read_build_id(program)
    directory, name = stripped.parent / ".debug", debug.name
    if lookup_method == "build id":
        directory, name = "/usr/lib/debug", f".build-id/{hex_id[:2]}/{hex_id[2:]}.debug"
    (stripped.parent / ".debug").mkdir()
    move_file(debug, tmp_path / "inside" / name)
    script = f"mount --bind inside {directory} && exec {stripped} {MILLISECONDS}"
    assert unspool.profile("--", "unshare", "-m", "sh", "-c", script).share(*CHAIN) > 0.2


@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt"])
def test_samples_in_plt_stubs_are_named(unspool, compile_program, flags):
    program = compile_program("plt_loop.c", "-fno-pie", "-no-pie", *flags.split())
    stacks = unspool.profile("--no-inline", "--", program, MILLISECONDS)
    assert stacks.share("__libc_start_call_main", "main", "endless@plt") > 0.8


def test_large_symbol_table_uses_bounded_memory(plain_unspool, tmp_path_factory, tmp_path):
    program, functions = tmp_path / "many", build_many_functions(tmp_path_factory.getbasetemp())
    run("gcc", "-O2", PROGRAMS / "inline_chain.c", functions, "-o", program)
    script = f"{program} {2 * MILLISECONDS}; grep VmHWM /proc/$PPID/status"
    peak = plain_unspool("record", "--no-inline", "--", "sh", "-c", script).stdout
    assert int(peak.split()[1]) < 128 * 1024
    assert plain_unspool.stacks().share("main", "work") > 0.8


def test_one_reader_resolves_lines_during_recording(unspool, compile_program):
    program = compile_program("inlined.cc", "-g", "-std=c++17", compiler="g++")
    command = [unspool.path, "record", "--", program, 10**9]
    with start_process(*command, cwd=unspool.directory) as process:
        try:
            reader = wait_for_reader(process.pid, program)
            for _ in range(100):
                time.sleep(0.3)
                shutil.copy(unspool.directory / "unspool.pftrace", unspool.directory / "so-far")
                if found := unspool.stacks("so-far").containing("main", "sort_numbers_[i]"):
                    break
            assert found and wait_for_reader(process.pid, program) == reader
        finally:
            process.terminate()
            process.wait()


def test_function_names_are_kept_after_reader_crash(unspool, public_directory):
    hanging_program = build_hanging_program(public_directory)
    command = [unspool.path, "record", "--", hanging_program, 60_000]
    with start_process(
        *command, cwd=unspool.directory, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            killed = []
            for _ in range(2):
                killed.append(wait_for_reader(process.pid, hanging_program, excluded_pids=killed))
                os.kill(killed[-1], signal.SIGKILL)
        finally:
            process.terminate()
            summary = process.communicate(timeout=60)[1]
    assert f"the DWARF reader crashed or ran out of memory on {hanging_program}" in summary
    assert unspool.stacks().share("main", "work") > 0.8
