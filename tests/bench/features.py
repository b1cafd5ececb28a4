"""The cost of each feature of `record`, on small and large jobs.

Usage: features.py BUILD
"""

import sys
import tempfile
from pathlib import Path

from measure import (
    FORMATS,
    MB,
    PROGRAMS,
    WORKLOAD_FILES,
    get_workloads,
    measure_usage,
    print_table,
    record,
)


def build_jobs(directory: Path) -> dict[str, tuple[list, list]]:
    """Returns the command and `record` options of each job, by name."""
    crowd = directory / "crowd"
    measure_usage(
        "gcc", "-O2", "-D_GNU_SOURCE", "-pthread", WORKLOAD_FILES / "crowd.c", "-o", crowd
    )
    python, gofmt = get_workloads(1)["CPython"], get_workloads()["gofmt"]
    node = ["node", "--perf-basic-prof", PROGRAMS / "mixed.js", 2000, "garbage"]
    found = {
        "CPython, 1 s": (python, []),
        "CPython, 1 s, with lines": (python, ["--inline"]),
        "CPython, 1 s, -F 10000": (python, ["-F", 10000]),
        "Go": (gofmt, []),
        "Go, with lines": (gofmt, ["--inline"]),
        "Go, --wall": (gofmt, ["--wall"]),
        "Go, -e page-faults": (gofmt, ["-e", "page-faults"]),
        "Node": (node, []),
    }
    for threads in (10, 10_000):
        found[f"{threads:,} threads"] = ([crowd, threads], [])
        found[f"{threads:,} threads, --wall"] = ([crowd, threads], ["--wall"])
    return found | {f"CPython, 1 s, to {name}": (python, ["--format", name]) for name in FORMATS}


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for job, (command, options) in build_jobs(directory).items():
            run = record(build, directory, command, "--no-inline", *options)
            cost = [f"{run.cpu * 1e3:.0f}", f"{run.cpu * 1e6 / run.samples:.1f}"]
            rows.append(
                [job, run.samples, run.lost, run.complete_percent, *cost, f"{run.peak / MB:.1f}"]
            )
    header = ["job", "samples", "lost", "complete %", "own ms", "microseconds a sample", "peak MB"]
    print_table("record --no-inline, unless with lines; waits count as samples", header, rows)


if __name__ == "__main__":
    main()
