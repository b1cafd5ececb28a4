"""perf.data as input, from files that are built here."""

import gzip
import json
import os
import shutil
import struct
from pathlib import Path

import perf_data as perf
import pytest
from harness import Stacks, run
from perf_data import DEFERRED_CONTEXT, KERNEL_ADDRESS, KERNEL_CONTEXT, USER_CONTEXT, PerfData

COMPLETE = ("app", "_start", "outer", "leaf")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch) -> Path:
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)
    return tmp_path


@pytest.fixture(scope="module")
def programs(tmp_path_factory) -> dict:
    directory = tmp_path_factory.mktemp("perf_data")
    built = {name: perf.Program.build(directory / name, name) for name in perf.ASSEMBLY}
    return built | {"other": perf.Program.build(directory / "other", build_id=b"\2" * 20)}


@pytest.fixture
def program(programs, tmp_path) -> perf.Program:
    """A copy that the test may change."""
    original = programs["x86_64"]
    path = Path(shutil.copy2(original.path, tmp_path / "app"))
    return perf.Program(path, original.machine, original.build_id, original.addresses)


def get_report(unspool, *arguments) -> dict:
    return json.loads(unspool("report", *arguments, "--json").stdout)


def is_named(unspool, *options) -> bool:
    (stack,) = unspool.stacks("perf.data", *options)
    assert stack == COMPLETE or (stack[1] == "[truncated]" and stack[2].startswith("app+0x"))
    return stack == COMPLETE


@pytest.mark.parametrize("machine", perf.ASSEMBLY)
def test_copied_stacks_are_unwound_and_short_copies_are_truncated(unspool, programs, machine):
    data = PerfData(programs[machine]).add_program().add_stack_sample().add_stack_sample()
    report = get_report(unspool, data.add_stack_sample(word_count=1).write(unspool))

    assert unspool.stacks("perf.data") == {COMPLETE: 2, ("app", "[truncated]", "outer", "leaf"): 1}
    assert (report["samples"], report["truncated"], report["total"]) == (3, 1, 3 * perf.PERIOD_NS)
    assert (report["event"], report["host"]) == ("cpu-clock", "elsewhere")
    assert report["from"].startswith("2023-11-14T22:13:21")


@pytest.mark.parametrize("is_pipe", [False, True])
@pytest.mark.parametrize("compression", [None, "old", "sized"])
def test_containers(unspool, program, is_pipe, compression):
    data = PerfData(program).add_program(identity="table")
    for _ in range(600):
        data.add_stack_sample().end_round()
    name = data.write(unspool, is_pipe=is_pipe, compression=compression)
    content = gzip.compress((unspool.directory / name).read_bytes())
    piped = unspool("convert", "-", "--format=folded", "-o", "-", input=content, text=False)

    assert unspool.stacks(name) == Stacks.from_folded(piped.stdout.decode()) == {COMPLETE: 600}


def test_frame_pointer_chains_show_where_callers_are_missing(unspool, program, programs):
    data = PerfData(program).add_program().add_sample([USER_CONTEXT, "in_outer", "in_start"])
    data.add_sample([USER_CONTEXT, "in_leaf", "in_start"])
    data.add_sample([USER_CONTEXT, "in_outer", "in_outer", 0x1234, "in_start"]).write(unspool)
    arm64 = PerfData(programs["aarch64"]).add_program()
    arm64.add_sample([USER_CONTEXT, "in_leaf", "in_start"], arm64.pack_state("in_leaf", []))

    assert unspool.stacks("perf.data") == {
        ("app", "_start", "outer"): 1,
        ("app", "_start", "[unknown]", "leaf"): 1,
        ("app", "[truncated]", "outer", "outer"): 1,
    }
    assert unspool.stacks(arm64.write(unspool)) == {COMPLETE: 1}


def write_kernel_symbols(home: Path):
    """The addresses are those of another boot."""
    directory = home / ".debug/[kernel.kallsyms]" / perf.KERNEL_BUILD_ID.hex()
    directory.mkdir(parents=True)
    names = ["_text", "vfs_read", "_etext"]
    lines = (f"{0xFFFFFFFF81000000 + 256 * i:x} T {name}\n" for i, name in enumerate(names))
    (directory / "kallsyms").write_text("".join(lines))


