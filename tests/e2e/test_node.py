"""JavaScript frames of each supported Node, which runs without profiling flags."""

import contextlib
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from daemons import Daemon, list_traces
from harness import PROGRAMS, ROOT, Stacks, wait_until
from recording import LIBRARY, finish, recording, start_paused, step
from test_jit import contained

CASES = PROGRAMS / "node_cases.js"
RATE = ("-F", "1999", "--no-inline")
COMPUTE_CHAIN = ("computeSum", "inlinedMiddle", "inlinedLeaf")
UNKNOWN = "[unknown JavaScript code]_[j]"
MAGLEV_ONLY = ("--maglev", "--no-turbofan")
# Before Node 26, functions that Maglev has inlined are missing from a chain.
NO_MAGLEV = "--no-maglev"
TIERS = {
    "interpreter": ["--no-sparkplug", "--no-opt", NO_MAGLEV],
    "sparkplug": ["--sparkplug", "--always-sparkplug", "--no-opt", NO_MAGLEV],
    "turbofan": [NO_MAGLEV],
}


@pytest.fixture(params=["20", "22", "24", "26"])
def node(request) -> Path:
    if request.param == "26":
        return Path(shutil.which("node"))
    path = ROOT / f"build/tools/node-{request.param}/bin/node"
    return path if path.exists() else pytest.skip(f"{path} is not installed")


@contextlib.contextmanager
def record_attached(unspool, command, *options):
    """Yields a warm process that is being recorded."""
    with (
        start_paused(*command) as target,
        recording(unspool, *options, "-p", target.pid) as recorder,
    ):
        yield target
        finish(recorder, signal.SIGINT)


def profile_attached(unspool, command, *options) -> Stacks:
    """Returns the stacks of the measured part. The process outlives the recording."""
    with record_attached(unspool, command, *RATE, *options) as target:
        step(target)
    return select_measured(unspool.stacks())


def select_measured(stacks: Stacks) -> Stacks:
    measured = stacks.where(lambda stack: stack[0] == "measured")
    assert measured.total() > 100, stacks
    assert measured.share("_start") >= 0.99, measured.where(lambda stack: stack[1] != "_start")
    return measured


def remove_builtins(stacks: Stacks) -> Stacks:
    result = Stacks()
    for stack, weight in stacks.items():
        result[tuple(frame for frame in stack if not frame.startswith("Builtins_"))] += weight
    return result


def find_marked_line(marker: str) -> int:
    lines = CASES.read_text().splitlines()
    return next(i for i, line in enumerate(lines, 1) if line.endswith(f"// line: {marker}"))


def get_hottest_line(unspool, function: str) -> int:
    report = unspool("report", "--lines", function).stdout
    rows = re.findall(r"([\d.]+)% +[\d.]+ \S+ +node_cases\.js:(\d+)", report)
    assert rows, report
    return int(max(rows, key=lambda row: float(row[0]))[1])


def check_compute_chain(unspool, node_command):
    stacks = profile_attached(unspool, (*node_command, CASES, "compute", 250))
    assert stacks.share("runWorkload", *COMPUTE_CHAIN) >= 0.8, stacks
    assert get_hottest_line(unspool, "inlinedLeaf") == find_marked_line("leaf")
    assert get_hottest_line(unspool, "inlinedMiddle") == find_marked_line("middle")


@pytest.mark.parametrize("tier", TIERS)
def test_each_tier_has_names_and_lines(plain_unspool, node, tier):
    check_compute_chain(plain_unspool, (node, *TIERS[tier]))


def test_maglev_has_names_and_lines(plain_unspool):
    check_compute_chain(plain_unspool, ("node", *MAGLEV_ONLY))


@pytest.mark.parametrize("node", ["24"], indirect=True)
def test_code_without_positions_is_reported_and_has_no_line(plain_unspool, node):
    command = (node, *MAGLEV_ONLY, CASES, "compute", 250)
    summary = plain_unspool("record", *RATE, "--", *command, stdin=subprocess.DEVNULL).stderr
    assert "include their inlined callees: this V8 exposes no positions" in summary
    result = plain_unspool("report", "--lines", "computeSum", check=False)
    # The interpreter may have contributed a few samples with lines.
    if "no source lines for computeSum" not in result.stderr:
        assert float(re.search(r"([\d.]+)% .*\[no line\]", result.stdout)[1]) > 10


def test_command_in_container_has_inferred_and_unicode_names(unspool):
    shutil.copy(CASES, unspool.directory)
    command = contained("node", CASES.name, "names", 400)
    unspool("record", *RATE, "--", *command, stdin=subprocess.DEVNULL)
    stacks = remove_builtins(select_measured(unspool.stacks()))
    callers = ("namespace.inferred", "größe𝒳", "(anonymous)")
    assert stacks.share(*callers, *COMPUTE_CHAIN) >= 0.8, stacks


