"""`unspool record` as a command: its options, termination, output and messages."""

import contextlib
import fcntl
import json
import os
import pty
import pwd
import re
import shutil
import signal
import stat
import struct
import subprocess
import termios
from collections import Counter

import perfetto
import pytest
from harness import Stacks, run, start_process, wait_until
from recording import (
    FOREVER,
    KERNEL_WORKLOAD,
    TRACE,
    content,
    finish,
    list_children,
    parse_count,
    read_peak_megabytes,
    recording,
    wait_for_cpu_time,
    wrap_in_mount_namespace,
)
from wire import fields, packets, varint

SPIN = ("main", "spin", "in_main")
NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = ("setpriv", "--reuid", NOBODY.pw_uid, "--regid", NOBODY.pw_gid, "--clear-groups")
# Kernel text ranges of x86-64 and arm64. Small negative integers are above both.
KERNEL_CODE = [range(0xFFFFFFFF_80000000, 0xFFFFFFFF_D0000000), range(0xFFFF << 48, 0xFFFFE << 44)]


def count_written_samples(unspool) -> int:
    """Folded counts are weights, so the sample count comes from the report."""
    report = json.loads(unspool("report", "--json").stdout)
    return report["samples"] - report["lost"]


def test_shares_and_total_match_cpu_time(plain_unspool, lives):
    used_ms = int(plain_unspool("record", "-F", 1999, "--", lives, "split", 3000).stdout)
    stacks = plain_unspool.stacks()
    shares = [stacks.share("main", "split", name) for name in ("ten", "thirty", "sixty")]
    print(f"shares {shares}, {stacks.total()} samples in {used_ms} ms")
    assert shares == pytest.approx([0.1, 0.3, 0.6], abs=0.015)
    assert stacks.total() == pytest.approx(used_ms * 1.999, rel=0.05)


def test_processes_shorter_than_a_period_get_their_share(plain_unspool, lives):
    used_ms = int(plain_unspool("record", "--", lives, "brief", 4000, 0.3).stdout)
    stacks = plain_unspool.stacks()
    print(f"{stacks.total()} samples in {used_ms} ms")
    assert stacks.total() == pytest.approx(used_ms, rel=0.1)
    assert stacks.containing("main", "brief", "in_child").total() > 0.9 * 4000 * 0.3


@pytest.mark.parametrize("options", [["-g"], ["--call-graph", "dwarf"], ["-F499"], ["--no-inline"]])
def test_perf_options_are_accepted(unspool, lives, options):
    assert unspool.profile(*options, lives, "spin", 100).share(*SPIN) > 0.8


def test_no_kernel(unspool):
    def count_kernel_samples(stacks):
        return stacks.where(lambda stack: stack[-1].endswith("_[k]")).total()

    assert count_kernel_samples(unspool.profile("--", *KERNEL_WORKLOAD)) > 10
    stacks = unspool.profile("--no-kernel", "--", *KERNEL_WORKLOAD)
    assert stacks.share("read") > 0.5 and not count_kernel_samples(stacks)


@pytest.mark.parametrize("format", ["perfetto", "perfetto-streaming"])
def test_no_kernel_address_is_stored(unspool, format):
    unspool("record", "--format", format, "--", *KERNEL_WORKLOAD)
    assert unspool.stacks().share("vfs_read_[k]") > 0.5
    stored = content(unspool)
    numbers = [varint(found, 0)[0] for found in re.findall(rb"[\x80-\xff]{9}\x01", stored)]
    assert not [number for number in numbers for area in KERNEL_CODE if number in area]
    assert not re.search(rb"ffff[0-9a-f]{12}", stored)


def test_command_lines_and_labels(unspool, lives):
    command = ("--label", "stage=canary", "--", lives, "spin", 50, "--password=swordfish")
    unspool("record", "--cmdline", *command)
    assert b"swordfish" in content(unspool) and b"canary" in content(unspool)
    unspool("record", "--no-cmdline", *command)
    assert b"swordfish" not in content(unspool) and b"lives" in content(unspool)


def test_command_lines_of_a_running_process(unspool, lives):
    with start_process(lives, "spin", FOREVER, "--password=swordfish") as target:
        for options, is_stored in (["--cmdline"], True), ((), False), (["--no-cmdline"], False):
            with recording(unspool, *options, "-p", target.pid) as recorder:
                wait_for_cpu_time(target.pid, 50)
                finish(recorder, signal.SIGINT)
            assert (b"swordfish" in content(unspool)) == is_stored


