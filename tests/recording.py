"""Controls a recording and its targets while they run, and inspects the result."""

import contextlib
import os
import re
import select
import shutil
import signal
import subprocess
from pathlib import Path

from harness import Stacks, Unspool, start_process, wait_until
from wire import packets

TRACE = "unspool.pftrace"
FOREVER = 100_000  # milliseconds
VARIANT_NAMES = ("variant_a", "variant_b")
LIBRARY = ("-shared", "-fPIC")
# A file is read at its first sample, and loading this one runs none of its code.
LIBRARY_WITHOUT_INIT = (*LIBRARY, "-nostartfiles")
KERNEL_WORKLOAD = ("dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=40")
BPFTOOL = shutil.which("bpftool", path=f"{os.defpath}:/usr/sbin")
PID_NAMESPACE_PREFIX = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def get_correctly_named_share(stacks: Stacks, *variant_names: str) -> float:
    """Returns the share of complete, named samples. Asserts that no stack mixes two variants."""
    variant_names = variant_names or VARIANT_NAMES
    ran = stacks.where(lambda stack: stack[0] in variant_names)
    assert {stack[0] for stack in ran} == set(variant_names)
    assert not ran.where(lambda stack: set(stack) >= set(VARIANT_NAMES))
    named = ran.where(lambda stack: is_complete(stack) and "enter" in stack)
    print(f"{named.total()} of {ran.total()} named")
    return named.total() / ran.total()


def read_process_stat(pid) -> list[str]:
    """Returns the fields of /proc/PID/stat, starting with the state."""
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()


def read_cpu_ms(pid) -> int:
    return 10 * sum(map(int, read_process_stat(pid)[11:13]))


def wait_for_cpu_time(pid, milliseconds):
    until = read_cpu_ms(pid) + milliseconds
    wait_until(lambda: read_cpu_ms(pid) >= until)


def list_children(pid) -> list[int]:
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found += map(int, listing.read_text().split())
    return found


def map_descriptors(directory: str, read) -> list:
    """Applies `read` to each entry, skipping descriptors that are closed concurrently."""
    found = []
    for entry in Path(directory).iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(read(entry))
    return found


def list_open_paths(pid) -> list[Path]:
    return map_descriptors(f"/proc/{pid}/fd", Path.readlink)


def read_descriptor_info(pid) -> str:
    return "".join(map_descriptors(f"/proc/{pid}/fdinfo", Path.read_text))


def read_peak_megabytes(pid) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@contextlib.contextmanager
def start_paused(*command, **options):
    """Starts a test program that prints its `number`, then blocks until `release` is called."""
    with start_process(*command, **PIPES | options) as process:
        process.number = int(process.stdout.readline())
        process.release = process.stdin.close
        yield process


@contextlib.contextmanager
def recording(unspool: Unspool, *arguments, under=(), **options):
    """Starts `unspool record -v`, and yields the process once it is sampling."""
    (unspool.directory / TRACE).unlink(missing_ok=True)
    options = {"cwd": unspool.directory, "stderr": subprocess.PIPE, "text": True} | options
    with start_process(*under, unspool.path, "record", "-v", *arguments, **options) as recorder:
        wait_until(lambda: (unspool.directory / TRACE).exists() or recorder.poll() is not None)
        yield recorder


def finish(recorder: subprocess.Popen, by=None, status=0) -> str:
    """Sends signal `by`, if given, and waits for `recorder` to exit. Returns its stderr."""
    if by:
        recorder.send_signal(by)
    messages = recorder.communicate(timeout=100)[1]
    assert recorder.returncode == status, messages
    return messages


def attach(unspool: Unspool, process, *arguments, **options) -> Stacks:
    """Records a paused `process` from its release until it exits."""
    with recording(unspool, *arguments or ("-p", process.pid), **options) as recorder:
        process.release()
        assert process.wait(100) == 0
        finish(recorder, signal.SIGINT)
    return unspool.stacks().without_inlines()


def step(process):
    """Resumes a paused `process` until it blocks again."""
    print(file=process.stdin, end=".", flush=True)
    assert process.stdout.readline()


@contextlib.contextmanager
def stop_temporarily(process):
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: read_process_stat(process.pid)[0] == "T")
    yield
    process.send_signal(signal.SIGCONT)


def change_before_reading(unspool: Unspool, mappings: Path, library: Path, change) -> str:
    """Calls `change` after `library` is opened and sampled, before it is read. Returns stderr."""
    with (
        start_paused(mappings, "load_and_wait", library, 60) as target,
        recording(unspool, "-p", target.pid) as recorder,
    ):
        step(target)
        wait_until(lambda: library in list_open_paths(recorder.pid))
        with stop_temporarily(recorder):
            target.release()
            target.wait()
            change()
        return finish(recorder)


def read_until(pipe, text: bytes | None) -> bytes:
    """Reads `pipe` until `text` appears or, if `text` is None, until end of file."""
    seen = b""
    while not text or text not in seen:
        assert select.select([pipe], [], [], 30)[0], f"nothing after: {seen}"
        if not (more := os.read(pipe.fileno(), 65536)):
            assert not text, seen
            break
        seen += more
    return seen


def wait_for_thread_samples(unspool: Unspool, thread_name: str):
    """Waits until the growing trace has a sample of the thread named `thread_name`."""
    arguments = ("convert", TRACE, "--format", "folded", "-o", "-")
    wait_until(lambda: f"\n{thread_name};" in "\n" + unspool(*arguments, check=False).stdout)


def parse_count(messages: str, what: str) -> int:
    count = re.search(rf"([\d,]+|none) {what}", messages)[1]
    return 0 if count == "none" else int(count.replace(",", ""))


def wrap_in_mount_namespace(script: str) -> tuple:
    """Returns a command prefix that first runs `script` in a private mount namespace."""
    return ("unshare", "--mount", "sh", "-ec", f'{script}\nexec "$@"', "sh")


def is_complete(stack: tuple) -> bool:
    return stack[1] in ("_start", "clone3", "clone", "__clone3", "__clone")


def content(unspool: Unspool) -> bytes:
    return b"".join(packets((unspool.directory / TRACE).read_bytes()))
