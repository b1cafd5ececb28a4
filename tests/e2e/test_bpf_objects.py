"""A recording loads only the BPF objects that it uses."""

import re
import struct
from pathlib import Path

import pytest
from harness import run

PYTHON = "/usr/bin/python3"
# Runs until its parent, the recorder, holds all three sampler stages, and then for 0.2 s more.
SPIN_UNTIL_LOADED = """
import contextlib, os, pathlib, time
def count_perf_event_programs():
    count = 0
    for path in pathlib.Path(f"/proc/{os.getppid()}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            count += "prog_type:\\t7" in path.read_text().splitlines()
    return count
def spin_after_load():
    end = time.process_time() + 0.2
    while time.process_time() < end:
        pass
deadline = time.monotonic() + 30
while count_perf_event_programs() < 3:
    assert time.monotonic() < deadline
spin_after_load()
"""


def record_and_list_objects(unspool, *arguments) -> list[str]:
    log = unspool("record", "-v", *arguments).stderr
    return re.findall(r"loaded BPF object (\w+)_bpf", log)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("--", "true"), []),
        (("--", "/bin/true"), []),
        (("--", "env", "true"), ["runtime"]),
        (("--", PYTHON, "-S", "-c", "pass"), ["runtime"]),
        (("--wall", "--", "true"), ["off_cpu"]),
    ],
    ids=["native", "path", "exec", "python", "wall"],
)
def test_only_required_objects_are_loaded(unspool, arguments, expected):
    assert record_and_list_objects(unspool, "--no-inline", *arguments) == expected


@pytest.mark.parametrize("flag", ["-static", "-Wl,--no-as-needed,-lz"], ids=["static", "library"])
def test_runtime_stage_is_loaded_for_unknown_code(unspool, tmp_path, flag):
    run("gcc", "-xc", "-", flag, "-o", tmp_path / "empty", input="int main(void) { return 0; }")
    assert record_and_list_objects(unspool, "--", tmp_path / "empty") == ["runtime"]


def test_runtime_stage_is_loaded_when_python_appears(unspool, compile_program):
    command = (compile_program("raw_exec.c"), PYTHON, "-S", "-c", SPIN_UNTIL_LOADED)
    log = unspool("record", "-v", "--no-inline", "--", *command).stderr
    assert log.index("using rings") < log.index("loaded BPF object runtime")
    stacks = unspool.stacks()
    assert stacks.where(lambda stack: any("spin_after_load" in frame for frame in stack)), stacks


def read_relocation_size(path: Path) -> int:
    """Returns core_relo_len from the header of the .BTF.ext section."""
    data = path.read_bytes()
    header_offset = data.rindex(struct.pack("<HBBI", 0xEB9F, 1, 0, 32))
    return struct.unpack_from("<I", data, header_offset + 28)[0]


def test_runtime_object_needs_no_kernel_types(unspool):
    assert read_relocation_size(unspool.build / "bpf" / "off_cpu.o") > 0
    assert read_relocation_size(unspool.build / "bpf" / "runtime.o") == 0