@pytest.mark.parametrize("format", ["perfetto", "perfetto-streaming"])
def test_perfetto_stacks_match_folded_stacks(plain_unspool, lives, format):
    script = f"{lives} process_tree 40 </dev/null; {' '.join(KERNEL_WORKLOAD)}"
    unspool_stacks = plain_unspool.profile(
        "--no-inline", "--format", format, "--", "sh", "-c", script
    )
    trace = plain_unspool.directory / TRACE
    assert not perfetto.problems(trace)
    perfetto_stacks = perfetto.stacks(trace)

    def count_chains(stacks: Stacks) -> Counter:
        return Counter(tuple(f.removesuffix("_[k]") for f in s[1:]) for s in stacks.elements())

    # Perfetto counts samples. A folded count is a weight, of at least one period per sample.
    assert count_chains(perfetto_stacks).keys() == count_chains(unspool_stacks).keys()
    assert count_chains(perfetto_stacks) <= count_chains(unspool_stacks)
    assert perfetto_stacks.total() == count_written_samples(plain_unspool)
    assert {stack[0] for stack in perfetto_stacks.containing("in_thread")} == {"lives"}
    reading = perfetto_stacks.containing("vfs_read").containing("get_random_bytes_user")
    assert {stack[0] for stack in reading} == {"dd"}


def test_tables_are_cleared_and_memory_is_bounded(plain_unspool, lives):
    arguments = ("-F", 3999, "--", lives, "unique_stacks", FOREVER, 400)
    with recording(plain_unspool, *arguments) as recorder:
        target = list_children(recorder.pid)[0]
        wait_for_cpu_time(target, 2000)
        early_peak = read_peak_megabytes(recorder.pid)
        wait_for_cpu_time(target, 3000)
        late_peak = read_peak_megabytes(recorder.pid)
        messages = finish(recorder, signal.SIGTERM, -signal.SIGTERM)
    sequence_flags = [
        dict(fields(packet)).get(13, 0)
        for packet in packets((plain_unspool.directory / TRACE).read_bytes())
    ]
    assert sum(flags & 1 for flags in sequence_flags) > 3
    # Tables that were never cleared would grow by 40 MB; the queue may fill by 32 MB.
    assert late_peak < early_peak + 36
    stacks = plain_unspool.stacks().where(lambda stack: stack[-1] != "[lost]")
    assert count_written_samples(plain_unspool) == parse_count(messages, "samples in")
    assert stacks.share("main", "unique_stacks", "walk_path") > 0.95


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_stops_recording(unspool, lives, signal_number):
    with start_process(lives, "spin", FOREVER) as target:
        with recording(unspool, "-p", target.pid) as recorder:
            wait_for_cpu_time(target.pid, 100)
            messages = finish(recorder, signal_number)
        assert target.poll() is None
    assert not unspool("convert", "-o", "out.folded").stderr.count("cut")
    assert count_written_samples(unspool) == parse_count(messages, "samples in") > 50
    with recording(unspool, "--", lives, "spin", FOREVER) as recorder:
        wait_for_cpu_time(list_children(recorder.pid)[0], 100)
        finish(recorder, signal_number, -signal_number)
    assert unspool.stacks().containing(*SPIN).total() > 50


def test_sighup_is_ignored_under_nohup(unspool, lives):
    with recording(unspool, "--", lives, "spin", 300, under=["nohup"]) as recorder:
        finish(recorder, signal.SIGHUP)
    assert unspool.stacks().total() > 200


@pytest.mark.parametrize(
    "command, status",
    [("exit 0", 0), ("exit 7", 7), ("kill -USR1 $$", -10), ("sleep 100 >&- 2>&- & kill $!", 0)],
)
def test_exit_status_is_propagated(unspool, command, status):
    assert unspool("record", "--", "sh", "-c", command, check=False).returncode == status
    unspool.stacks()


def test_command_inherits_unmodified_process_state(unspool):
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; nice; ls /proc/self/fd; cat"
    low_limit = ("prlimit", "--nofile=500:")
    recorded = (unspool.path, "record", "--")
    outputs = [
        run(*low_limit, *under, "sh", "-c", script, input="in", cwd=unspool.directory).stdout
        for under in ((), recorded)
    ]
    assert outputs[0] == outputs[1]


