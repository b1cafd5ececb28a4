"""Java frames with no flags, on each supported JDK."""

import contextlib
import gzip
import re
import signal
from pathlib import Path

import perfetto
import pytest
from daemons import Daemon, list_traces
from harness import PROGRAMS, ROOT, Stacks, Unspool, run, start_process, wait_until
from recording import (
    LIBRARY,
    PID_NAMESPACE_PREFIX,
    PIPES,
    finish,
    list_children,
    read_until,
    recording,
)

RATE = ("-F", "1999")
UNKNOWN = "[unknown Java code]_[j]"
DEBIAN_JDK = Path("/usr/lib/jvm/default-java")
JDKS = {
    17: DEBIAN_JDK,
    21: ROOT / "build/tools/openjdk-21/lib/jvm",
    25: ROOT / "build/tools/openjdk-25/lib/jvm",
}
SOURCE = PROGRAMS / "JavaCases.java"
ROOT_CHAIN = ("main", "outer", "middle")
# Compilation is synchronous, so that the tiers that a test expects do not depend on the load.
TIERS = {
    "interpreter": ("-Xint",),
    "c1": ("-Xbatch", "-XX:TieredStopAtLevel=1"),
    "c2": ("-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=200"),
}


@pytest.fixture(scope="session")
def class_directory(tmp_path_factory) -> Path:
    directory = tmp_path_factory.mktemp("java")
    run(DEBIAN_JDK / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-d", directory, SOURCE)
    return directory


def get_java_command(version: int, class_directory: Path) -> tuple:
    if not JDKS[version].exists():
        pytest.skip(f"JDK {version} is not installed; run make deps")
    return (JDKS[version] / "bin/java", "-cp", class_directory)


@pytest.fixture(params=JDKS)
def java(request, class_directory) -> tuple:
    return get_java_command(request.param, class_directory)


@pytest.fixture
def debian_java(class_directory) -> tuple:
    return get_java_command(17, class_directory)


@contextlib.contextmanager
def start_jvm(*command):
    with start_process(*command, **PIPES) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def record_jvm(unspool: Unspool, jvm, pid: int, *options) -> Stacks:
    """Releases a waiting JavaCases once it is detected. It outlives the recording."""
    with recording(unspool, *RATE, *options, "-p", pid) as recorder:
        read_until(recorder.stderr, b"runs HotSpot")
        print(file=jvm.stdin, flush=True)
        assert jvm.stdout.readline() == "done\n"
        finish(recorder, signal.SIGINT)
    return unspool.stacks()


def record_case(unspool: Unspool, java: tuple, case: str, *options, milliseconds=300) -> Stacks:
    with start_jvm(*java, "JavaCases", case, milliseconds, "wait") as jvm:
        return record_jvm(unspool, jvm, jvm.pid, *options)


def select_measured(stacks: Stacks) -> Stacks:
    measured = stacks.where(lambda stack: stack[0] == "measured")
    assert measured.total() > 200
    return measured


def get_own_methods(stack: tuple) -> tuple:
    matches = (re.fullmatch(r"JavaCases\.(\w+)_\[[ij]\]", frame) for frame in stack)
    return tuple(match[1] for match in matches if match)


def is_complete(stack: tuple) -> bool:
    return "[truncated]" not in stack and UNKNOWN not in stack


def check_chain(stacks: Stacks, *chain: str) -> Stacks:
    """Nearly all samples are complete, and each of those is in a prefix of `chain`."""
    measured = select_measured(stacks)
    complete = measured.where(is_complete)
    assert complete.total() >= 0.98 * measured.total(), measured - complete
    for stack in complete:
        methods = get_own_methods(stack)
        assert "JavaMain" in stack and methods and methods == chain[: len(methods)], stack
    return complete.where(lambda stack: get_own_methods(stack) == chain)


def find_line_number(comment: str) -> int:
    lines = SOURCE.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(comment))


@pytest.mark.parametrize("tier", TIERS)
def test_each_tier_has_complete_stacks_and_lines(plain_unspool, java, tier):
    stacks = record_case(plain_unspool, (*java, *TIERS[tier]), "compute")
    assert check_chain(stacks, *ROOT_CHAIN, "inner", "compute").total() > 100
    report = plain_unspool("report", "--lines", "JavaCases.compute").stdout
    assert re.search(rf"JavaCases\.java:{find_line_number('// hot line')}\b", report)


