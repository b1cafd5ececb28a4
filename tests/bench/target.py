"""A recording's overhead in the target, its throughput, and its start-up time.

Usage: target.py BUILD
"""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import measure_usage, print_table

REPETITIONS = 5
# Well above the kernel's own tick, so that the median gap is a sample's.
RATE = 4001
PERF = ["perf", "record", "-q", "-e", "cpu-clock", "--no-buildid-cache"]


def read_output(*command) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def measure_target_overhead(build: Path, scratch: Path) -> None:
    tools = build / "tests" / "bench"
    samplers = {
        "empty program": [tools / "empty_sampler", RATE],
        "unspool": [build / "unspool", "record", "--no-inline", "-F", RATE, "-o", scratch, "--"],
        "perf": [*PERF, "--call-graph", "dwarf", "-F", RATE, "-o", scratch, "--"],
    }
    rows = []
    # The first is the size that, with what lies above main(), still fits in 8 KB.
    for kilobytes in (7, 71):
        gaps = {name: [] for name in samplers}
        for _ in range(REPETITIONS):
            for name, sampler in samplers.items():
                spinner = ["taskset", "-c", 0, tools / "clock_gaps", kilobytes, 0.5]
                gaps[name].append(float(read_output(*sampler, *spinner)))
        gap = {name: statistics.median(gaps[name]) for name in samplers}
        rows.append([kilobytes + 1, *gap.values(), f"{gap['unspool'] / gap['empty program']:.2f}"])
    print_table(
        "Microseconds taken from the target a sample", ["stack KB", *samplers, "ratio"], rows
    )
    print(f"\nEach further KB of stack: {(rows[1][2] - rows[0][2]) / 64:.3f} microseconds")


def measure_throughput(build: Path, scratch: Path) -> None:
    spinner = f"{build}/tests/bench/clock_gaps 7 5"
    everywhere = f"for _ in $(seq $(nproc)); do {spinner} & done; wait"
    used = measure_usage(
        build / "unspool", "record", "-F", 10000, "-o", scratch, "--", "sh", "-c", everywhere
    )
    print(
        "All CPUs busy at 10 kHz with 8 KB stacks:", re.search(r"\S+ samples.*lost", used.stderr)[0]
    )


def measure_startup(build: Path, scratch: Path) -> None:
    commands = {
        "unspool": [build / "unspool", "record", "-o", scratch, "--", "true"],
        "perf": [*PERF, "--call-graph", "dwarf", "-o", scratch, "--", "true"],
    }
    times = {name: [] for name in commands}
    for _ in range(2 * REPETITIONS + 1):
        for name, command in commands.items():
            times[name].append(measure_usage(*command).wall * 1000)
    ours, theirs = (statistics.median(times[name]) for name in commands)
    print(f"`record -- true`: {ours:.0f} ms; perf {theirs:.0f} ms, {theirs / ours:.1f} times that")


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as directory:
        for measure in (measure_target_overhead, measure_throughput, measure_startup):
            measure(build, Path(directory) / "recording")
    change = read_output(build / "tests" / "bench" / "annotate_speed").strip()
    print(f"A change of activity: {change} ns")


if __name__ == "__main__":
    main()