def test_only_recorder_threads_have_raised_priority(unspool, lives):
    def get_niceness(task) -> int:
        return os.getpriority(os.PRIO_PROCESS, int(task))

    with recording(unspool, "--", lives, "spin", FOREVER) as recorder:
        # The command, the signal monitor and the DWARF reader.
        wait_until(lambda: len(list_children(recorder.pid)) == 3)
        assert {get_niceness(task) for task in os.listdir(f"/proc/{recorder.pid}/task")} == {-20}
        assert min(map(get_niceness, list_children(recorder.pid))) >= min(get_niceness(0), 0)
        finish(recorder, signal.SIGINT, status=-signal.SIGINT)


@pytest.mark.parametrize("duration, seconds", [("200ms", 0.2), ("0.3", 0.3)])
def test_duration_ends_the_command(unspool, lives, duration, seconds):
    stacks = unspool.profile("-d", duration, "--", lives, "spin", FOREVER)
    assert 0 < stacks.total() < 1000 * seconds + 500


def test_timer_command_is_not_recorded(unspool, lives, compile_program):
    with start_process(lives, "spin", FOREVER) as target:
        stacks = unspool.profile("-p", target.pid, "--", compile_program("binary_variant.c"), 200)
        assert target.poll() is None
    assert stacks.share(*SPIN) > 0.95 and not stacks.containing("variant_a")


def test_timer_command_ends_with_target(unspool):
    with (
        start_process("cat", stdin=subprocess.PIPE) as target,
        recording(unspool, "-p", target.pid, "--", "sleep", 1000) as recorder,
    ):
        target.stdin.close()
        finish(recorder)


def test_standard_output(unspool, lives):
    result = unspool("record", "-o", "-", "--", lives, "split", 100, text=False)
    assert re.match(rb"\d+\n", result.stderr), "the command's output stays out of the trace"
    assert not list(unspool.directory.iterdir())
    (unspool.directory / TRACE).write_bytes(result.stdout)
    assert unspool.stacks().share("split") > 0.8


def test_format_by_extension(unspool, lives):
    unspool("record", "-o", "out.folded", "--", lives, "spin", 100)
    assert Stacks.from_folded((unspool.directory / "out.folded").read_text()).share(*SPIN) > 0.8


def test_existing_output_is_backed_up(unspool):
    trace, linked = unspool.directory / TRACE, unspool.directory / "linked"
    trace.write_text("earlier")
    trace.chmod(0o666)
    os.link(trace, linked)
    unspool("record", "--", "true", umask=0)
    assert (unspool.directory / f"{TRACE}.old").read_text() == linked.read_text() == "earlier"
    assert stat.S_IMODE(trace.stat().st_mode) == 0o600


def test_links_are_not_written_through(unspool):
    protected = unspool.directory / "protected"
    protected.write_text("original")
    (unspool.directory / f"{TRACE}.old").symlink_to(protected)
    (unspool.directory / TRACE).write_text("earlier")
    unspool("record", "--", "true")
    (unspool.directory / "link").symlink_to(protected)
    (unspool.directory / "directory_link").symlink_to(".")
    os.lchown(unspool.directory / "directory_link", NOBODY.pw_uid, NOBODY.pw_gid)
    for path in "link", "directory_link/protected":
        assert "link" in unspool("record", "-o", path, "--", "true", check=False).stderr
    assert protected.read_text() == "original"


