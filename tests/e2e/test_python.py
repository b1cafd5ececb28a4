"""CPython's frames among native ones, in each version."""

import gzip
import json
import os
import platform
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, Stacks, Unspool, run, start_process, wait_until
from pythons import ALL_VERSIONS, CASES, MIXED_CHAIN, VERSIONS, Python, filter_known_frames
from recording import (
    BPFTOOL,
    finish,
    read_descriptor_info,
    recording,
    start_paused,
    wait_for_cpu_time,
)

DEBIAN = Python("3.11")
SECONDS = 0.05
FREQUENCY = ("-F", "2999")
UNKNOWN = "[unknown Python code]"
TRUNCATED = "[truncated]"
BURN = ("burn", "c_burn", "c_leaf")

# Frames that follow one another, apart from the interpreter's C functions.
CHAINS = {
    "mixed": MIXED_CHAIN,
    "generators": ("<module>", "generators", "delegator", "producer", *BURN),
    "thrown": ("<module>", "thrown", "relay", "catcher", *BURN),
    "coroutines": ("outer_coroutine", "inner_coroutine", *BURN),
    "threads": ("worker", *BURN),
    "foreign_thread": ("c_thread", "foreign", *BURN),
    "forked": ("<module>", "forked", "child", *BURN),
    "deep": ("<module>", "deep", *["descend"] * 1000, *BURN),
    "many_functions": ("many_functions", *(f"link_{n}" for n in range(399, -1, -1)), *BURN),
    "odd_names": ("odd_names", "größe_函数_𠀀", "c_burn", "c_leaf"),
}
OTHER_CASES = [
    "subinterpreter",
    "deep_through_c",
    "too_deep",
    "reused",
    "calls",
    "opaque",
    "before_exit",
]


def require_python(version: str) -> Python:
    python = Python(version)
    if not python.path.exists():
        pytest.skip(f"Python {version} is not installed; `make deps test` needs micromamba for it")
    return python


@pytest.fixture(scope="session", params=VERSIONS)
def python(request) -> Python:
    return require_python(request.param)


@pytest.fixture
def extension(request, compile_program) -> Path:
    """Built for the test's `python`, if it has one."""
    python = request.getfixturevalue("python") if "python" in request.fixturenames else DEBIAN
    built = compile_program("python_extension.c", *python.extension_flags)
    library = built.with_suffix(".so")
    return library if library.exists() else Path(shutil.copy(built, library))


def filter_busy(stacks: Stacks) -> Stacks:
    return filter_known_frames(stacks).containing("c_leaf")


def assert_chain(stacks: Stacks, *chain: str):
    assert stacks.total() >= 20 and stacks.share(*chain) >= 0.99, stacks


class CaseRecording:
    """One recording of every case. Each runs under a thread name of its own."""

    def __init__(self, unspool: Unspool, python: Python, extension: Path):
        cases = [*CHAINS, *OTHER_CASES]
        if platform.machine() != "x86_64":
            cases.remove("opaque")
        command = (python.path, CASES, extension, SECONDS, "warm_up", *cases)
        unspool("record", *FREQUENCY, "--no-inline", "--", *command)
        self.unspool = unspool
        self.stacks = unspool.stacks()

    def get_stacks(self, case: str) -> Stacks:
        return self.stacks.where(lambda stack: stack[0] == case)

    def get_locations(self) -> set[tuple[str, str, int]]:
        """The name, file and line of each frame that has a file."""
        self.unspool("convert", "unspool.pftrace", "--format", "firefox", "-o", "out.json.gz")
        shared = json.loads(gzip.decompress((self.unspool.directory / "out.json.gz").read_bytes()))[
            "shared"
        ]
        strings, functions, frames = (
            shared["stringArray"],
            shared["funcTable"],
            shared["frameTable"],
        )
        return {
            (
                strings[functions["name"][function]],
                strings[shared["sources"]["filename"][functions["source"][function]]],
                line,
            )
            for function, line in zip(frames["func"], frames["line"], strict=True)
            if functions["source"][function] is not None
        }


