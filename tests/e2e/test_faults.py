"""Fault injection during a recording. docs/faults.md lists each fault and its result."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import perfetto
import pytest
from harness import run, start_process, wait_until
from recording import (
    BPFTOOL,
    FOREVER,
    LIBRARY,
    LIBRARY_WITHOUT_INIT,
    PID_NAMESPACE_PREFIX,
    PIPES,
    TRACE,
    attach,
    change_before_reading,
    content,
    finish,
    get_correctly_named_share,
    is_complete,
    list_children,
    parse_count,
    read_cpu_ms,
    read_descriptor_info,
    read_peak_megabytes,
    read_until,
    recording,
    start_paused,
    step,
    stop_temporarily,
    wait_for_cpu_time,
    wait_for_thread_samples,
    wrap_in_mount_namespace,
)
from wire import packets

MS = 100


@pytest.fixture
def variant_a(compile_program):
    return compile_program("binary_variant.c", "-DNAME=variant_a", *LIBRARY)


def assert_all_counted(unspool, messages: str):
    taken = parse_count(messages, "samples were taken")
    assert parse_count(messages, "samples in") + parse_count(messages, "lost") == taken
    assert json.loads(unspool("report", "--json").stdout)["samples"] == taken


def list_bpf_objects(pid) -> set[tuple[str, str]]:
    descriptor_info = read_descriptor_info(pid)
    return set(re.findall(r"^(prog|map|link)_id:\s*(\d+)", descriptor_info, re.MULTILINE))


def test_sigkill_keeps_trace_and_target_and_leaks_nothing(plain_unspool, lives):
    with start_process(lives, "spin", FOREVER) as target:
        with recording(plain_unspool, "-p", target.pid) as recorder:
            objects, before = list_bpf_objects(recorder.pid), read_cpu_ms(target.pid)
            wait_for_cpu_time(target.pid, 500)
            consumed_ms = read_cpu_ms(target.pid) - before
            # One of the next two writes contains every sample taken so far.
            for _ in range(2):
                size = (plain_unspool.directory / TRACE).stat().st_size
                wait_until(lambda old=size: (plain_unspool.directory / TRACE).stat().st_size > old)
            readers = list_children(recorder.pid)
            finish(recorder, signal.SIGKILL, -signal.SIGKILL)
        wait_for_cpu_time(target.pid, 20)
    assert plain_unspool.stacks().containing("spin", "in_main").total() > 0.85 * consumed_ms
    assert len(objects) > 5
    for kind, number in objects:
        wait_until(
            lambda k=kind, n=number: run(BPFTOOL, k, "show", "id", n, check=False).returncode
        )
    wait_until(lambda: not any(Path(f"/proc/{reader}/exe").exists() for reader in readers))
    assert not perfetto.problems(plain_unspool.directory / TRACE)


def test_sigkill_during_startup_is_safe(plain_unspool, lives):
    """After SIGKILL at any delay, the command never starts or completes, and the trace loads."""
    trace = plain_unspool.directory / TRACE
    for delay in (0.002 * 1.7**index for index in range(11)):
        trace.unlink(missing_ok=True)
        script = f"echo started; {lives} spin 30; echo done"
        command = (plain_unspool.path, "record", "--", "sh", "-c", script)
        with start_process(
            *command, cwd=plain_unspool.directory, stdout=subprocess.PIPE
        ) as recorder:
            time.sleep(delay)
            recorder.kill()
            assert recorder.stdout.read() in (b"", b"started\ndone\n")
        if trace.exists() and trace.stat().st_size:
            plain_unspool.stacks()


def test_full_disk(unspool, lives):
    script = f"""mkdir small; mount -t tmpfs -o size=64k none small
        "$@" && exit 1 || echo status $?; cp small/{TRACE} ."""
    command = (unspool.path, "record", "-o", f"small/{TRACE}", "-p")
    with start_process(lives, "unique_stacks", FOREVER, 10) as target:
        arguments = ("unshare", "--mount", "sh", "-ec", script, "sh", *command, target.pid)
        result = run(*arguments, "--", "sleep", 1000, cwd=unspool.directory)
    assert result.stdout == "status 1\n"
    assert re.fullmatch(f"unspool: cannot write small/{TRACE}: No space left.*\n", result.stderr)
    assert packets((unspool.directory / TRACE).read_bytes()), "expected only complete blocks"
    assert unspool.stacks().share("walk_path") > 0.9


def test_file_size_limit_does_not_stop_command(unspool, lives):
    script = f"{lives} unique_stacks 500 30; echo done"
    command = ("prlimit", "--fsize=3000", unspool.path, "record", "--", "sh", "-c", script)
    result = run(*command, cwd=unspool.directory, check=False)
    assert (result.returncode, result.stdout) == (1, "done\n")
    assert "File too large" in result.stderr
    assert packets((unspool.directory / TRACE).read_bytes())


def test_closed_pipe(unspool, lives):
    with start_process(lives, "spin", FOREVER) as target:
        command = (unspool.path, "record", "-o", "-", "-p", target.pid)
        with start_process(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
            recorder.stdout.read(1)
            recorder.stdout.close()
            assert recorder.wait(60) == 1
            assert b"standard output: Broken pipe" in recorder.stderr.read()
        assert target.poll() is None


def test_full_nonblocking_pipe_is_retried(unspool, lives):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    padding_size = os.write(writer, bytes(1 << 20))
    os.set_blocking(reader, True)
    command = (unspool.path, "record", "-o", "-", "--", "sh", "-c", f"{lives} spin {MS}; echo done")
    with start_process(*command, stdout=writer, stderr=subprocess.PIPE) as recorder:
        os.close(writer)
        read_until(recorder.stderr, b"done")
        with open(reader, "rb") as pipe:
            (unspool.directory / TRACE).write_bytes(pipe.read()[padding_size:])
        finish(recorder)
    assert unspool.stacks().share("spin") > 0.5


def test_symlink_through_foreign_symlink_is_rejected(unspool):
    (unspool.directory / "protected").mkdir()
    (unspool.directory / "foreign_link").symlink_to("protected")
    (unspool.directory / "own_link").symlink_to(unspool.directory / "foreign_link")
    (unspool.directory / "loop").symlink_to("loop")
    unspool("record", "-o", "own_link/first", "true")
    os.lchown(unspool.directory / "foreign_link", 1234, 1234)
    for directory, reason in {
        "own_link": "foreign_link is another user's link",
        "loop": "Too many",
    }.items():
        assert reason in unspool("record", "-o", f"{directory}/second", "true", check=False).stderr
    assert os.listdir(unspool.directory / "protected") == ["first"]


def test_stalled_reader_bounds_memory_and_counts_loss(plain_unspool, lives):
    with start_process(lives, "unique_stacks", FOREVER, 500) as target:
        command = (plain_unspool.path, "record", "-v", "-F", 2999, "-o", "-", "-p", target.pid)
        with start_process(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
            start = os.read(recorder.stdout.fileno(), 1)
            wait_for_cpu_time(target.pid, 2000)
            assert read_peak_megabytes(recorder.pid) < 200
            recorder.send_signal(signal.SIGINT)
            remainder, messages = recorder.communicate(timeout=100)
    (plain_unspool.directory / TRACE).write_bytes(start + remainder)
    assert parse_count(messages.decode(), "lost") and b"output was too slow" in messages
    assert_all_counted(plain_unspool, messages.decode())


def has_recorded_loss(unspool) -> bool:
    result = unspool("report", "--json", check=False)
    return result.returncode == 0 and json.loads(result.stdout)["lost"] > 0


def test_ring_overflow_is_counted(unspool, lives):
    with (
        start_process(lives, "unique_stacks", FOREVER, 400) as deep,
        start_paused(lives, "process_tree", MS) as idle_target,
        recording(unspool, "-F", 9999, "-p", f"{deep.pid},{idle_target.pid}") as recorder,
    ):
        with stop_temporarily(recorder):
            wait_for_cpu_time(deep.pid, 3500)
        deep.kill()
        wait_until(lambda: has_recorded_loss(unspool))
        idle_target.release()
        idle_target.wait()
        messages = finish(recorder, signal.SIGINT)
    stacks = unspool.stacks()
    report = json.loads(unspool("report", "--json").stdout)
    assert report["lost"] == parse_count(messages, "lost") > 1000
    # Folded counts are weights, and a sample after a long stack copy covers several periods.
    assert stacks.containing("[lost]").total() >= report["lost"]
    assert stacks.total() == pytest.approx(report["total"] * 9999 / 1e9, rel=1e-4)
    assert stacks.where(is_complete).containing("process_tree", "in_main").total() > 100
    assert_all_counted(unspool, messages)


def test_threads_started_while_recorder_is_stopped_are_recorded(unspool, lives):
    with (
        start_paused("sh", "-c", f"echo 0; read _; {lives} threads 200 3 >/dev/null") as shell,
        recording(unspool, "-p", shell.pid) as recorder,
    ):
        with stop_temporarily(recorder):
            shell.release()
            shell.wait()
        assert_all_counted(unspool, finish(recorder))
    assert unspool.stacks().where(is_complete).containing("in_thread").total() > 200 * 3 * 0.7


@pytest.mark.parametrize("target_kind", ["pid", "command"])
def test_lost_mapping_records(unspool, mappings, variant_a, variant_b, target_kind):
    command = (mappings, "swap_after_overflow", variant_a, variant_b, 300)
    with contextlib.ExitStack() as stack:
        if target_kind == "pid":
            target = stack.enter_context(start_paused(*command))
            recorder = stack.enter_context(recording(unspool, "-p", target.pid))
        else:
            target = recorder = stack.enter_context(recording(unspool, "--", *command, **PIPES))
            target.stdout.readline()
        with stop_temporarily(recorder):
            step(target)
        # The loss lasts until the next poll cycle, which also reads these samples.
        wait_for_thread_samples(unspool, "variant_b")
        print(file=target.stdin, flush=True)
        assert_all_counted(unspool, finish(recorder))
    stacks = unspool.stacks()
    assert get_correctly_named_share(stacks, "variant_a") > 0.9, "expected names before the loss"
    assert 0.3 < get_correctly_named_share(stacks, "variant_b") < 0.7, (
        "expected names only after the loss"
    )


def test_ten_thousand_threads(plain_unspool, lives):
    with start_paused(lives, "threads", 10000, 0.05) as target:
        assert attach(plain_unspool, target).where(is_complete).containing("in_main").total() > 50
    messages = plain_unspool("record", "-v", "--", lives, "threads", 10000, 0.1, input="").stderr
    assert_all_counted(plain_unspool, messages)
    stacks = plain_unspool.stacks()
    assert stacks.containing("in_thread").total() > 700 and stacks.share("[truncated]") < 0.01


def test_fifty_thousand_mappings(plain_unspool, mappings, binary_variants):
    command = (mappings, "many", 50000, 20, binary_variants(*LIBRARY)[0], 500)
    with start_paused(*command, cwd=plain_unspool.directory) as target:
        assert get_correctly_named_share(attach(plain_unspool, target), "variant_a") > 0.97
    plain_unspool("record", "--", *command, input="")
    assert get_correctly_named_share(plain_unspool.stacks(), "variant_a") > 0.7


def test_waits_from_fifty_thousand_call_paths(plain_unspool, compile_program):
    plain_unspool("record", "--wall", "--no-inline", "--", compile_program("many_paths.c"))
    waits = plain_unspool.stacks(TRACE, "--measure", "off-cpu")
    assert len(waits.containing("descend")) > 500
    assert waits.containing("hold_for_long").total() > 0.95 * 500_000
    assert not waits.containing("[lost]") and waits.share("[truncated]") < 0.01


def test_process_after_fork_storm_is_recorded(plain_unspool, lives):
    storm = f"for _ in 1 2 3 4; do {lives} brief 2500 0 >/dev/null & done; wait"
    script = f"echo 0; read _; {storm}; echo 0; read _; {storm}; {lives} spin {MS}; echo 0; read _"
    with (
        start_paused("sh", "-c", script) as shell,
        recording(plain_unspool, "-p", shell.pid) as recorder,
    ):
        peaks = []
        for _ in range(2):
            print(file=shell.stdin, flush=True)
            shell.stdout.readline()
            peaks.append(read_peak_megabytes(recorder.pid))
        assert_all_counted(plain_unspool, finish(recorder, signal.SIGINT))
    print(f"peak megabytes: {peaks}")
    assert peaks[1] < peaks[0] + 16
    stacks = plain_unspool.stacks()
    assert stacks.where(is_complete).containing("spin", "in_main").total() > MS / 2
    assert stacks.share("[truncated]") < 0.01


def test_reused_pid_inside_target_has_own_names(unspool, lives, binary_variants):
    loop = f'for _ in $(seq 30); do for file in "$@"; do {lives} with_pid 500 $file 3; done; done'
    command = (unspool.path, "record", "--", "sh", "-ec", loop, "sh", *binary_variants())
    run(*PID_NAMESPACE_PREFIX, *command, cwd=unspool.directory)
    reused = unspool.stacks(TRACE, "--pid", 500)
    assert get_correctly_named_share(reused) > 0.97
    assert reused.containing("enter") == unspool.stacks().containing("enter")


def test_reused_pid_outside_target_is_not_recorded(unspool, lives, compile_program):
    non_target = compile_program("binary_variant.c", "-DNAME=non_target")
    script = f"""sleep 1000 & keeper=$!
        echo 499 >/proc/sys/kernel/ns_last_pid; {lives} spin {FOREVER} &
        {unspool.path} record -p 500,$keeper & recorder=$!
        until [ -e {TRACE} ]; do sleep 0.05; done
        {lives} spin {MS}; kill 500; wait 500
        {lives} with_pid 500 {non_target} {MS} || exit
        kill $recorder; wait $recorder"""
    run(*PID_NAMESPACE_PREFIX, "sh", "-c", script, cwd=unspool.directory)
    assert {stack[0] for stack in unspool.stacks()} <= {"lives", "sleep"}
    assert unspool.stacks().containing("in_main")
    assert b"binary_variant" not in content(unspool)


def test_more_files_than_descriptor_limit(plain_unspool, mappings, variant_a):
    limit = ("prlimit", "--nofile=120:120")
    with start_paused(
        mappings, "many", 300, 300, variant_a, 1000, cwd=plain_unspool.directory
    ) as target:
        stacks = attach(plain_unspool, target, under=limit)
    assert get_correctly_named_share(stacks, "variant_a") > 0.3


def test_low_descriptor_limit_is_reported(plain_unspool):
    for limit in range(6, 70, 3):
        command = ("prlimit", f"--nofile={limit}:{limit}", plain_unspool.path, "record", "true")
        result = run(*command, cwd=plain_unspool.directory, check=False)
        assert result.returncode == 0 or "Too many open files" in result.stderr, limit
    assert result.returncode == 0


@pytest.mark.parametrize("size", [0, 5000])
def test_file_truncated_before_reading_has_no_names(unspool, mappings, binary_variants, size):
    path = shutil.copy(binary_variants(*LIBRARY_WITHOUT_INIT)[0], unspool.directory / "copy")
    messages = change_before_reading(unspool, mappings, path, lambda: os.truncate(path, size))
    assert_all_counted(unspool, messages)
    assert get_correctly_named_share(unspool.stacks(), "variant_a") == 0


SWAPS = {
    "fifo": lambda path, _: os.mkfifo(path),
    "device": lambda path, _: os.mknod(path, stat.S_IFCHR | 0o666, os.makedev(1, 5)),
    "directory": lambda path, _: path.mkdir(),
    "link": lambda path, other: path.symlink_to(other),
    "link to a device": lambda path, _: path.symlink_to("/dev/zero"),
    "link to itself": lambda path, _: path.symlink_to(path),
}


@pytest.mark.parametrize("swap", SWAPS)
def test_replaced_path_gives_no_names(plain_unspool, mappings, binary_variants, swap):
    variant_a, variant_b = binary_variants(*LIBRARY)
    path = shutil.copy(variant_a, plain_unspool.directory / "copy")
    with (
        start_paused(mappings, "load_and_wait", path, 40) as target,
        recording(plain_unspool, "-p", target.pid) as recorder,
    ):
        with stop_temporarily(recorder):
            step(target)
            target.release()
            target.wait()
            path.unlink()
            SWAPS[swap](path, variant_b)
        messages = finish(recorder)
    assert get_correctly_named_share(plain_unspool.stacks(), "variant_a") == 0
    assert "the file was deleted" in messages


@pytest.mark.parametrize("ignored", ["open", "read", "flush"])
def test_unresponsive_file_system_does_not_block_recording(plain_unspool, compile_program, ignored):
    directory = plain_unspool.directory / "fuse_target"
    directory.mkdir()
    program = compile_program("binary_variant.c", "-g")
    server = (
        *wrap_in_mount_namespace(":"),
        compile_program("silent_fs.c"),
        directory,
        program,
        ignored,
    )
    command = (plain_unspool.path, "record", "-v", "-o", "-", "-p")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        start_paused(*server, directory / "file", FOREVER, "wait") as fuse_target,
        start_paused(compile_program("lives.c", "-g"), "process_tree", MS) as other,
        start_process(*command, f"{fuse_target.number},{other.pid}", **pipes) as recorder,
        fuse_target.stdin,
    ):
        trace = os.read(recorder.stdout.fileno(), 1)
        print(file=fuse_target.stdin, flush=True)
        wait_for_cpu_time(fuse_target.number, 20)
        other.release()
        other.wait()
        recorder.send_signal(signal.SIGINT)
        # A thread cannot exit while the FUSE server holds its request.
        messages = read_until(recorder.stderr, b"unspool: wrote").decode()
        (plain_unspool.directory / TRACE).write_bytes(trace + read_until(recorder.stdout, None))
        assert select.select([fuse_target.stdout], [], [], 0)[0], "no request was ignored"
        fuse_target.release()
        assert recorder.wait(60) == 0
    assert "a FUSE server is not answering" in messages and "DWARF" not in messages
    assert_all_counted(plain_unspool, messages)
    stacks = plain_unspool.stacks()
    assert stacks.where(lambda stack: stack[0] == "variant_a")
    with_inlines = stacks.containing("variant_a", "inlined_variant_a_[i]", "burn_[i]")
    assert bool(with_inlines) == (ignored == "flush")
    assert stacks.where(is_complete).containing("in_grandchild", "burn_[i]").total() > MS / 2
