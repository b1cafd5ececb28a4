"""The recorded command behaves as it would without unspool: signals, streams and exit status."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import run, start_process, wait_until
from recording import (
    FOREVER,
    PIPES,
    TRACE,
    finish,
    list_children,
    read_until,
    recording,
    start_paused,
    stop_temporarily,
    wait_for_cpu_time,
    wrap_in_mount_namespace,
)

COMMANDS = {
    "record": ["record"],
    "top": ["top"],
    "daemon": ["daemon", "--dir", "spool"],
}
SIGNALS = [signal.SIGUSR2, signal.SIGQUIT, signal.SIGRTMIN, signal.SIGHUP, signal.SIGINT]


@contextlib.contextmanager
def start_in_own_group(*command, **options):
    with start_process(*command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def signal_log(compile_program) -> Path:
    return compile_program("signal_log.c")


@pytest.mark.parametrize("name", COMMANDS)
def test_each_signal_reaches_the_command_once(unspool, signal_log, name):
    log = unspool.directory / "log"
    log.touch()
    command = (unspool.path, *COMMANDS[name], "--", "sh", "-c", f"exec {signal_log} >>log")
    with start_in_own_group(*command, cwd=unspool.directory, stdout=subprocess.DEVNULL) as recorder:
        expected = wait_until(lambda: log.read_text().splitlines())

        def expect_signal(number: int, sender: int):
            expected.append(f"{number} {sender}")
            wait_until(lambda: len(log.read_text().splitlines()) >= len(expected))
            assert log.read_text().splitlines() == expected

        for number in *SIGNALS, signal.SIGTERM:
            # The command dequeues the signal first, so a duplicate could not coalesce with it.
            with stop_temporarily(recorder):
                os.killpg(recorder.pid, number)
                expect_signal(number, os.getpid())
            # Lower numbers are dequeued first, so this one shows that `number` was handled.
            recorder.send_signal(signal.SIGRTMAX - 1)
            expect_signal(signal.SIGRTMAX - 1, recorder.pid)
            recorder.send_signal(number)
            expect_signal(number, recorder.pid)
        recorder.send_signal(signal.SIGRTMAX)
        assert recorder.wait(60) == 5
    assert log.read_text().splitlines() == expected


def test_group_signal_is_forwarded_to_a_command_in_another_group(unspool, signal_log):
    command = (unspool.path, "record", "--", "setsid", "setpriv", "--pdeathsig=KILL", signal_log)
    with start_paused(*command, cwd=unspool.directory, start_new_session=True) as recorder:
        os.killpg(recorder.pid, signal.SIGUSR1)
        assert read_until(recorder.stdout, b"\n").split() == [b"10", b"%d" % recorder.pid]
        recorder.send_signal(signal.SIGRTMAX)
        assert recorder.wait(60) == 5


def test_signal_monitor_has_distinct_name(unspool):
    with recording(unspool, "--", "cat", **PIPES) as recorder:
        monitor = list_children(recorder.pid)[1]
        wait_until(lambda: Path(f"/proc/{monitor}/comm").read_text() == "signal-monitor\n")
        assert "unspool" not in Path(f"/proc/{monitor}/cmdline").read_text()
        finish(recorder)
    assert not Path(f"/proc/{monitor}").exists()


@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGUSR1])
def test_fatal_signal_completes_the_page_and_leaves_no_orphan(unspool, lives, number):
    page = unspool.directory / "page.html"
    command = (unspool.path, "record", "-o", page, "--", lives, "spin", FOREVER)
    with start_in_own_group("prlimit", "--core=0", *command, cwd=unspool.directory) as recorder:
        wait_until(page.exists)
        target = list_children(recorder.pid)[0]
        wait_for_cpu_time(target, 50)
        recorder.send_signal(number)
        assert recorder.wait(60) == -number
        assert not Path(f"/proc/{target}").exists()
    assert "</script>" in page.read_text()


@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGUSR1])
def test_signal_without_a_command_ends_the_recording(unspool, lives, number):
    with start_process(lives, "spin", FOREVER) as target:
        with recording(unspool, "-p", target.pid) as recorder:
            wait_for_cpu_time(target.pid, 50)
            assert "wrote" in finish(recorder, number)
        assert target.poll() is None


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL, signal.SIGPIPE])
def test_termination_by_signal_is_propagated(unspool, name, number):
    script = f"ulimit -c 0; kill -{number} $$"
    assert unspool(*COMMANDS[name], "--", "sh", "-c", script, check=False).returncode == -number


def test_sigint_stops_a_shell_loop(unspool):
    script = f"for i in 1 2; do {unspool.path} record -- cat; echo continued; done"
    with start_in_own_group("bash", "-c", script, cwd=unspool.directory, **PIPES) as shell:
        wait_until((unspool.directory / TRACE).exists)
        os.killpg(shell.pid, signal.SIGINT)
        assert shell.communicate(timeout=60)[0] == ""
        assert shell.returncode == -signal.SIGINT


@pytest.mark.parametrize("redirections", ["2>&-", ">&-", "<&-", "<&- >&- 2>&-"])
def test_closed_streams_stay_closed_and_out_of_the_trace(unspool, redirections):
    probe = "for fd in 0 1 2; do test -e /proc/$$/fd/$fd && open=$open$fd; done; echo $open >>open"
    for prefix in (), (unspool.path, "record", "--"):
        shell = ("sh", "-c", f'exec "$@" {redirections}', "sh")
        run(*shell, *prefix, "sh", "-c", probe, cwd=unspool.directory, input="")
    expected, actual = (unspool.directory / "open").read_text().splitlines()
    assert actual == expected
    assert b"unspool: " not in (unspool.directory / TRACE).read_bytes()
    assert unspool("convert", "-o", "copy.pftrace").returncode == 0


@pytest.mark.parametrize("name", ["record", "daemon"])
def test_pipes_are_closed_when_the_command_closes_them(unspool, name):
    read_end, write_end = os.pipe()
    script = f"exec <&- {write_end}>&-; echo closed; exec sleep 100 >&-"
    command = (unspool.path, *COMMANDS[name], "--", "bash", "-c", script)
    with start_in_own_group(
        *command, cwd=unspool.directory, pass_fds=[write_end], **PIPES
    ) as recorder:
        os.close(write_end)
        with open(read_end, "rb") as extra_pipe:
            assert read_until(extra_pipe, None) == b""
        assert read_until(recorder.stdout, None) == b"closed\n"
        with pytest.raises(BrokenPipeError):
            os.write(recorder.stdin.fileno(), b"input")
        assert recorder.poll() is None


def test_command_output_stays_out_of_a_trace_on_dev_stdout(unspool):
    result = unspool("record", "-o", "/dev/stdout", "--", "echo", "greeting", text=False)
    assert result.stderr.startswith(b"greeting\n") and b"greeting" not in result.stdout


@pytest.mark.parametrize("name", [TRACE, "page.html"])
@pytest.mark.parametrize("free_kib", [0, 4])
def test_retry_on_a_full_disk_keeps_the_good_file(unspool, lives, name, free_kib):
    """With one page free, the first writes succeed."""
    (unspool.directory / "small").mkdir()
    record = f"{unspool.path} record -o {name} -- {lives} unique_stacks 200 400"
    script = f"""mount -t tmpfs -o size={4 + free_kib}k none small; cd small; echo good >{name}
                 for attempt in 1 2; do {record} >/dev/null || echo failed; done"""
    result = run(*wrap_in_mount_namespace(script), "cat", name, cwd=unspool.directory)
    assert result.stdout == "failed\nfailed\ngood\n"
    assert result.stderr.count("No space left") == 2


def test_empty_file_does_not_replace_the_old_one(unspool):
    old = unspool.directory / f"{TRACE}.old"
    old.write_text("good")
    (unspool.directory / TRACE).touch()
    unspool("record", "--", "true")
    assert old.read_text() == "good"
