"""How many stacks reach their root in distribution programs, beside perf's deepest DWARF mode.

A stack is complete if its outermost frame lies in code where a thread begins: a program's or the
loader's entry point, or libc's clone. Samples without a user stack (parts of exec and exit) are
left out for both tools. The tools' own flags are not consulted.

Usage: whole.py BUILD [--only PROGRAM] [--samples N]
"""

import argparse
import contextlib
import functools
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import get_workloads, print_table

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/bin"))
AS_NOBODY = "setpriv --reuid nobody --regid nogroup --clear-groups"
RUBY = "require 'json'; 200.times { JSON.parse((1..5000).map { |i| {i => i.to_s} }.to_json) }"
LUA = """local t = {} for i = 1, 3e5 do t[i] = coroutine.wrap(string.rep)(i, 2) end
table.sort(t, function(a, b) return a:reverse() < b:reverse() end)"""
LICENCES = sorted(Path("/usr/share/common-licenses").iterdir())
PATTERN = r"\w+_(init|exit)\("

# Each is started directly: perf 6.1 loses most stacks of a program that a shell has forked, which
# the row of the shell loop shows. A server is recorded without its client.
COMMANDS = {
    "rg": ["rg", "-ci", PATTERN, *["/usr/include"] * 8],
    "sh": get_workloads()["short"],
    "sqlite3": get_workloads()["SQLite"],
    "git": ["git", "-C", "/usr/include", "grep", "--no-index", "-ciE", PATTERN],
    "ruby": ["ruby", "-e", RUBY],
    "lua5.4": ["lua5.4", "-e", LUA],
    "jq": [
        "jq",
        "-n",
        "[range(400000) | {a: ., b: tostring}] | group_by(.a % 97) | tojson | length",
    ],
    "gawk": [
        "gawk",
        "{ for (i = 1; i <= NF; i++) n[gensub(/[aeiou]+/, 0, 1, $i)]++ }",
        *LICENCES * 30,
    ],
}
SERVERS = {
    "redis-server": (
        "exec redis-server --port 0 --unixsocket socket --save ''",
        "redis-cli -s socket ping",
        "redis-benchmark -s socket -n 20000 -P 16 -r 9999 -t set,get,lpush,zadd,lrange_100",
    ),
    "postgres": (
        f"""[ -d data ] || {AS_NOBODY} initdb -N -U test data
        exec {AS_NOBODY} postgres -D data -k $PWD -c listen_addresses= -c fsync=off""",
        "pgbench -h $PWD -U test -i postgres",
        "pgbench -h $PWD -U test -c 2 -t 500 postgres",
    ),
}
PERF = ["perf", "record", "-ecpu-clock", "-F999", "-N", "-m32M", "--call-graph=dwarf,65528"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
THREAD_STARTS = {"clone", "clone3", "__clone", "__clone3", "__GI___clone", "__GI___clone3"}
ENTRY_CODE_SIZE = 80


@functools.cache
def read_entry_points(path: str) -> list[int]:
    """A file's entry point as an ELF address, and as the offset in the file that perf prints."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        headers = file.read(4096)
        entry, table, count = struct.unpack_from("<24xQQ16xH", headers)
        for index in range(count):
            offset, address, size = struct.unpack_from("<8xQQ8xQ", headers, table + 56 * index)
            if address <= entry < address + size:
                return [entry, entry - address + offset]
    return []


def is_root(name: str, path: str, address: int) -> bool:
    at_entry = any(0 <= address - entry < ENTRY_CODE_SIZE for entry in read_entry_points(path))
    return at_entry or name in {"_start", "_dl_start_user", *THREAD_STARTS}


def count_unspool_roots(build: Path) -> Counter:
    """Stripped programs have no _start, but the frame's name then holds its file and address."""
    convert = [build / "unspool", "convert", "--format", "folded", "-o", "-"]
    roots = Counter()
    for line in subprocess.check_output(convert, text=True).splitlines():
        stack, count = line.rsplit(" ", 1)
        frames = [frame for frame in stack.split(";")[1:] if not frame.endswith("_[k]")]
        if len(frames) > 1 and frames[0] == "[truncated]":
            del frames[0]
        if frames and frames != ["[lost]"]:
            file, _, address = frames[0].partition("+0x")
            path = shutil.which(file) or ""
            roots[is_root(frames[0], path, int(address or "-1", 16))] += int(count)
    return roots


def count_perf_roots() -> Counter:
    script = ["perf", "script", "--no-inline", "--max-stack", "4096", "-F", "comm,ip,sym,dso"]
    roots = Counter()
    for sample in subprocess.check_output(script, text=True, errors="replace").split("\n\n"):
        frames = re.findall(r"^\s+([0-9a-f]+) (.*) \((.*)\)$", sample, re.MULTILINE)
        user = [frame for frame in frames if int(frame[0], 16) < 1 << 63]
        if user:
            address, name, path = user[-1]
            roots[is_root(name, path, int(address, 16))] += 1
    os.unlink("perf.data")
    return roots


def wrap_in_loop(command: str) -> list[str]:
    return ["bash", "-ec", f"while [ $SECONDS -lt 3 ]; do {command}; done"]


@contextlib.contextmanager
def start_workload(name: str):
    """Yields the arguments that follow `record`, which are the same for both tools."""
    if name in COMMANDS:
        yield ["--", *COMMANDS[name]]
        return
    start, prepare, load = SERVERS[name]
    with subprocess.Popen(["sh", "-ec", start], **QUIET) as server:
        try:
            while subprocess.call(prepare, shell=True, **QUIET):
                if server.poll() is not None:
                    raise SystemExit(f"{name} did not start")
                time.sleep(0.2)
            yield ["-p", str(server.pid), "--", *wrap_in_loop(load)]
        finally:
            server.send_signal(signal.SIGINT)


def format_share(roots: Counter) -> list:
    return [roots.total(), f"{100 * roots[True] / roots.total():.2f}%"]


def collect_roots(record: list, read_roots, samples: int) -> Counter:
    roots = Counter()
    while roots.total() < samples:
        subprocess.run(record, check=True, **QUIET)
        roots += read_roots() or sys.exit(f"no samples from {record}")
    return roots


def compare_profilers(build: Path, name: str, samples: int) -> list:
    unspool = [build / "unspool", "record", "--no-inline"]
    with start_workload(name) as arguments:
        ours = collect_roots([*unspool, *arguments], lambda: count_unspool_roots(build), samples)
        theirs = collect_roots([*PERF, *arguments], count_perf_roots, samples)
    return [name, *format_share(ours), *format_share(theirs)]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", action="append", choices=[*COMMANDS, *SERVERS])
    parser.add_argument("--samples", type=int, default=5000, help="at least, of each")
    options = parser.parse_args()
    build = options.build.resolve()
    os.environ["PATH"] += f":{POSTGRES}"
    rows = []
    for name in options.only or [*COMMANDS, *SERVERS]:
        if not shutil.which(name):
            print(f"{name} is not installed, and is left out")
            continue
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            shutil.chown(directory, "nobody")
            rows.append(compare_profilers(build, name, options.samples))
    print_table(
        "Complete stacks", ["program", "samples", "unspool", "perf's samples", "perf"], rows
    )


if __name__ == "__main__":
    main()