def test_devices_and_pipes_are_not_replaced(unspool, lives):
    os.mknod(unspool.directory / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    unspool("record", "-o", "null", "--", "true")
    os.mkfifo(unspool.directory / "pipe")
    with start_process("dd", "if=pipe", f"of={TRACE}", cwd=unspool.directory) as reader:
        unspool("record", "-o", "pipe", "--", lives, "spin", 100)
        reader.wait(60)
    assert unspool.stacks().share(*SPIN) > 0.8
    assert {path.name for path in unspool.directory.iterdir()} == {"null", "pipe", TRACE}
    assert (unspool.directory / "null").is_char_device() and (unspool.directory / "pipe").is_fifo()


NO_CAPABILITIES = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
STARTUP_ERRORS = {
    "pid": ((), ["-p", 4194305], "no process 4194305.*ps"),
    "tid": ((), ["-t", 4194305], "no thread 4194305.*ps"),
    "empty list": ((), ["-p", ""], "empty"),
    "not a pid": ((), ["-p", "nginx"], "nginx"),
    "cgroup": ((), ["-G", "no/such"], "no cgroup no/such.*/proc/PID/cgroup"),
    "not a cgroup": ((), ["-G", "/usr/lib"], "no cgroup /usr/lib"),
    "directory": ((), ["-o", "no/such/file"], "directory no/such does not exist; create"),
    "directory as file": ((), ["-o", "."], "directory; give a file name"),
    "format": ((), ["--format", "gif"], "gif"),
    "frequency": ((), ["-F", 0], "-F"),
    "high frequency": ((), ["-F", 10**7], "-F"),
    "duration": ((), ["-d", "soon"], "soon"),
    "stack size": ((), ["--max-stack-size", "1G"], "between 1K and 8M"),
    "debug directory": ((), ["--debug-dir", "nowhere"], "nowhere"),
    "capabilities": (NO_CAPABILITIES, [], "CAP_BPF"),
    "user namespace": (("unshare", "--map-root-user"), [], "host's root"),
    "btf": (
        wrap_in_mount_namespace("mount -t tmpfs none /sys/kernel/btf"),
        [],
        "BTF.*CONFIG_DEBUG_INFO_BTF",
    ),
    "proc": (("unshare", "--pid", "--fork"), [], "mount -t proc"),
    "kernel's rate": (
        wrap_in_mount_namespace(
            "echo 500 >../rate; mount --bind ../rate /proc/sys/kernel/perf_event_max_sample_rate"
        ),
        ["-F", 501],
        "at most 500 Hz.*sysctl",
    ),
}


@pytest.mark.parametrize("case", STARTUP_ERRORS)
def test_startup_error_is_one_line_and_precedes_command(plain_unspool, case):
    under, options, expected = STARTUP_ERRORS[case]
    directory = plain_unspool.directory / "work"
    directory.mkdir()
    (directory / TRACE).write_text("earlier")
    command = (*under, plain_unspool.path, "record", *options, "--", "touch", "started")
    result = run(*command, check=False, cwd=directory)
    assert result.returncode in (1, 2)
    assert len(result.stderr.splitlines()) == 1 and re.search(expected, result.stderr)
    assert [path.read_text() for path in directory.iterdir()] == ["earlier"]


@pytest.mark.parametrize("command, status", [("no-such-program", 127), ("/etc/passwd", 126)])
def test_exec_failure_is_reported(unspool, command, status):
    (unspool.directory / TRACE).write_text("earlier")
    result = unspool("record", "--", command, check=False)
    assert result.returncode == status
    assert re.fullmatch(f"unspool: cannot run {command}: .*\n", result.stderr)
    assert [path.read_text() for path in unspool.directory.iterdir()] == ["earlier"]


def test_no_target_shows_examples(unspool):
    result = unspool("record", check=False)
    assert result.returncode == 2 and "sudo unspool record -p 1234" in result.stderr


def test_default_rate_is_clamped_to_kernel_limit(plain_unspool, lives):
    limit = "echo 200 >rate; mount --bind rate /proc/sys/kernel/perf_event_max_sample_rate"
    command = (
        *wrap_in_mount_namespace(limit),
        plain_unspool.path,
        "record",
        "--",
        lives,
        "spin",
        300,
    )
    assert "sampling at 200 Hz" in run(*command, cwd=plain_unspool.directory).stderr
    assert 20 < plain_unspool.stacks().total() < 120


@pytest.fixture
def as_sudoer(plain_unspool, public_directory):
    """Runs a command as a user whom a sudoers rule in a private mount namespace allows sudo."""
    shutil.copy(plain_unspool.path, public_directory)
    os.chown(public_directory, NOBODY.pw_uid, NOBODY.pw_gid)
    rule = """mount -t tmpfs -o mode=755 none /etc/sudoers.d
              printf 'Defaults !fqdn\nnobody ALL=(root) NOPASSWD: ALL\n' >/etc/sudoers.d/test"""
    return lambda *arguments, **options: run(
        *wrap_in_mount_namespace(rule), *AS_NOBODY, *arguments, cwd=public_directory, **options
    )


def test_sudo_runs_command_as_invoking_user(as_sudoer, public_directory):
    print_identity = ("--", "sh", "-c", "echo $(id -u) $(id -G) $USER")
    result = as_sudoer("sudo", "./unspool", "record", *print_identity)
    assert result.stdout == f"{NOBODY.pw_uid} {NOBODY.pw_gid} nobody\n"
    assert (public_directory / TRACE).owner() == "nobody"
    assert (
        as_sudoer("sudo", "./unspool", "record", "--as-root", *print_identity).stdout
        == "0 0 root\n"
    )
    assert (public_directory / TRACE).owner() == "nobody"
    as_sudoer("./unspool", "report")


@pytest.mark.parametrize(
    "wrapper", [("timeout", 60), ("setsid", "--fork"), ("sh", "-c", '"$@"; true', "sh")]
)
def test_sudo_through_a_wrapper_drops_root(as_sudoer, public_directory, wrapper):
    result = as_sudoer("sudo", *wrapper, "./unspool", "record", "id", "-u")
    assert result.stdout == f"{NOBODY.pw_uid}\n"
    assert (public_directory / TRACE).owner() == "nobody"


@pytest.mark.parametrize("shell", ["-i", "-s", "sh", "su"])
def test_root_shell_stays_root(as_sudoer, public_directory, shell):
    script = f"cd {public_directory}; timeout 60 ./unspool record id -u"
    result = as_sudoer("env", "SHELL=/bin/sh", "sudo", shell, input=script)
    assert result.stdout.splitlines()[-1] == "0"
    assert (public_directory / TRACE).owner() == "root"


def test_without_privilege(as_sudoer):
    result = as_sudoer("./unspool", "record", "--", "echo", "started", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert (
        result.stderr
        == "unspool: recording needs root, or CAP_BPF and CAP_PERFMON; run unspool with sudo\n"
    )


class Terminal:
    """Runs unspool in the foreground of a new pseudoterminal."""

    def __init__(self, unspool, *arguments, program=None):
        self.shown = ""
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", program or unspool.path, *map(str, arguments)],
            **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
            cwd=unspool.directory,
            env=os.environ | {"TERM": "xterm"},
        )
        os.close(slave)
        os.set_blocking(self.master, False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        self.process.kill()
        self.process.wait()

    def expect(self, pattern: str):
        def has_appeared():
            with contextlib.suppress(OSError):
                self.shown += os.read(self.master, 65536).decode(errors="replace")
            return re.search(pattern, self.shown, re.DOTALL)

        wait_until(has_appeared)

    def type(self, keys: str):
        os.write(self.master, keys.encode())


def test_progress_line_and_ctrl_c(unspool, lives):
    with start_process(lives, "spin", FOREVER) as target:
        with Terminal(unspool, "record", "-p", target.pid) as terminal:
            terminal.expect(r"(Recording: [^\n]* samples[^\n]*){2}")
            terminal.type("\x03")
            terminal.expect(
                r"\r\x1b\[K.*in_main.*samples in.*complete.*named.*CPU.*ui.perfetto.dev"
            )
            assert terminal.process.wait(60) == 0
        assert "Recording" not in unspool("record", "-d", 1, "-p", target.pid).stderr


def test_ctrl_c_reaches_the_command_once_and_the_terminal_is_restored(unspool):
    script = "trap 'echo caught' INT; trap 'exit 5' USR1; echo ready; while :; do :; done"
    with Terminal(unspool, "record", "--", "sh", "-c", script) as terminal:
        terminal.expect(r"\x1b\[1;23r.*Recording")
        terminal.expect("ready")
        terminal.type("\x03")
        terminal.expect("caught")
        # Lower numbers are dequeued first, so a duplicate SIGINT would precede SIGUSR1.
        terminal.process.send_signal(signal.SIGUSR1)
        terminal.expect(r"\x1b\[r.*wrote")
        assert terminal.process.wait(60) == 5
        assert terminal.shown.count("caught") == 1


def test_ctrl_z_restores_terminal(unspool):
    script = f"set -m; {unspool.path} record sleep 100; echo stopped; read _; fg"
    with Terminal(unspool, "-c", script, program="bash") as terminal:
        terminal.expect(r"\x1b\[1;23r.*Recording")
        terminal.type("\x1a")
        terminal.expect(r"\x1b\[r.*stopped")
        terminal.type("\n")
        terminal.expect(r"stopped.*\x1b\[1;23r.*Recording")
        terminal.type("\x03")
        terminal.expect("wrote")


def test_binary_trace_is_not_written_to_terminal(unspool):
    with Terminal(unspool, "record", "-o", "-", "--", "true") as terminal:
        terminal.expect("is binary")
        assert terminal.process.wait(60) == 1


def test_top(unspool, lives):
    with Terminal(unspool, "top", "--", lives, "spin", FOREVER) as terminal:
        terminal.expect("in_main")
        terminal.type("\x03")
        assert terminal.process.wait(60) == -signal.SIGINT


def test_top_ends_with_its_reader(unspool, lives):
    command = (unspool.path, "top", "--", lives, "spin", FOREVER)
    with start_process(*command, stdout=subprocess.PIPE) as top:
        top.stdout.readline()
        top.stdout.close()
        assert top.wait(60) == 0