@pytest.mark.parametrize(
    ("workload", "chains"),
    [
        ("regexp", [("regexp", "[regular expression]_[j]")]),
        ("wasm", [("[WebAssembly]_[j]",), COMPUTE_CHAIN]),
    ],
)
def test_code_without_functions_is_labelled(plain_unspool, node, workload, chains):
    stacks = remove_builtins(
        profile_attached(plain_unspool, (node, NO_MAGLEV, CASES, workload, 250))
    )
    for chain in chains:
        assert stacks.containing(*chain).containing("runWorkload").total() > 20, stacks
    assert stacks.share(*chains[0]) >= 0.8, stacks


def test_addon_is_crossed_in_both_directions(plain_unspool, node, compile_program, tmp_path):
    addon = shutil.copy(compile_program("node_addon.c", *LIBRARY), tmp_path / "addon.node")
    stacks = profile_attached(plain_unspool, (node, NO_MAGLEV, CASES, "addon", 500, addon))
    in_addon = stacks.containing("addon_call_back")
    pattern = re.compile(r"runWorkload;.*youngClosure;.*addon_call_back;.*youngClosure;")
    assert in_addon.where(lambda stack: pattern.search(";".join(stack))).total() > 50, stacks
    assert in_addon.where(lambda stack: stack[-1] == "addon_call_back").total() > 20, stacks
    assert in_addon.share("callWithClosure") >= 0.95, stacks


def test_young_closures_are_named_during_garbage_collection(unspool):
    with record_attached(unspool, ("node", CASES, "closures", 1500), *RATE) as target:
        step(target)
    # BPF captures functions only after user space has identified the process.
    stacks = select_measured(unspool.stacks("unspool.pftrace", "--from", "1s"))
    collecting = stacks.where(lambda stack: any("Scavenge" in frame for frame in stack))
    assert collecting.containing("callWithClosure", "youngClosure"), stacks
    assert stacks.share(UNKNOWN) <= 0.01, stacks.containing(UNKNOWN)


def is_consistent_family(stack: tuple) -> bool:
    matches = [re.fullmatch(r"(root|middle|leaf)_(\d+)", frame) for frame in stack]
    roles, ids = zip(*(match.groups() for match in matches if match), strict=True)
    return len(set(ids)) == 1 and (
        UNKNOWN in stack or roles == ("root", "middle", "leaf")[: len(roles)]
    )


def test_moving_collector_gives_no_wrong_name(plain_unspool, node):
    flags = (NO_MAGLEV, "--expose-gc", "--compact-on-every-full-gc")
    stacks = profile_attached(plain_unspool, (node, *flags, CASES, "families", 800))
    in_family = stacks.where(lambda stack: re.search(r";(root|middle|leaf)_\d", ";".join(stack)))
    assert in_family.total() > 30, stacks
    assert not in_family.where(lambda stack: not is_consistent_family(stack))


def test_waits_have_javascript_callers(unspool):
    with record_attached(unspool, ("node", CASES, "wait", 300), "--wall") as target:
        step(target)
    stacks = unspool.stacks("unspool.pftrace", "--measure", "off-cpu", "--thread", "measured")
    waits = stacks.where(lambda stack: any("Atomics" in frame for frame in stack))
    assert waits.share("callWithClosure", "youngClosure") >= 0.6, waits


def test_each_rotated_file_has_names(unspool, tmp_path):
    with start_paused("node", CASES, "compute", 100_000) as target:
        target.release()
        options = ("--interval", "1s", "-F", 499, "-p", target.pid)
        with Daemon(unspool.path, tmp_path, *options) as daemon:
            wait_until(lambda: len(list_traces(daemon.spool)) >= 3)
            daemon.stop()
    for trace in list_traces(daemon.spool)[1:3]:
        assert unspool.stacks(trace).containing(*COMPUTE_CHAIN), trace


@pytest.fixture
def unsupported_node(tmp_path):
    """A copy of Node in which one layout constant has a different name."""
    content = Path(shutil.which("node")).read_bytes()
    path = tmp_path / "node"
    path.write_bytes(content.replace(b"v8dbg_CodeKindBaseline", b"v8dbg_CodeKindRenamed_", 1))
    path.chmod(0o755)
    yield path
    path.unlink()


def test_unknown_layout_has_native_frames_and_one_message(plain_unspool, unsupported_node):
    command = (unsupported_node, CASES, "compute", 100)
    summary = plain_unspool("record", *RATE, "--", *command, stdin=subprocess.DEVNULL).stderr
    assert summary.count("does not export its object layouts") == 1, summary
    assert summary.count("--perf-basic-prof") == 1, summary
    stacks = select_measured(plain_unspool.stacks())
    assert stacks.containing("[anonymous code]_[j]") and not stacks.containing("computeSum")


def test_unknown_layout_gets_plain_names_from_perf_map(plain_unspool, unsupported_node):
    flags = ("--perf-basic-prof", "--interpreted-frames-native-stack")
    command = (*contained("./node", *flags), CASES, "compute", 100)
    summary = plain_unspool("record", *RATE, "--", *command, stdin=subprocess.DEVNULL).stderr
    assert "--perf-basic-prof" not in summary
    assert select_measured(plain_unspool.stacks()).share("runWorkload_[j]") >= 0.9
