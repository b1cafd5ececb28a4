"""Records test programs as replay data, and replays it without privilege."""

import os
import shutil
from pathlib import Path

import pytest
from harness import Stacks, run
from recording import LIBRARY

REPLAY_COUNT = 5
UNPRIVILEGED_USER = {"user": "nobody", "group": "nogroup", "extra_groups": []}


class Workspace:
    """A directory in which the tools run as "nobody" if the tests run as root."""

    def __init__(self, build: Path, directory: Path):
        self.tools = build / "tests" / "replay"
        self.directory = directory
        self.credentials = UNPRIVILEGED_USER if os.geteuid() == 0 else {}
        if self.credentials:
            shutil.chown(directory, "nobody")

    def install(self, source: Path, name: str) -> Path:
        return shutil.copy(source, self.directory / name)

    def run_tool(self, name: str, *arguments, **options):
        tool = self.directory / name
        if not tool.exists():
            self.install(self.tools / name, name)
        return run(tool, *arguments, cwd=self.directory, **self.credentials | options)

    def replay_repeatedly(self) -> Stacks:
        """Checks that every replay of the file "data" writes the same bytes."""
        outputs = set()
        for index in range(REPLAY_COUNT):
            self.run_tool("replay", "data", f"{index}.folded")
            outputs.add((self.directory / f"{index}.folded").read_text())
        assert len(outputs) == 1
        return Stacks.from_folded(outputs.pop())


@pytest.fixture
def workspace(build, public_directory) -> Workspace:
    return Workspace(build, public_directory)


def test_ptrace_recording_replays_to_exact_stacks(workspace, compile_program):
    source = "system_call_stacks.c"
    program = workspace.install(compile_program(source), "program")
    library_a, library_b = (
        workspace.install(compile_program(source, f"-DNAME={name}", *LIBRARY), name)
        for name in ("library_a", "library_b")
    )
    workspace.run_tool("record_ptrace", "data", program, library_a, library_b, library_a)
    stacks = workspace.replay_repeatedly()

    assert not stacks.containing("[truncated]")
    in_getppid = stacks.where(lambda stack: stack[-1].endswith("getppid"))
    assert {stack[1] for stack in in_getppid} == {"_start"}
    expected_call_counts = {
        ("main", *["recurse"] * 300): 1,
        ("compare",): 1,
        ("handle_signal",): 1,
        ("main", "call_library", "enter [library_a]", "library_a"): 2,
        ("main", "call_library", "enter [library_b]", "library_b"): 1,
    }
    for chain, call_count in expected_call_counts.items():
        # One sample at the entry of the system call, and one at its exit.
        assert in_getppid.containing(*chain).containing("main").total() == 2 * call_count, chain
    assert in_getppid.total() == 2 * sum(expected_call_counts.values())


@pytest.mark.records
def test_bpf_recording_replays_to_identical_stacks(workspace, lives):
    program = workspace.install(lives, "lives")
    data = workspace.directory / "data"
    sample_count = int(run(workspace.tools / "record_bpf", data, program, "spin", 200).stdout)
    shutil.chown(data, "nobody")
    stacks = workspace.replay_repeatedly()

    assert stacks.total() == sample_count
    assert stacks.where(lambda stack: stack[1] == "_start").share("spin", "in_main") > 0.8


def test_truncated_replay_data_is_rejected(workspace, compile_program):
    program = workspace.install(compile_program("system_call_stacks.c"), "program")
    workspace.run_tool("record_ptrace", "data", program)
    data = workspace.directory / "data"
    os.truncate(data, data.stat().st_size - 1)
    result = workspace.run_tool("replay", "data", "out.folded", check=False)
    assert result.returncode == 1
    assert "data: truncated or malformed entry at offset" in result.stderr