def test_inlined_methods_are_frames(plain_unspool, java):
    forced = ("-Xcomp", "-XX:-TieredCompilation", "-XX:CompileCommand=quiet")
    forced += tuple(
        f"-XX:CompileCommand={command},JavaCases::*" for command in ("compileonly", "inline")
    )
    stacks = record_case(plain_unspool, (*java, *forced), "compute")
    in_compute = check_chain(stacks, *ROOT_CHAIN, "inner", "compute")
    assert in_compute.share("JavaCases.compute_[i]") > 0.5


@pytest.mark.parametrize("flag", ["-XX:-PreserveFramePointer", "-XX:+PreserveFramePointer"])
def test_stubs_and_lambdas(plain_unspool, java, flag):
    stacks = record_case(plain_unspool, (*java, *TIERS["c2"], flag), "dispatch")
    in_dispatch = check_chain(stacks, *ROOT_CHAIN, "dispatch")
    assert in_dispatch.containing("vtable chunks_[j]")
    assert in_dispatch.containing("JavaCases$$Lambda.getAsLong_[j]")
    assert in_dispatch.where(lambda stack: stack[-1].startswith("StubRoutines"))


def test_allocation_and_collector_threads(plain_unspool, java):
    stacks = record_case(plain_unspool, (*java, "-XX:+UseG1GC", "-Xmx32m"), "allocate")
    assert check_chain(stacks, *ROOT_CHAIN, "allocate")
    assert stacks.where(lambda stack: stack[0].startswith("GC Thread")).share("start_thread") > 0.9


def test_jni_in_both_directions(plain_unspool, java, compile_program):
    includes = (f"-I{DEBIAN_JDK}/include", f"-I{DEBIAN_JDK}/include/linux")
    library = compile_program("java_native.c", *LIBRARY, *includes)
    stacks = record_case(plain_unspool, (*java, f"-Dlibrary={library}"), "native")
    in_compute = check_chain(stacks, *ROOT_CHAIN, "callNative", "inner", "compute")
    assert in_compute.share("JavaCases.callNative_[j]", "Java_JavaCases_callNative") == 1


def test_deoptimized_frame_keeps_its_callers_and_line(plain_unspool, java):
    flags = ("-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,JavaCases::invalidate")
    stacks = record_case(plain_unspool, (*java, *TIERS["c2"], *flags), "deoptimize")
    chain = (*ROOT_CHAIN, "deoptimized", "invalidate", "inner", "compute")
    assert check_chain(stacks, *chain).total() > 100
    report = plain_unspool("report", "--lines", "JavaCases.deoptimized").stdout
    assert re.search(rf"JavaCases\.java:{find_line_number('// deoptimized line')}\b", report)


@pytest.mark.parametrize("tier", ["interpreter", "c1"])
def test_unloaded_class_never_gets_the_name_of_its_successor(unspool, java, tier):
    flags = (*TIERS[tier], "-XX:+UseSerialGC", "-Xmx16m", "-XX:ReservedCodeCacheSize=3m")
    stacks = select_measured(record_case(unspool, (*java, *flags), "unload", milliseconds=500))
    assert any(stacks.containing(f"JavaCases.call{number}_[j]") for number in (1, 2, 3))
    for stack in stacks:
        numbers = set(re.findall(r"JavaCases(?:\.call|\$Worker)(\d)", ";".join(stack)))
        assert len(numbers) <= 1, stack


@pytest.mark.parametrize("flag", ["-XX:+UseCompressedOops", "-XX:-UseCompressedOops"])
def test_thread_name_is_not_truncated(plain_unspool, java, flag):
    name = "request-handler-pool-7-thread-12"
    stacks = record_case(
        plain_unspool, (*java, flag, f"-Dthread={name}"), "compute", milliseconds=50
    )
    assert name in {stack[0] for stack in stacks}


def test_wall_time_of_a_sleeping_thread(plain_unspool, java):
    stacks = record_case(plain_unspool, java, "sleep", "--wall", milliseconds=1)
    sleeping = stacks.where(lambda stack: "measured" in stack[0] and "JVM_Sleep" in str(stack))
    assert sleeping and {get_own_methods(stack) for stack in sleeping} == {ROOT_CHAIN}