def test_deferred_chains_join_their_samples(unspool, program, home):
    write_kernel_symbols(home)
    data = PerfData(program).add_kernel().add_program()
    for cookie in 6, 7, 7:
        data.add_sample([KERNEL_CONTEXT, KERNEL_ADDRESS + 260, DEFERRED_CONTEXT, cookie])
        data.end_round().end_round()
    data.add(22, perf.pack_words(7) + data.pack_chain(["in_outer", "in_start"]))
    data.add_sample([KERNEL_CONTEXT, KERNEL_ADDRESS + 260, DEFERRED_CONTEXT, 8])

    assert unspool.stacks(data.write(unspool)) == {
        ("app", "_start", "outer", "vfs_read_[k]"): 2,
        ("app", "[truncated]", "vfs_read_[k]"): 2,
    }


def test_kernel_names_never_come_from_another_kernel(unspool, program):
    with open("/proc/kallsyms") as symbols:
        own_text = next(int(line.split()[0], 16) for line in symbols if line.endswith(" _text\n"))
    data = PerfData(program).add_kernel().add_program()
    data.add_sample([KERNEL_CONTEXT, KERNEL_ADDRESS + 260, own_text + 260 or KERNEL_ADDRESS])
    result = unspool("convert", data.write(unspool), "--format=folded", "-o", "-")

    assert result.stdout == "app;[unknown]_[k];[unknown]_[k] 1\n"
    assert "the kernel's frames have no names" in result.stderr


def test_pids_never_refer_to_live_processes(unspool, program):
    data = PerfData(program)
    data.pid = data.tid = os.getpid()
    with open("/proc/self/maps") as maps:
        own_code = next(int(line.split("-")[0], 16) for line in maps if " r-xp " in line)
    data.add_sample([USER_CONTEXT, own_code + 256])
    data.add_mapping("none", path="//anon").add_sample([USER_CONTEXT, "in_leaf"])
    perf_map = Path(f"/tmp/perf-{os.getpid()}.map")
    perf_map.write_text(f"{perf.LOAD_ADDRESS:x} 1000 live_function\n")
    try:
        leaves = {stack[-1] for stack in unspool.stacks(data.write(unspool))}
    finally:
        perf_map.unlink()

    assert leaves == {"[unknown]", "[anonymous code]_[j]"}


@pytest.mark.parametrize("identity", ["mapping", "table"])
def test_binaries_are_found_by_build_id(unspool, program, programs, home, identity):
    PerfData(program).add_program(identity=identity).add_stack_sample().write(unspool)
    (home / "saved/deep").mkdir(parents=True)
    saved = shutil.copy(program.path, home / "saved/deep/any-name")
    shutil.copy2(programs["other"].path, program.path)

    assert not is_named(unspool)
    assert f"no file with build id {'01' * 20}" in unspool("report", "perf.data").stderr
    assert is_named(unspool, "--debug-dir=saved", "--no-inline")
    (cache := home / ".debug/.build-id/01" / ("01" * 19)).mkdir(parents=True)
    shutil.copy(programs["other"].path, cache / "elf")
    assert not is_named(unspool)
    shutil.copy(saved, cache / "elf")
    assert is_named(unspool)


def test_binary_without_a_recorded_build_id_must_be_unchanged(unspool, program):
    PerfData(program).add_program(identity="none").add_stack_sample().write(unspool)

    assert is_named(unspool)
    os.utime(program.path)
    assert not is_named(unspool)
    os.utime(program.path, (1, 1))
    os.replace(shutil.copy2(program.path, unspool.directory / "copy"), program.path)
    assert not is_named(unspool)


def test_table_of_build_ids_does_not_describe_a_replaced_binary(unspool, program):
    data = PerfData(program).add_program(identity="table").add_stack_sample()
    data.time += 10 * 10**9
    data.add_exit().write(unspool)
    os.utime(program.path, (1_700_000_005, 1_700_000_005))

    assert not is_named(unspool)


