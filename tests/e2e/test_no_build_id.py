"""Recording and symbolizing programs that were linked without a build id."""

import os
import shutil

import pytest
from harness import PROGRAMS, run
from name_oracle import move_file, split_debug_info

CHAIN = ("main", "work", "middle_[i]", "inner_[i]")
MILLISECONDS = 150
FLAGS = ("-g", "-Wl,--build-id=none")


@pytest.fixture
def program(compile_program):
    return compile_program("inline_chain.c", *FLAGS)


@pytest.fixture
def renamed_build(compile_program):
    """A build with the same machine code and file size as `program`."""
    return compile_program("inline_chain.c", *FLAGS, "-Dinner=other", "-Dwork=task")


def symbolize_trace(unspool, *options):
    messages = unspool("symbolize", "-o", "named.pftrace", *options).stderr
    return unspool.stacks("named.pftrace"), messages


@pytest.mark.parametrize("form", ["unstripped", "debuglink", "symbols only"])
def test_only_the_recorded_build_matches(unspool, program, renamed_build, tmp_path, form):
    def deploy_build(build, directory):
        """Returns the file to run, and the file with its DWARF."""
        stripped, debug = split_debug_info(build, directory)
        if form == "debuglink":
            return stripped, debug
        shutil.copy(build, stripped)
        if form == "symbols only":
            run("strip", "--strip-debug", stripped)
        return stripped, shutil.copy(build, debug)

    deployed, debug = deploy_build(program, tmp_path / "recorded")
    other_deployed, _ = deploy_build(renamed_build, tmp_path / "other")
    unspool("record", "--no-inline", "--", deployed, MILLISECONDS)
    shutil.copy(other_deployed, deployed)
    stacks, messages = symbolize_trace(unspool, "--debug-dir=other")
    assert not stacks.containing("middle_[i]") and not stacks.containing("task")
    assert f"addresses in {deployed} have no" in messages
    assert "the file at that path is another build; it has no build id" in messages
    deployed.unlink()
    assert "cannot open it (No such file or directory)" in symbolize_trace(unspool)[1]
    move_file(debug, tmp_path / "other" / "deep" / "any name")
    assert symbolize_trace(unspool, "--debug-dir=other")[0].share(*CHAIN) > 0.3


@pytest.mark.parametrize("size", [None, 200 << 20])
def test_file_at_recorded_path_is_used(unspool, program, tmp_path, size):
    deployed = shutil.copy(program, tmp_path / "app")
    if size:
        os.truncate(deployed, size)
    assert unspool.profile("--", deployed, MILLISECONDS).share(*CHAIN) > 0.3
    unspool("record", "--no-inline", "--", deployed, MILLISECONDS)
    assert symbolize_trace(unspool)[0].share(*CHAIN) > 0.3


def test_stripped_program_matches_by_code_and_data(unspool, program, renamed_build, tmp_path):
    stripped, _ = split_debug_info(program, tmp_path, link=False)
    unspool("record", "--", stripped, MILLISECONDS)
    assert f"{stripped} has no DWARF" in symbolize_trace(unspool)[1]
    (tmp_path / "build").mkdir()
    for name in "app", "identical copy":
        shutil.copy(program, tmp_path / "build" / name)
    stacks, messages = symbolize_trace(unspool, "--debug-dir=build")
    assert stacks.share(*CHAIN) > 0.3 and "which has the same code and data" in messages
    shutil.copy(renamed_build, tmp_path / "build" / "renamed")
    stacks, messages = symbolize_trace(unspool, "--debug-dir=build")
    assert not stacks.containing("main") and "are different builds" in messages


def test_recording_reports_a_debug_file_of_another_build(unspool, program, renamed_build, tmp_path):
    stripped, debug = split_debug_info(program, tmp_path)
    stale = shutil.copy(renamed_build, stripped.parent / debug.name)
    messages = unspool("record", "--", stripped, MILLISECONDS).stderr
    assert f"skipped {stale}: it is from another build than {stripped}" in " ".join(
        messages.split()
    )


def test_zstd_split_dwarf_is_read_and_missing_dwo_is_reported(unspool, public_directory):
    flags = (*FLAGS, "-O2", "-gsplit-dwarf", "-gz=zstd")
    run("gcc", *flags, PROGRAMS / "inline_chain.c", "-o", "app", cwd=public_directory)
    assert unspool.profile("--", public_directory / "app", MILLISECONDS).share(*CHAIN) > 0.3
    next(public_directory.glob("*.dwo")).unlink()
    messages = unspool("record", "--", public_directory / "app", MILLISECONDS).stderr
    assert f"inlined calls or lines of {public_directory}/app are missing" in " ".join(
        messages.split()
    )