@pytest.mark.parametrize("version", [21, 25])
def test_resumed_virtual_thread_is_never_complete_without_its_callers(
    plain_unspool, class_directory, version
):
    stacks = record_case(plain_unspool, get_java_command(version, class_directory), "virtual")
    in_compute = stacks.where(lambda stack: "compute" in get_own_methods(stack))
    assert in_compute.containing("[truncated]")
    for stack in in_compute.where(is_complete):
        assert get_own_methods(stack).count("recurse") == 41, stack


def test_command_with_the_flags_of_earlier_releases(unspool, debian_java):
    flags = ("-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions")
    command = (*debian_java, *flags, "JavaCases", "compute", 1000)
    summary = unspool("record", *RATE, "--jvm-attach", "--", *command).stderr
    in_compute = select_measured(unspool.stacks()).where(
        lambda stack: get_own_methods(stack) == (*ROOT_CHAIN, "inner", "compute")
    )
    assert in_compute.total() > 200 and "-XX:" not in summary


def test_running_jvm_in_a_container_is_exported_to_every_format(unspool, debian_java):
    with start_jvm(
        *PID_NAMESPACE_PREFIX, *debian_java, *TIERS["c1"], "JavaCases", "compute", 300, "wait"
    ) as jvm:
        (pid,) = list_children(jvm.pid)
        stacks = record_jvm(unspool, jvm, pid)
    assert check_chain(stacks, *ROOT_CHAIN, "inner", "compute")
    for name in ("pprof", "firefox", "otlp", "perfprofd", "svg", "folded"):
        unspool("convert", "unspool.pftrace", "--format", name, "-o", name)
        data = (unspool.directory / name).read_bytes()
        text = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
        # The JVM may have inlined `inner`, and perfprofd has no inlined frames.
        assert (b"JavaCases.main" if name == "perfprofd" else b"JavaCases.inner") in text, name


def test_perfetto_shows_java_frames(unspool, debian_java):
    record_case(unspool, (*debian_java, *TIERS["c1"]), "compute")
    trace = unspool.directory / "unspool.pftrace"
    assert perfetto.stacks(trace).containing("JavaCases.inner", "JavaCases.compute")
    assert not perfetto.problems(trace)


def test_each_rotated_file_has_the_names(unspool, debian_java):
    with (
        start_jvm(*debian_java, *TIERS["c1"], "JavaCases", "compute", 60000) as jvm,
        Daemon(unspool.path, unspool.directory, *RATE, "--interval", "1s", "-p", jvm.pid) as daemon,
    ):
        wait_until(lambda: "runs HotSpot" in daemon.log)
        first = len(daemon.parse_intervals()) + 1
        wait_until(lambda: len(daemon.parse_intervals()) >= first + 2)
        for trace in list_traces(daemon.spool)[first : first + 2]:
            methods = {get_own_methods(stack) for stack in unspool.stacks(trace)}
            assert (*ROOT_CHAIN, "inner", "compute") in methods


@pytest.mark.parametrize(
    ("definition", "is_hotspot", "has_callers"),
    [
        ("PRESERVES_FRAME_POINTER=0", True, False),
        ("PRESERVES_FRAME_POINTER=1", True, True),
        ("OTHER_JVM", False, True),
    ],
)
def test_unknown_layout_gives_perf_map_names_and_one_line(
    plain_unspool, compile_program, definition, is_hotspot, has_callers
):
    library = compile_program("toy_jvm.c", *LIBRARY, f"-D{definition}")
    (plain_unspool.directory / "libjvm.so").write_bytes(library.read_bytes())
    command = ("env", "LD_PRELOAD=./libjvm.so", compile_program("toy_jit.c"), "map-once", 150)
    summary = plain_unspool("record", *RATE, "--", *command).stderr
    assert summary.count("that exports Abstract_VM_Version::_vm_major_version") == is_hotspot
    assert summary.count("-XX:+PreserveFramePointer") == (not has_callers)
    in_work = plain_unspool.stacks().containing("work_0")
    assert in_work.containing("run" if has_callers else "[truncated]", "code_0_[j]", "work_0")
    assert in_work.share("run") == 0 or has_callers
