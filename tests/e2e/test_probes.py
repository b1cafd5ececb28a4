"""`record -e uprobe:...` and `-e usdt:...`. Counts are exact: each is below the rate limit."""

import signal

import pytest
from cgroups import Cgroup, wrap_in_cgroup
from harness import run
from recording import finish, recording, start_paused, wrap_in_mount_namespace

CHAIN = ("call_ten_times", "probed_function")


@pytest.fixture
def program(compile_program):
    return compile_program("probe_targets.c")


def request_calls(process) -> str:
    """Makes 40 calls in `process` and its descendants. Returns whether it has a probe, as text."""
    print(file=process.stdin, end=".", flush=True)
    return process.stdout.readline().strip()


def count_calls(unspool) -> int:
    stacks = unspool.stacks()
    assert stacks == stacks.containing(*CHAIN), stacks
    return stacks.total()


def read_definitions() -> str:
    script = "mount -t tracefs none /sys/kernel/tracing || true"
    return run(*wrap_in_mount_namespace(script), "cat", "/sys/kernel/tracing/uprobe_events").stdout


@pytest.mark.parametrize("event", ["uprobe:probed_function", "usdt:demo:hit"])
def test_no_event_of_a_command_or_its_descendants_is_missed(unspool, program, event):
    script = f"{program} descendants; {program} once"
    unspool("record", "--no-inline", "-e", event, "--", "sh", "-c", script)
    assert count_calls(unspool) == 50


def test_named_library_is_probed_before_it_is_loaded(unspool, compile_program, program):
    library = compile_program("probe_targets.c", "-shared", "-fPIC")
    arguments = ["--no-inline", "-e", f"usdt:{library}:demo:hit", "--", program, "load"]
    unspool("record", *arguments, library.relative_to("/"))
    assert count_calls(unspool) == 10


@pytest.mark.parametrize(
    "option, event", [("-p", "uprobe:probe_targets:probed_function"), ("-G", "usdt:demo:hit")]
)
def test_only_targets_are_modified(unspool, program, option, event):
    with (
        Cgroup() as cgroup,
        start_paused(*wrap_in_cgroup(cgroup.path), program, "serve") as target,
        start_paused(program, "serve") as other,
    ):
        selection = (option, target.pid if option == "-p" else cgroup.path)
        with recording(unspool, "--no-inline", "-e", event, *selection) as recorder:
            assert (request_calls(target), request_calls(other)) == ("probed", "unmodified")
            finish(recorder, signal.SIGINT)
        assert request_calls(target) == "unmodified"
    assert count_calls(unspool) == 40


def test_definitions_of_a_killed_recorder_are_removed(unspool, program):
    event = ("-e", "uprobe:probed_function")
    with start_paused(program, "serve") as target:
        with recording(unspool, *event, "-p", target.pid) as recorder:
            before = set(read_definitions().splitlines())
            finish(recorder, signal.SIGKILL, -signal.SIGKILL)
        assert before and request_calls(target) == "unmodified"
    unspool("record", *event, "--", program, "once")
    assert before - set(read_definitions().splitlines())


@pytest.mark.parametrize(
    "event, message",
    [
        ("uprobe:probe_targets:absent", "there is no function absent in probe_targets"),
        ("usdt:probe_targets:demo:absent", "there is no USDT probe demo:absent in probe_targets"),
        ("uprobe:/absent/file:main", "there is no file /absent/file"),
        ("uprobe:libc:strlen", "it is an IFUNC"),
        ("usdt:demo", "expected [FILE:]PROVIDER:NAME, got 'demo'"),
    ],
)
def test_invalid_probe_is_refused(unspool, program, event, message):
    result = unspool("record", "-e", event, "--", program, "once", check=False)
    assert result.returncode and message in result.stderr, result.stderr


def test_tracepoint_needs_no_mount_and_leaves_none(unspool):
    unmount = "umount /sys/kernel/tracing || true; cat /proc/self/mountinfo >mounts"
    command = ["-e", "sched:sched_process_exit", "--", "cmp", "mounts", "/proc/self/mountinfo"]
    run(*wrap_in_mount_namespace(unmount), unspool.path, "record", *command, cwd=unspool.directory)
    assert unspool.stacks().total() == 1
