"""Reading perf.data: unspool's samples, stacks and CPU time, beside perf's and samply's.

Usage: perf_import.py BUILD [--rounds N] [--only WORKLOAD] [--perf PROGRAM]
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

from measure import get_workloads, measure_usage, print_table
from record import SAMPLY

ENTRY_POINTS = {"_start", "_dl_start_user", "clone", "__clone", "clone3", "__clone3"}
ENTRY_POINTS |= {"runtime.goexit", "runtime.goexit.abi0"}
GOALS = {"perf": 10, "samply": 3}

# Stacks, root first, with their numbers of samples.
Stacks = list[tuple[list[str], int]]


def read_perf_stacks(perf: str, directory: Path) -> Stacks:
    output = directory / "stacks"
    measure_usage(perf, "script", "--no-inline", "-F", "tid,ip,sym", stdout=output, cwd=directory)
    stacks: Stacks = []
    for line in output.read_text(errors="replace").splitlines():
        if line.startswith("\t"):
            address, name = line.split(maxsplit=1)
            # perf ends a stack that it could not unwind with this address.
            if address != "f" * 16:
                stacks[-1][0].insert(0, name)
        elif line.strip():
            stacks.append(([], 1))
    return stacks


def read_unspool_stacks(unspool: Path, directory: Path) -> Stacks:
    output = directory / "stacks.folded"
    measure_usage(unspool, "convert", "perf.data", "--no-inline", "-o", output, cwd=directory)
    lines = (line.rsplit(" ", 1) for line in output.read_text().splitlines())
    return [
        ([name for name in names.split(";")[1:] if name != "[truncated]"], int(count))
        for names, count in lines
        if not names.endswith("[lost]")
    ]


def summarize_stacks(stacks: Stacks) -> tuple[int, int]:
    """Returns the number of frames, and that of samples whose root is a named entry point."""
    return (
        sum(len(names) * count for names, count in stacks),
        sum(count for names, count in stacks if names and names[0] in ENTRY_POINTS),
    )


def compare_stacks(unspool: Path, perf: str, directory: Path) -> list[str]:
    measure_usage(
        unspool, "report", "perf.data", "--json", stdout=directory / "json", cwd=directory
    )
    report = json.loads((directory / "json").read_text())
    perf_stacks = read_perf_stacks(perf, directory)
    ours = [report["samples"] - report["lost"]]
    ours += summarize_stacks(read_unspool_stacks(unspool, directory))
    theirs = [len(perf_stacks), *summarize_stacks(perf_stacks)]
    is_miss = [ours[0] != theirs[0], ours[1] < theirs[1], ours[2] < theirs[2]]
    return [
        f"{left} / {right}{' MISS' * miss}"
        for left, right, miss in zip(ours, theirs, is_miss, strict=True)
    ]


def compare_cpu(unspool: Path, perf: str, directory: Path, rounds: int) -> list[str]:
    commands = {
        "unspool": [unspool, "report", "perf.data", "--no-inline"],
        "with inlines": [unspool, "report", "perf.data"],
        "perf": [perf, "report", "--no-inline", "--stdio"],
        "samply": [SAMPLY, "import", "perf.data", "--save-only", "--unstable-presymbolicate"],
    }
    runs = [
        {name: measure_usage(*command, cwd=directory).cpu for name, command in commands.items()}
        for _ in range(rounds)
    ]
    cells = [f"{1000 * statistics.median(run[name] for run in runs):.0f}" for name in commands]
    for peer, goal in GOALS.items():
        ratio = statistics.median(run[peer] / run["unspool"] for run in runs)
        cells.append(f"{ratio:.1f}{'' if ratio >= goal else ' MISS'}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=get_workloads())
    parser.add_argument("--perf", default="perf")
    options = parser.parse_args()
    unspool = options.build.resolve() / "unspool"
    stack_rows, cpu_rows = [], []
    for name, command in get_workloads().items():
        if options.only not in (None, name):
            continue
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            os.environ["HOME"] = temporary  # for perf's build-id cache
            recording = ["record", "-e", "cpu-clock", "-F", "999", "--call-graph", "dwarf"]
            measure_usage(options.perf, *recording, "--", *command, cwd=directory)
            stack_rows.append([name, *compare_stacks(unspool, options.perf, directory)])
            cpu_rows.append([name, *compare_cpu(unspool, options.perf, directory, options.rounds)])
    header = ["Workload", "Samples", "Frames", "Stacks from an entry point"]
    print_table("unspool / perf, on the same file", header, stack_rows)
    header = ["Workload", "unspool", "With inlines", "perf", "samply", "perf ratio", "samply ratio"]
    print_table("CPU time in ms", header, cpu_rows)


if __name__ == "__main__":
    main()
