"""Time and peak memory of the reading commands on large traces, and report beside perf report.

Usage: views.py BUILD [SAMPLES...]
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import FORMATS, get_workloads, measure_usage, print_table

MILLION = 1_000_000
SECONDS_PER_MILLION = 1
MEGABYTES_PER_MILLION = 200
TIMES_FASTER_THAN_PERF = 20
SAMPLES_PER_STACK = 10
ONE_PROCESS_FORMATS = ["chromium"]


def measure_command(*command, runs=1) -> tuple[float, float]:
    """The median of CPU seconds, children included, and the peak of resident megabytes."""
    usages = [measure_usage(*command) for _ in range(runs)]
    return statistics.median(u.cpu for u in usages), max(u.peak for u in usages) / MILLION


def read_report(unspool: Path, trace: Path, *options) -> dict:
    command = [unspool, "report", trace, "--json", "-n", "1", *options]
    return json.loads(subprocess.check_output(command))


def write_trace_with_lines(build: Path, function: str, path: Path) -> Path:
    """One more sample, with a source line, since the synthetic trace has none."""
    name = "".join(f"\\x{byte:02x}" for byte in function.encode())
    script = f"process 1 app\nframe f {name} file=app.cc line=1\nsample f\n"
    subprocess.run([build / "tests/tools/make_trace", path], input=script, text=True, check=True)
    return path


def build_jobs(build: Path, trace: Path) -> dict[str, list]:
    unspool = build / "unspool"
    function = read_report(unspool, trace)["functions"][0]["function"]
    pid = read_report(unspool, trace, "--by", "process")["processes"][0]["pid"]
    found = {"report": ["report", trace]}
    for option in ("--tree", "--json"):
        found[f"report {option}"] = ["report", trace, option]
    for option in ("--callers", "--lines", "--focus"):
        found[f"report {option} FUNC"] = ["report", trace, option, function]
    found["report --lines FUNC"].append(
        write_trace_with_lines(build, function, trace.with_name("lines"))
    )
    for grouping in ("process", "thread", "module", "cgroup", "phase", "activity"):
        found[f"report --by {grouping}"] = ["report", trace, "--by", grouping]
    found["diff"] = ["diff", trace, trace]
    found["diff to html"] = ["diff", trace, trace, "-o", "-"]
    for name in FORMATS + ONE_PROCESS_FORMATS:
        only = ["--pid", pid] if name in ONE_PROCESS_FORMATS else []
        found[f"convert to {name}"] = ["convert", trace, "--format", name, "-o", "-", *only]
    return found


def write_synthetic_trace(build: Path, directory: Path, samples: int, stacks: int) -> Path:
    trace = directory / f"{samples}-{stacks}.pftrace"
    measure_command(build / "tests/tools/make_large_trace", trace, samples, stacks)
    return trace


def write_compiler_trace(build: Path, directory: Path) -> Path:
    """One short clang++ recording over and over, so nearly every sample defines a stack."""
    unspool, trace = build / "unspool", directory / "compiles.pftrace"
    measure_command(unspool, "record", "-o", trace, "--", *get_workloads()["clang++"])
    copies = round(MILLION / read_report(unspool, trace)["samples"])
    # Not joined in memory, since a child's peak starts from this process's.
    with trace.open("ab") as file:
        file.writelines([trace.read_bytes()] * (copies - 1))
    return trace


def measure_scaling(build: Path, traces: dict[str, Path]):
    unspool = build / "unspool"
    rows = {}
    for trace in traces.values():
        samples = read_report(unspool, trace)["samples"]
        for name, arguments in build_jobs(build, trace).items():
            runs = 3 if samples < 2 * MILLION else 1
            seconds, megabytes = measure_command(unspool, *arguments, runs=runs)
            millions = arguments.count(trace) * samples / MILLION
            met = seconds <= SECONDS_PER_MILLION * millions
            met &= megabytes <= MEGABYTES_PER_MILLION * millions
            cell = f"{seconds:.2f} s, {megabytes:.0f} MB{'' if met else ' MISS'}"
            rows.setdefault(name, [name]).append(cell)
    title = (
        f"CPU time and peak memory. The limit is {SECONDS_PER_MILLION} s and "
        f"{MEGABYTES_PER_MILLION} MB for each million samples read."
    )
    print_table(title, ["Job", *traces], list(rows.values()))


def compare_with_perf(build: Path, directory: Path):
    unspool = build / "unspool"
    ours, theirs = directory / "work.pftrace", directory / "perf.data"
    work = ["--", *get_workloads()["g++"]]
    measure_command(unspool, "record", "-F", 999, "-o", ours, *work)
    sampling = ["-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf", "--no-buildid-cache"]
    measure_command("perf", "record", *sampling, "-o", theirs, *work)
    own = measure_command(unspool, "report", ours, runs=5)
    peer = measure_command("perf", "report", "--stdio", "--no-inline", "-i", theirs, runs=3)
    ratio = peer[0] / own[0]
    print("\nA g++ compile, recorded by each at 999 Hz:")
    print(f"{'unspool report':30} {own[0]:7.3f} s")
    print(f"{'perf report --no-inline':30} {peer[0]:7.3f} s")
    miss_marker = "" if ratio >= TIMES_FASTER_THAN_PERF else " MISS"
    print(f"{ratio:.0f} times as fast; the goal is {TIMES_FASTER_THAN_PERF}{miss_marker}")


def main():
    build = Path(sys.argv[1]).resolve()
    sizes = [int(size) for size in sys.argv[2:]] or [MILLION, 10 * MILLION]
    shapes = [(size, size // SAMPLES_PER_STACK) for size in sizes] + [(MILLION, MILLION // 2)]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        traces = {
            f"{samples:,} samples, {stacks:,} stacks": write_synthetic_trace(
                build, directory, samples, stacks
            )
            for samples, stacks in shapes
        }
        measure_scaling(
            build, traces | {"A million samples of clang++": write_compiler_trace(build, directory)}
        )
        compare_with_perf(build, directory)


if __name__ == "__main__":
    main()
