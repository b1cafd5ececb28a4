"""Ruby frames of each supported version, which runs without profiling flags."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from daemons import Daemon, list_traces
from harness import PROGRAMS, ROOT, Stacks, Unspool, wait_until
from recording import LIBRARY, TRACE, finish, recording, start_paused, step
from test_jit import contained

CASES = PROGRAMS / "ruby_cases.rb"
OPTIONS = ("-F", 1999, "--no-inline")
GC = "[garbage collection]"
THREAD_ROOT = ("block (2 levels) in <main>", "Object#run_workload")
LOOP = (*THREAD_ROOT, "Integer#times", "block in Object#run_workload")
CALL_BACK = ("Extension.call_back", "extension_call_back")
MIXED = (
    "Workloads#mixed",
    "Shop::Order.process",
    "Shop::Order#each_item",
    "Array#each",
    "block in Shop::Order#each_item",
    *CALL_BACK,
    "block (2 levels) in Shop::Order#each_item",
    "Shop::Order#größe",
    "Shop::Pricing#compute_total",
)
FIBER = (
    "block in Workloads#fibers",
    "Kernel#loop",
    "block (2 levels) in Workloads#fibers",
    "Workloads#run_in_fiber",
)
FIRST_CALLS = ("Workloads#first_caller", "Array#each", "block in Workloads#first_caller")
SECOND_CALLS = ("Workloads#second_caller", "Array#map", "block in Workloads#second_caller")
# Each stack of a workload is a prefix of one of its chains, apart from core methods at the leaf.
CHAINS = {
    "mixed": [(*LOOP, *MIXED)],
    "fibers": [(*LOOP, "Workloads#fibers", *MIXED), (*FIBER, *MIXED)],
    "calls": [
        (*LOOP, "Workloads#calls", *FIRST_CALLS, "Workloads#first_leaf"),
        (*LOOP, "Workloads#calls", *SECOND_CALLS, "Workloads#second_leaf"),
    ],
}
CORE_METHOD = re.compile(r"(Class|BasicObject|Integer|Fiber|Thread|Process|Kernel|Hash)[#.]")
RUBY_FRAME = re.compile(
    r"[A-Z][\w:]*[#.]|block |<|extension_call_back|\[garbage|\[unknown Ruby|\[trunc"
)
VARIANTS = ["3.1", "3.2", "3.3", "3.4", "4.0", "3.1-yjit", "3.3-yjit", "3.4-yjit", "4.0-yjit"]


def get_ruby_command(variant: str) -> tuple:
    """Debian's 3.1 is stripped. conda-forge's 3.2 has no YJIT."""
    version, _, compiler = variant.partition("-")
    path = (
        Path("/usr/bin/ruby") if version == "3.1" else ROOT / f"build/tools/ruby-{version}/bin/ruby"
    )
    if not path.exists():
        pytest.skip(f"{path} is not installed")
    flags = [f"--{compiler}", f"--{compiler}-call-threshold=2"] if compiler else []
    return (path, "--disable-gems", *flags)


@pytest.fixture
def extension(compile_program, tmp_path) -> Path:
    return Path(
        shutil.copy(compile_program("ruby_extension.c", *LIBRARY), tmp_path / "extension.so")
    )


def wait_for_ruby_frames(unspool: Unspool, process_count: int = 1):
    """BPF reads Ruby frames only after user space has identified the process."""

    def count_processes() -> int:
        folded = unspool("convert", TRACE, "--format", "folded", "-o", "-", check=False).stdout
        return len(set(re.findall(r"^(warm_up_\d+);.*#compute_total", folded, re.M)))

    wait_until(lambda: count_processes() == process_count)


def record_workloads(unspool: Unspool, commands: list, *options, **process_options) -> list[int]:
    """Records the commands together, while they run one after another. Returns their pids."""
    with contextlib.ExitStack() as stack:
        targets = [
            stack.enter_context(start_paused(*command, **process_options)) for command in commands
        ]
        pids = [target.pid for target in targets]
        with recording(unspool, *OPTIONS, *options, "-p", ",".join(map(str, pids))) as recorder:
            wait_for_ruby_frames(unspool, len(pids))
            for target in targets:
                step(target)
            # The processes outlive the recording, so that their last functions can be read.
            finish(recorder, signal.SIGINT)
    return pids


def read_threads(unspool: Unspool, *options) -> dict[str, Stacks]:
    """Returns each thread's stacks, with only their Ruby frames and the extension's frame."""
    threads = defaultdict(Stacks)
    for (thread, *frames), weight in unspool.stacks(
        TRACE, "--frames", "language", *options
    ).items():
        threads[thread][(thread, *filter(RUBY_FRAME.match, frames))] += weight
    return threads


def is_prefix_of_chain(stack: tuple) -> bool:
    frames = list(stack[1:])
    while frames and (frames[-1] == GC or CORE_METHOD.match(frames[-1])):
        frames.pop()
    chains = [*CHAINS[stack[0]], (*THREAD_ROOT, "Object#get_cpu_milliseconds")]
    return any(tuple(frames) == chain[: len(frames)] for chain in chains)


def check_chains(stacks: Stacks):
    assert stacks.total() > 30, stacks
    named = stacks.where(lambda stack: len(stack) > 1 and "[truncated]" not in stack)
    assert not named.where(lambda stack: not is_prefix_of_chain(stack))
    # The thread's start and end have no Ruby frames, nor has the middle of a fiber switch.
    assert stacks.total() - named.total() <= 5 + 0.005 * stacks.total(), stacks - named


def get_hottest_line(unspool: Unspool, function: str, pid: int) -> str:
    report = unspool("report", "--pid", pid, "--lines", function).stdout
    rows = re.findall(r"([\d.]+)% +[\d.]+ \S+ +ruby_cases\.rb:(\d+)", report)
    assert rows, report
    return CASES.read_text().splitlines()[int(max(rows, key=lambda row: float(row[0]))[1]) - 1]


def check_garbage_collection(threads: dict[str, Stacks]):
    collecting = threads["garbage"].containing("GC.start")
    assert collecting.share("Workloads#collect_garbage", "GC.start", GC) > 0.5, collecting
    unlocked = threads["unlocked"]
    assert unlocked.containing("block in Workloads#garbage", "Extension.run_unlocked"), unlocked
    assert not unlocked.containing(GC)


def check_versions(unspool: Unspool, variants: list[str], extension: Path, **process_options):
    commands = [
        (*get_ruby_command(variant), CASES, extension, 80, *CHAINS, "garbage")
        for variant in variants
    ]
    for variant, pid in zip(
        variants, record_workloads(unspool, commands, **process_options), strict=True
    ):
        print("checking", variant)
        threads = read_threads(unspool, "--pid", pid)
        for workload in CHAINS:
            check_chains(threads[workload])
        assert threads["fibers"].containing(*FIBER, *MIXED)
        check_garbage_collection(threads)
        assert get_hottest_line(unspool, MIXED[4], pid).endswith("line: caller")
        if "jit" not in variant:
            assert get_hottest_line(unspool, MIXED[-1], pid).endswith("line: leaf")


def test_each_version_has_chains_lines_and_garbage_collection(plain_unspool, extension):
    check_versions(plain_unspool, VARIANTS, extension)


def test_stripped_interpreter_has_the_same_frames(unspool, extension):
    prefix = get_ruby_command("4.0")[0].parents[1]
    library = unspool.directory / "libruby.so.4.0"
    subprocess.run(["strip", "-o", library, prefix / "lib" / library.name], check=True)
    environment = os.environ | {"LD_PRELOAD": str(library), "LD_LIBRARY_PATH": str(prefix / "lib")}
    check_versions(unspool, ["4.0-yjit"], extension, env=environment)
    assert not unspool.stacks().containing("rb_ec_exec_node")


def test_reused_memory_gives_no_wrong_name(plain_unspool, extension):
    commands = [
        (*get_ruby_command(variant), CASES, extension, 400, "churn") for variant in ("3.1", "4.0")
    ]
    record_workloads(plain_unspool, commands)
    stacks = plain_unspool.stacks().where(lambda stack: stack[0] == "churn")
    generations = {stack: re.findall(r"_(\d{6})", ";".join(stack)) for stack in stacks}
    assert any(len(numbers) == 6 for numbers in generations.values()), stacks
    # A method that is freed before its class is read keeps the name that BPF copied.
    assert any(re.search(r";inner_\d", ";".join(stack)) for stack in stacks), stacks
    assert not stacks.where(lambda stack: len(set(generations[stack])) > 1)
    # Only every 50th generation calls the extension from this method.
    slow = stacks.containing("Workloads#run_slowly").where(generations.get)
    fast = stacks.containing("Workloads#run_quickly").where(generations.get)
    assert not slow.where(lambda stack: int(generations[stack][0]) % 50)
    assert not fast.where(lambda stack: int(generations[stack][0]) % 50 == 0)


def test_waits_and_deep_stacks(plain_unspool, extension):
    command = (*get_ruby_command("3.4"), CASES, extension, 50, "waits", "deep")
    record_workloads(plain_unspool, [command], "--wall")
    waits = read_threads(plain_unspool, "--measure", "off-cpu")["waits"]
    assert waits.containing(*LOOP, "Workloads#waits", "Kernel#sleep"), waits
    deep = read_threads(plain_unspool)["deep"].containing(*MIXED)
    assert deep
    assert not deep.where(lambda stack: stack[1:3] != ("[truncated]", "Workloads#deep"))


def test_daemon_names_frames_in_container_in_each_file(plain_unspool, extension, tmp_path):
    shutil.copy(CASES, tmp_path)
    command = contained(*get_ruby_command("3.1"), CASES.name, f"./{extension.name}", 0)
    options = ("--interval", "1s", "-F", 999)

    def count_named_traces(spool: Path) -> int:
        traces = list_traces(spool)[:-1]
        return sum(bool(plain_unspool.stacks(trace).containing(*MIXED[-2:])) for trace in traces)

    with (
        start_paused(*command, cwd=tmp_path) as target,
        Daemon(plain_unspool.path, tmp_path, *options, "-p", target.pid) as daemon,
    ):
        wait_until(lambda: count_named_traces(daemon.spool) >= 2)
        daemon.stop()


def test_unknown_version_has_native_frames_and_one_message(plain_unspool, tmp_path):
    original = next(Path("/usr/lib").glob("*/libruby-3.1.so.3.1"))
    (tmp_path / original.name).write_bytes(original.read_bytes().replace(b"3.1.2\0", b"9.1.2\0"))
    command = ("env", f"LD_LIBRARY_PATH={tmp_path}", *get_ruby_command("3.1"))
    script = "def count = (i = 0; i += 1 while i < 10_000_000); count"
    summary = plain_unspool("record", *OPTIONS, "--", *command, "-e", script).stderr
    assert summary.count("native frames") == 1, summary
    assert "native frames: expected 64-bit Ruby 3.1 to 4.0, got Ruby 9.1.2" in summary
    stacks = plain_unspool.stacks()
    assert stacks.containing("rb_vm_exec") and not stacks.containing("Object#count")