def test_records_are_applied_in_time_order_to_processes_and_threads(unspool, program):
    data = PerfData(program).add_program()
    data.add_stack_sample().add_fork(101, 101).add_stack_sample()
    data.add_fork(101, 102).add_comm("worker", misc=0).add_stack_sample()
    data.records.reverse()
    data.tid = 101
    data.end_round().add_exit().time += 5 * 10**9
    data.tid = 102
    for _ in range(300):
        data.add_stack_sample().end_round()
    data.tid = 101
    data.add_comm("next").add_stack_sample().write(unspool)
    stacks = unspool.stacks("perf.data")

    assert stacks == {
        COMPLETE: 2,
        ("worker", *COMPLETE[1:]): 301,
        ("next", "[truncated]", "[unknown]"): 1,
    }
    assert get_report(unspool, "perf.data", "--to=1s")["samples"] == 3
    unspool("convert", "perf.data", "-o", "a.pftrace")
    assert unspool.stacks("a.pftrace") == stacks


def test_each_event_is_a_measure(unspool, program):
    events = [(perf.DUMMY, "dummy:u"), (perf.CPU_CLOCK, "cpu-clock"), (2, "page-faults:u")]
    data = PerfData(program, events).add_program().add_stack_sample(event=1)
    data.add_stack_sample(event=2).add_stack_sample(event=2).add(2, perf.pack_words(2, 4))
    report = get_report(unspool, data.write(unspool))
    group = PerfData(program, events[1:], is_group=True).add_program()
    group.add_stack_sample(counters=[10, 3]).add_stack_sample(counters=[25, 3]).write(
        unspool, "group"
    )

    assert (report["measures"], report["samples"], report["lost"]) == (["cpu", "page-faults"], 5, 4)
    assert get_report(unspool, "perf.data", "--measure=page-faults")["samples"] == 2
    assert get_report(unspool, "group")["total"] == 25
    assert unspool.stacks("group", "--measure=page-faults") == {COMPLETE: 3}


def test_bad_files_are_refused_with_their_offset(unspool, program):
    data = PerfData(program).add_program().add_stack_sample()
    valid, piped = data.encode(), data.encode(is_pipe=True)
    sample = valid.index(data.records[-1])
    compressed = data.encode(compression="old")

    def patch(offset: int, content: bytes) -> bytes:
        return valid[:offset] + content + valid[offset + len(content) :]

    for content, message in [
        (valid[:50], "it ends at byte 50, and lacks the end of the header at byte 0"),
        (valid[: sample + 9], "lacks the end of the records at byte 256"),
        (valid[:-1], "lacks the end of a feature"),
        (piped[:-1], f"the record at byte {len(piped) - len(data.records[-1])}"),
        (patch(sample + 6, bytes(2)), f"corrupt at byte {sample} "),
        (patch(sample + 48, struct.pack("<Q", 2**61)), f"corrupt at byte {sample} (a record of"),
        (compressed.replace(b"\x28\xb5", b"xx"), "corrupt at byte 256 (zstd"),
        (b"2ELIFREP" + valid[8:], "big-endian"),
    ]:
        (unspool.directory / "in").write_bytes(content)
        result = unspool("convert", "in", "-o", "out.pftrace", check=False)
        assert result.returncode == 1 and message in result.stderr
        assert not (unspool.directory / "out.pftrace").exists()


def test_unfinished_file_keeps_its_complete_records(unspool, program):
    data = PerfData(program).add_program().add_stack_sample().add_stack_sample()
    content = data.encode()
    end = content.index(data.records[-1]) + 20
    (unspool.directory / "in").write_bytes(content[:48] + bytes(8) + content[56:end])

    assert unspool.stacks("in") == {COMPLETE: 1}
    assert "perf did not finish in" in unspool("report", "in").stderr


@pytest.mark.records
@pytest.mark.parametrize(
    "options", [["-o", "perf.data"], ["-z", "-o", "-"]], ids=["file", "compressed-pipe"]
)
def test_recording_of_perf_has_the_same_samples(unspool, options):
    # With a period of 1, the number of samples does not depend on timing.
    command = ["perf", "record", "-e", "page-faults", "-c", "1", "--call-graph", "dwarf"]
    command += ["-m", "1024", "--no-buildid-cache", *options, "--", "sh", "-c", "true"]
    recorded = run(*command, cwd=unspool.directory, text=False)
    if "-" in options:
        (unspool.directory / "perf.data").write_bytes(recorded.stdout)
    listed = run("perf", "script", "-G", "-F", "tid", cwd=unspool.directory).stdout
    stacks = unspool.stacks("perf.data")

    assert stacks.total() == len(listed.split()) > 0
    assert stacks.where(lambda stack: stack[2:4] == ("__libc_start_main", "__libc_start_call_main"))
