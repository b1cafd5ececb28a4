"""Shared benchmark code: resource usage measurement, workloads and table output."""

import contextlib
import ctypes
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# Under `sudo make`, unspool would run the recorded programs as the invoking user.
os.environ.pop("SUDO_UID", None)

WORKLOAD_FILES = Path(__file__).resolve().parent / "workloads"
PROGRAMS = WORKLOAD_FILES.parent.parent / "programs"
GO_SOURCES = Path("/usr/lib/go/src")
MB = 1_000_000
# The formats that can hold several processes.
FORMATS = [
    "perfetto",
    "perfetto-streaming",
    "folded",
    "html",
    "svg",
    "pprof",
    "otlp",
    "firefox",
    "perfprofd",
]
PR_SET_CHILD_SUBREAPER = 36


def get_workloads(python_seconds: float = 3) -> dict[str, list]:
    regex = ["-O2", "-c", WORKLOAD_FILES / "regex.cc", "-o", "/dev/null"]
    return {
        "clang++": ["clang++-22", *regex],
        "g++": ["g++", *regex],
        "CPython": ["/usr/bin/python3", WORKLOAD_FILES / "script.py", python_seconds],
        "short": ["sh", WORKLOAD_FILES / "short.sh"],
        "SQLite": ["sqlite3", ":memory:", f".read {WORKLOAD_FILES / 'join.sql'}"],
        "gofmt": [
            "gofmt",
            "-l",
            *(GO_SOURCES / name for name in ("crypto", "net", "runtime", "syscall")),
        ],
    }


@dataclass
class Usage:
    cpu: float  # seconds
    wall: float
    peak: int  # bytes
    stderr: str


def measure_usage(*command, stdout="/dev/null", cwd=None) -> Usage:
    with open(stdout, "wb") as output, tempfile.TemporaryFile("w+", errors="replace") as errors:
        started = time.monotonic()
        arguments = [str(word) for word in command]
        process = subprocess.Popen(arguments, stdout=output, stderr=errors, cwd=cwd)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        stderr = errors.read()
    if process.returncode:
        raise SystemExit(f"{' '.join(arguments)} failed:\n{stderr}")
    return Usage(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024, stderr)


def measure_cpu_with_orphans(*command, timeout: int, cwd: Path) -> tuple[float, str]:
    """Returns CPU seconds and stderr of `command`, including orphans such as perf's addr2line."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        arguments = ["timeout", "-v", "-k", "5", str(timeout), *map(str, command)]
        subprocess.Popen(arguments, cwd=cwd, stdout=subprocess.DEVNULL, stderr=errors)
        total = 0.0
        with contextlib.suppress(ChildProcessError):
            while usage := os.wait4(-1, 0)[2]:
                total += usage.ru_utime + usage.ru_stime
        errors.seek(0)
        return total, errors.read()


def has_timed_out(stderr: str) -> bool:
    return "timeout: sending" in stderr


@dataclass
class Recording:
    cpu: float  # the profiler's own
    samples: int
    size: int
    peak: int = 0
    complete_percent: float = 0
    lost: int = 0
    is_unfinished: bool = False
    frames: int = 0


def parse_number(pattern: str, text: str) -> float:
    found = re.search(pattern, text)
    return float(found[1].replace(",", "")) if found else 0


def wrap_unaccounted(build: Path, command: list) -> list:
    return [build / "tests" / "bench" / "unaccounted", *command]


def record(build: Path, directory: Path, command: list, *options) -> Recording:
    output = directory / "recording"
    arguments = ["record", "-v", "-o", output, *options, "--", *wrap_unaccounted(build, command)]
    usage = measure_usage(build / "unspool", *arguments, cwd=directory)
    summary = re.search(r"\S+ samples.* lost", usage.stderr)[0]
    # The kernel maps a ring twice, and each mapping counts as resident.
    counted_twice = int(parse_number(r"rings of (\d+) bytes", usage.stderr))
    return Recording(
        usage.cpu,
        int(parse_number(r"([\d,]+) samples", summary) + parse_number(r"([\d,]+) waits", summary)),
        output.stat().st_size,
        usage.peak - counted_twice,
        parse_number(r"([\d.]+)% of stacks are complete", usage.stderr),
        int(parse_number(r"([\d,]+) lost", summary)),
    )


def print_table(title: str, header: list[str], rows: list[list]) -> None:
    cells = [header, *[[str(cell) for cell in row] for row in rows]]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for row in cells:
        padded = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)
