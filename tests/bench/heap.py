"""How much `record --heap` slows programs, and whether its sites and peak agree with heaptrack's.

Usage: heap.py BUILD [PROGRAM...]
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import MB, WORKLOAD_FILES, measure_usage, print_table, record

REPETITIONS = 5
TOP_SITE_COUNT = 3
# heaptrack's interpreter can allocate without bound.
HEAPTRACK_LIMITS = ["timeout", "60", "sh", "-c", 'ulimit -v 4000000; exec "$@"', "sh"]
# Prints the CPU time of the target alone, without that of the profiler.
TIMER = ["bash", "-c", 'TIMEFORMAT="target_cpu %3U %3S"; time "$@"', "bash"]


def get_programs(directory: Path) -> dict[str, list]:
    loop = directory / "allocation_loop"
    measure_usage("gcc", "-O2", WORKLOAD_FILES / "allocation_loop.c", "-o", loop)
    compiler = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    source = directory / "regex.ii"
    measure_usage("g++", "-E", WORKLOAD_FILES / "regex.cc", "-o", source)
    return {
        "cc1plus": [compiler, "-quiet", "-fpreprocessed", source, "-o", "/dev/null"],
        "Redis": ["redis-server", "--port", 0, "--unixsocket", directory / "socket", "--save", ""],
        "numpy": ["/usr/bin/python3", WORKLOAD_FILES / "arrays.py"],
        "loop": [loop, 2000],
    }


def load_redis(socket: Path) -> None:
    deadline = time.monotonic() + 60
    while not socket.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    load = ["-t", "set,lpush,hset", "-n", 150000, "-r", 1000000, "-d", 200, "-P", 16]
    measure_usage("redis-benchmark", "-s", socket, *load)
    measure_usage("redis-cli", "-s", socket, "shutdown", "nosave")


def run_program(command: list, directory: Path) -> str:
    """Returns the command's stderr."""
    words = list(map(str, command))
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, cwd=directory, **streams) as process:
        if "redis-server" in words:
            load_redis(directory / "socket")
        errors = process.communicate()[1]
    if process.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{errors}")
    return errors


def measure_cpu(command: list, directory: Path) -> float:
    times = re.search(r"target_cpu (\S+) (\S+)", run_program(command, directory))
    return float(times[1]) + float(times[2])


def read_heaptrack_peak(directory: Path) -> Counter:
    """Returns the bytes at the peak by the function that called the allocator."""
    folded = directory / "heaptrack.folded"
    options = ["--flamegraph-cost-type", "peak", "-F", folded, "--merge-backtraces", 0]
    measure_usage(*HEAPTRACK_LIMITS, "heaptrack_print", *options, *directory.glob("peer.*"))
    sites = Counter()
    for line in folded.read_text(errors="replace").splitlines():
        stack, size = line.rsplit(" ", 1)
        sites[stack.rstrip(";").rsplit(";", 1)[-1].split("(")[0].strip()] += int(size)
    return +sites


def read_unspool_peak(build: Path, directory: Path) -> Counter:
    """The same, without inlined functions. heaptrack does not see anonymous mappings."""
    command = [build / "unspool", "convert", "--measure", "peak-space", "--format", "folded"]
    folded = subprocess.check_output([*command, "-o", "-"], cwd=directory, text=True)
    sites = Counter()
    for line in folded.splitlines():
        stack, size = line.rsplit(" ", 1)
        frames = [frame for frame in stack.split(";") if not frame.endswith("_[i]")]
        sites[frames[-1].split("(")[0]] += int(size)
    return sites


def format_sites(sites: Counter) -> str:
    return ", ".join(f"{name} {size / MB:.1f}" for name, size in sites.most_common(TOP_SITE_COUNT))


def compare_program(build: Path, directory: Path, name: str, program: list) -> tuple[list, list]:
    recorder = [build / "unspool", "record"]
    prefixes = [], [*recorder, "--"], [*recorder, "--heap", "--"]
    runs = [
        [measure_cpu([*prefix, *TIMER, *program], directory) for prefix in prefixes]
        for _ in range(REPETITIONS)
    ]
    plain = statistics.median(times[0] for times in runs)
    slowdowns = [statistics.median(times[i] / times[0] - 1 for times in runs) for i in (1, 2)]
    for old in directory.glob("peer.*"):
        old.unlink()
    # The loop is a tenth as long under heaptrack, whose interpreter does not finish on it.
    is_loop = name == "loop"
    peer = ["heaptrack", *["--raw"] * is_loop, "-o", "peer", program[0]]
    peer += [program[1] // 10] if is_loop else program[1:]
    peer_cpu = measure_cpu([*HEAPTRACK_LIMITS, *TIMER, *peer], directory) * (10 if is_loop else 1)
    slowdowns.append(peer_cpu / plain - 1)
    cost = [name, f"{plain:.2f} s", *(f"{slowdown:.1%}" for slowdown in slowdowns)]
    if is_loop:
        return cost, []
    peaks = {"unspool": read_unspool_peak(build, directory)}
    peaks["heaptrack"] = read_heaptrack_peak(directory)
    return cost, [
        [name, tool, f"{sites.total() / MB:.1f}", format_sites(sites)]
        for tool, sites in peaks.items()
    ]


def measure_own_memory(build: Path, directory: Path, loop: Path) -> None:
    rows = []
    for tree_count in 2000, 16000:
        result = record(build, directory, [loop, tree_count], "--heap-interval", "32K")
        command = [build / "unspool", "report", "--json", "--measure", "alloc-space", "recording"]
        block_count = json.loads(subprocess.check_output(command, cwd=directory))["samples"]
        rows.append([tree_count, f"{block_count:,}", f"{result.peak / MB:.1f}"])
    print_table("unspool's own memory", ["trees", "sampled blocks", "peak MB"], rows)


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    costs, peaks = [], []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        programs = get_programs(directory)
        # First, because a child inherits the peak memory of this process.
        if "loop" in (sys.argv[2:] or programs):
            measure_own_memory(build, directory, programs["loop"][0])
        for program in sys.argv[2:] or programs:
            cost, rows = compare_program(build, directory, program, programs[program])
            costs.append(cost)
            peaks += rows
        header = ["program", "alone", "record", "record --heap", "heaptrack"]
        print_table("Added CPU time", header, costs)
        print_table("At the peak", ["program", "profiler", "MB", "top sites, MB"], peaks)


if __name__ == "__main__":
    main()