@pytest.fixture(scope="session")
def cases_runs() -> dict:
    return {}


@pytest.fixture
def cases_run(cases_runs, unspool, python, extension) -> CaseRecording:
    key = (unspool.build, python.version)
    if key not in cases_runs:
        cases_runs[key] = CaseRecording(unspool, python, extension)
    return cases_runs[key]


def test_chains(cases_run):
    for case, chain in CHAINS.items():
        assert_chain(filter_busy(cases_run.get_stacks(case)), *chain)
        assert not cases_run.get_stacks(case).containing("c_leaf").containing(TRUNCATED), case


def test_files_and_lines(cases_run):
    locations = cases_run.get_locations()
    lines = enumerate(CASES.read_text().splitlines(), 1)
    marked = {found[1]: number for number, text in lines if (found := re.search("  # (.*)", text))}
    assert len(marked) == 6
    for name, line in marked.items():
        assert (name, str(CASES), line) in locations
    assert ("größe_函数_𠀀", "/é/\\xff.py", 2) in locations


def test_subinterpreter_frames_follow_their_callers(cases_run):
    stacks = filter_known_frames(cases_run.get_stacks("subinterpreter")).containing("guest")
    assert_chain(stacks, "<module>", "subinterpreter", "<module>", "guest")


def test_thread_has_its_python_name(plain_unspool, python, extension):
    command = (python.path, CASES, extension, SECONDS, "named_thread", "say_ready", "pause")
    with start_process(*command, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        stacks = plain_unspool.profile("--wall", "--no-inline", "-p", target.pid, "-d", "500ms")
    waits = stacks.where(lambda stack: any(frame.endswith("_bootstrap") for frame in stack))
    assert {stack[0] for stack in waits} == {"größe: a name of over 15 bytes"}, stacks


def test_methods_have_qualified_names(cases_run, python):
    prefix = "" if python.version == "3.10" else "Thread."
    chain = [prefix + name for name in ("_bootstrap", "_bootstrap_inner", "run")]
    stacks = cases_run.get_stacks("threads").containing("c_leaf")
    assert stacks
    assert stacks.where(lambda stack: [name for name in stack if name in chain] == chain) == stacks


def test_recursion_through_c(cases_run, python):
    inner = "<lambda>" if python.version == "3.10" else "bounce.<locals>.<lambda>"
    chain = ("deep_through_c", *["bounce", "c_call", inner] * 400, "bounce", *BURN)
    assert_chain(filter_busy(cases_run.get_stacks("deep_through_c")), *chain)


def test_deep_stack_is_truncated_and_keeps_leaf(cases_run):
    stacks = filter_busy(cases_run.get_stacks("too_deep"))
    assert_chain(stacks, *["descend"] * 1500, *BURN)
    assert {stack[1:3] for stack in stacks} == {(TRUNCATED, "descend")}


def test_code_at_a_reused_address_has_its_own_name_and_file(cases_run):
    stacks = filter_busy(cases_run.get_stacks("reused"))
    right = stacks.containing("via_even", "made_even") + stacks.containing("via_odd", "made_odd_")
    assert right == stacks and stacks.total() >= 20
    made = {(name, file) for name, file, _ in cases_run.get_locations() if name.startswith("made_")}
    assert made == {("made_even", "<even>"), ("made_odd_", "<odd_>")}


def test_frame_order_is_correct_at_loop_entry_and_exit(cases_run, python):
    stacks = filter_known_frames(cases_run.get_stacks("calls")).where(
        lambda stack: "repeat" in stack
    )
    initializer = "__init__" if python.version == "3.10" else "Shape.__init__"
    assert_chain(stacks, "<module>", "calls", "repeat")
    assert stacks.total() >= 0.9 * cases_run.get_stacks("calls").total()
    assert stacks.containing("side")
    assert stacks.containing("side") == stacks.containing("repeat", initializer, "side")
    for stack in cases_run.get_stacks("calls").containing("side"):
        between = stack[stack.index(initializer) + 1 : stack.index("side")]
        assert between, "sum() and map() lie between the two"
    for stack in cases_run.get_stacks("calls"):
        assert stack.count(initializer) <= 1 and stack.count("side") <= 1 and UNKNOWN not in stack


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the test's assembly is x86-64")
def test_python_callers_are_kept_after_native_unwind_failure(cases_run):
    chain = (TRUNCATED, "<module>", "opaque", TRUNCATED, "c_opaque", "callback", *BURN)
    assert_chain(filter_busy(cases_run.get_stacks("opaque")), *chain)


def test_samples_just_before_exit_have_names(cases_run):
    assert_chain(
        filter_busy(cases_run.get_stacks("before_exit")),
        "<module>",
        "before_exit",
        "c_burn",
    )


def record_mixed(unspool: Unspool, extension: Path, *command, **options) -> tuple[Stacks, str]:
    arguments = (*command, CASES, extension, SECONDS, "warm_up", "mixed")
    summary = unspool("record", *FREQUENCY, "--no-inline", "--", *arguments, **options).stderr
    return filter_busy(unspool.stacks()), summary


# conda-forge has no shared library of 3.15.
@pytest.mark.parametrize("python", [each for each in VERSIONS if each != "3.15"], indirect=True)
def test_libpython(plain_unspool, python, extension, compile_program):
    directory = python.prefix / "lib"
    flags = (f"-L{directory}", f"-Wl,-rpath,{directory}", f"-lpython{python.version}")
    program = compile_program("python_embedder.c", *flags)
    environment = os.environ | {"PYTHONHOME": str(python.prefix)}
    assert_chain(record_mixed(plain_unspool, extension, program, env=environment)[0], *MIXED_CHAIN)


def test_stripped_interpreter_in_a_container(plain_unspool, extension):
    python = require_python("3.13")
    hidden = plain_unspool.directory / "hidden"
    hidden.mkdir()
    script = f'mount -t tmpfs none {hidden} && strip -o {hidden}/app "$0" && {hidden}/app "$@"'
    command = ("unshare", "--mount", "--pid", "--fork", "sh", "-c", script, python.path)
    environment = os.environ | {"PYTHONHOME": str(python.prefix)}
    stacks, _ = record_mixed(plain_unspool, extension, *command, env=environment)
    assert_chain(stacks, *MIXED_CHAIN)


def test_running_process(unspool, extension):
    command = (DEBIAN.path, CASES, extension, 100, "say_ready", "mixed")
    with start_process(*command, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        assert_chain(filter_busy(unspool.profile("-p", target.pid, "-d", "500ms")), *MIXED_CHAIN)


def test_short_script_has_python_frames_from_its_start(plain_unspool, python, extension):
    command = (python.path, CASES, extension, 0.01, "mixed")
    stacks = plain_unspool.profile("-F", "9999", "--no-inline", "--", *command)
    assert_chain(filter_busy(stacks), *MIXED_CHAIN)
    assert stacks.containing("_find_and_load")


def copy_python(unspool: Unspool, name: str) -> Path:
    return Path(shutil.copy(DEBIAN.path, unspool.directory / name))


@pytest.mark.parametrize("name", ["app", "python3.10", "python3.13"])
def test_samples_before_recognition_stay_native(unspool, extension, name):
    """A file name with the wrong version behaves like a file name without a version."""
    command = (copy_python(unspool, name), CASES, extension, 0.3, "mixed")
    summary = unspool("record", *FREQUENCY, "--no-inline", "--", *command).stderr
    stacks = filter_busy(unspool.stacks())
    early = stacks.containing("_PyEval_EvalFrameDefault", "c_call", "_PyEval_EvalFrameDefault")
    assert early + stacks.containing(*MIXED_CHAIN) == stacks and stacks.total() >= 20
    is_notable = early.total() > 0.02 * stacks.total()
    assert not is_notable or "before the interpreter was recognised" in summary


BEFORE_AND_AFTER = """
import select
def after():
    while True: pass
print(0, flush=True)
while not select.select([0], [], [], 0)[0]: sum(range(9999))
after()
"""


def test_settings_that_the_kernel_drops_are_stored_again(unspool):
    with (
        start_paused(copy_python(unspool, "app"), "-c", BEFORE_AND_AFTER) as target,
        recording(unspool, "-p", target.pid) as recorder,
    ):
        details = read_descriptor_info(recorder.pid)
        least_used_map = re.search(r"map_type:\s*9\n.*?map_id:\s*(\d+)", details, re.DOTALL)[1]
        key = target.pid.to_bytes(4, "little")
        drop = (BPFTOOL, "map", "delete", "id", least_used_map, "key", *key)
        wait_until(lambda: not run(*drop, check=False).returncode)
        target.release()
        wait_for_cpu_time(target.pid, 1200)
        finish(recorder, signal.SIGINT)
    assert unspool.stacks().containing("after").total() > 100


def record_wait_stacks(unspool: Unspool, program: Path, extension: Path, duration: str) -> Stacks:
    command = (program, CASES, extension, 100, "say_ready", "sleeper")
    with start_process(*command, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        return filter_known_frames(
            unspool.profile("--wall", "--no-inline", "-p", target.pid, "-d", duration)
        )


def test_blocked_process(plain_unspool, python, extension):
    stacks = record_wait_stacks(plain_unspool, python.path, extension, "300ms")
    assert_chain(stacks, "<module>", "sleeper")


def test_wait_gets_python_frames_once_they_are_recognised(unspool, extension):
    stacks = record_wait_stacks(unspool, copy_python(unspool, "app"), extension, "1500ms")
    assert stacks.share("<module>", "sleeper") > 0.9, stacks


def test_greenlets(plain_unspool, extension):
    command = (DEBIAN.path, CASES, extension, SECONDS, "warm_up", "greenlets")
    stacks = filter_busy(plain_unspool.profile(*FREQUENCY, "--", *command))
    assert_chain(stacks, "greenlets.<locals>.<lambda>", "c_call", "green", *BURN)


def assert_native(stacks: Stacks):
    assert_chain(stacks, "c_call", "_PyEval_EvalFrameDefault", "c_burn", "c_leaf")


def copy_with_minor_version(unspool: Unspool, python: Python, minor: int) -> Path:
    """Changes Py_Version and, from 3.13 on, the version in the table of debug offsets."""
    image = bytearray(python.path.read_bytes())
    address = int(re.search(r"(\w+) R Py_Version", run("nm", "-D", python.path).stdout)[1], 16)
    first = re.search(r"LOAD +0x0+ (\w+)", run("readelf", "-lW", python.path).stdout)
    offset = address - int(first[1], 16)
    header = b"xdebugpy" + image[offset : offset + 2]
    image = image.replace(header + image[offset + 2 : offset + 3], header + bytes([minor]))
    image[offset + 2] = minor
    program = unspool.directory / "python3"
    program.write_bytes(image)
    program.chmod(0o755)
    return program


def test_unknown_version_keeps_native_frames(unspool, extension):
    stacks, summary = record_mixed(unspool, extension, copy_with_minor_version(unspool, DEBIAN, 99))
    assert_native(stacks)
    assert "Python 3.99 kept its native frames" in summary


def test_future_version_is_read_with_its_own_offsets(plain_unspool, extension):
    python = require_python("3.15")
    program = copy_with_minor_version(plain_unspool, python, 16)
    environment = os.environ | {"PYTHONHOME": str(python.prefix)}
    stacks, summary = record_mixed(plain_unspool, extension, program, env=environment)
    assert_chain(stacks, *MIXED_CHAIN)
    assert "Python 3.16 is newer than this unspool" in summary


def record_running(unspool: Unspool, command: tuple, cpu_ms: int, *options, **variables) -> Stacks:
    """Records `command` after it has printed a line, until it has used `cpu_ms` more CPU time."""
    with start_process(*command, stdout=subprocess.PIPE, env=os.environ | variables) as target:
        target.stdout.readline()
        with recording(unspool, "--no-inline", "-p", target.pid, *options) as recorder:
            Path(f"/tmp/perf-{target.pid}.map").unlink(missing_ok=True)
            wait_for_cpu_time(target.pid, cpu_ms)
            finish(recorder, signal.SIGINT)
    return unspool.stacks()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the JIT is unwound on x86-64")
@pytest.mark.parametrize(
    "version, variable", [("3.12", "PYTHONPERFSUPPORT"), ("3.13", "PYTHON_JIT")]
)
def test_generated_code_without_frame_pointers(unspool, version, variable):
    command = (require_python(version).path, PROGRAMS / "python_hot_loop.py")
    stacks = record_running(unspool, command, 400, *FREQUENCY, **{variable: "1"})
    expected = ["_start", "<module>", "sort_forever", "hot_loop"]
    stacks = stacks.containing("hot_loop")
    right = stacks.where(
        lambda stack: (
            [name for name in stack if name in expected or name.endswith("_[j]")] == expected
        )
    )
    assert stacks.total() >= 20 and right.total() >= 0.9 * stacks.total(), Stacks(stacks - right)


@pytest.mark.parametrize("version", ["3.14", "3.14t", "3.15"])
def test_asyncio_tasks(plain_unspool, version):
    command = (require_python(version).path, PROGRAMS / "python_tasks.py")
    running = record_running(plain_unspool, command, 700, "--wall").containing("compute")
    awaited = running.containing("serve", "service", "supervise", "TaskGroup.__aexit__")
    assert awaited.total() > 0, running
    assert awaited == awaited.containing("TaskGroup._aexit", "worker", "compute")
    assert awaited == running.containing("serve") == running.containing("service")
    # Each scan finds `serve` suspended, and counts it once.
    suspended = plain_unspool.stacks("unspool.pftrace", "--measure=await")
    assert suspended.containing("poll", "sleep") == suspended.containing("poll") != Stacks()
    assert not suspended.containing("compute") and suspended.containing("serve")
    assert not plain_unspool.stacks().containing("epoll_wait").containing("poll")


IDLE_TASKS = """
import asyncio
async def idle():
    await asyncio.sleep(1000)
async def start():
    tasks = [asyncio.create_task(idle()) for _ in range(9)]
    await asyncio.sleep(0)
    print(flush=True)
    await asyncio.wait(tasks)
asyncio.run(start())
"""


def test_long_await_lasts_as_long_as_the_wait_of_its_thread(unspool):
    command = (require_python("3.15").path, "-c", IDLE_TASKS)
    with start_process(*command, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        thread = unspool.profile("--wall", "--no-inline", "-p", target.pid, "-d", "2s")
    suspended = unspool.stacks("unspool.pftrace", "--measure=await")
    start_time, idle_time = (suspended.containing(name).total() for name in ("start", "idle"))
    assert 0.5 * thread.total() < start_time < 1.5 * thread.total(), suspended
    assert idle_time == pytest.approx(9 * start_time, rel=0.02)


@pytest.mark.parametrize("version", ALL_VERSIONS)
def test_layouts_match_headers(plain_unspool, version, compile_program):
    def read_offsets(*command):
        return {line for line in run(*command).stdout.splitlines() if not line.endswith(" 0")}

    python, tool = require_python(version), plain_unspool.tool("python_layout")
    flags = [f"-I{python.headers / name}" for name in ("", "internal", "internal/mimalloc")]
    expected = read_offsets(compile_program("python_layout.c", *flags))
    assert len(expected) > 20
    assert read_offsets(tool, python.path) == expected
    assert all(
        line.startswith("interpreter_") for line in expected ^ read_offsets(tool, version[2:])
    )


def test_decoded_line_tables_match_interpreter(unspool, python):
    tables = run(python.path, PROGRAMS / "python_line_tables.py").stdout
    assert int(run(unspool.tool("python_lines"), python.version[2:], input=tables).stdout) > 3000


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_pthread_key_offsets_match_libc(compile_program, compiler):
    kernel_headers = ["/usr/include", f"/usr/include/{platform.machine()}-linux-gnu"]
    flags = [f"-idirafter{directory}" for directory in kernel_headers]
    assert (
        run(compile_program("python_keys.c", *flags, compiler=compiler), check=False).returncode
        == 0
    )
