"""What Java and JavaScript stacks cost, relative to native stacks of the same depth.

Usage: vm_cost.py BUILD
"""

import contextlib
import signal
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measure import WORKLOAD_FILES, measure_usage, print_table

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import ROOT, Unspool, start_process
from recording import PIPES, finish, read_peak_megabytes, recording

DEPTH = 30
STEP_SECONDS = 0.5  # of CPU time, as in the workloads
STEP_COUNT = 3
SLOWDOWN_PAIR_COUNT = 9
JDK = ROOT / "build/tools/openjdk-25/lib/jvm/bin"


@dataclass
class Cost:
    microseconds: float  # of own CPU time for each sample
    peak_megabytes: float
    depth: float


def run_step(target: subprocess.Popen) -> int:
    print(file=target.stdin, end=".", flush=True)
    return int(target.stdout.readline())


@contextlib.contextmanager
def start_warm(command: list):
    with start_process(*command, **PIPES) as target:
        run_step(target)
        yield target


def read_cpu_seconds(pid: int) -> float:
    paths = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in paths) / 1e9


def measure_cost(unspool: Unspool, target: subprocess.Popen, rate: int) -> Cost:
    """Excludes start-up and the first step, in which files and functions are read."""
    with recording(unspool, "--no-inline", "-F", rate, "-p", target.pid) as recorder:
        run_step(target)
        start = read_cpu_seconds(recorder.pid)
        for _ in range(STEP_COUNT):
            run_step(target)
        seconds = read_cpu_seconds(recorder.pid) - start
        peak = read_peak_megabytes(recorder.pid)
        finish(recorder, signal.SIGINT)
    stacks = unspool.stacks()
    depth = sum((len(stack) - 1) * weight for stack, weight in stacks.items()) / stacks.total()
    return Cost(1e6 * seconds / (STEP_COUNT * STEP_SECONDS * rate), peak, depth)


def measure_slowdown_percent(unspool: Unspool, target: subprocess.Popen) -> float:
    ratios = []
    for _ in range(SLOWDOWN_PAIR_COUNT):
        baseline = run_step(target)
        with recording(unspool, "--no-inline", "-F", 999, "-p", target.pid) as recorder:
            run_step(target)
            ratios.append(baseline / run_step(target))
            finish(recorder, signal.SIGINT)
    return 100 * (statistics.median(ratios) - 1)


def measure_runtime(unspool: Unspool, name: str, command: list, native: Path) -> list[list]:
    rows = []
    with start_warm([*command, DEPTH]) as target:
        slowdown = measure_slowdown_percent(unspool, target)
        for rate in (999, 9999):
            cost = measure_cost(unspool, target, rate)
            # The native program has 5 frames besides its recursive calls.
            with start_warm([native, round(cost.depth) - 5]) as native_target:
                reference = measure_cost(unspool, native_target, rate)
            rows.append(
                [
                    name,
                    rate,
                    f"{cost.depth:.0f} / {reference.depth:.0f}",
                    f"{cost.microseconds:.1f} / {reference.microseconds:.1f}",
                    f"{cost.microseconds / reference.microseconds:.2f}",
                    f"{cost.peak_megabytes - reference.peak_megabytes:.1f}",
                    f"{slowdown:.1f}" if rate == 999 else "",
                ]
            )
    return rows


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        unspool = Unspool(Path(sys.argv[1]).resolve(), Path(directory))
        native = unspool.directory / "recursion"
        measure_usage("gcc", "-O2", WORKLOAD_FILES / "recursion.c", "-o", native)
        measure_usage(JDK / "javac", "-d", directory, WORKLOAD_FILES / "Recursion.java")
        commands = {
            "Java 25": [JDK / "java", "-cp", directory, "Recursion"],
            "Node 26": ["node", WORKLOAD_FILES / "recursion.js"],
        }
        rows = [
            row
            for name, command in commands.items()
            for row in measure_runtime(unspool, name, command, native)
        ]
    header = ["runtime", "Hz", "frames", "us a sample", "ratio", "extra MB", "slowdown %"]
    print_table("Own CPU time, for the runtime / for native code", header, rows)


if __name__ == "__main__":
    main()
