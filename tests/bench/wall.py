"""How much `record --wall` slows programs with frequent context switches.

Usage: wall.py BUILD [ping-pong|redis]...
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import PROGRAMS, measure_usage, print_table

REPETITIONS = 7


def compute_slowdown(plain: list[float], profiled: list[float]) -> float:
    """The median over pairs of runs that were next to each other, in percent."""
    return statistics.median(100 * (a / b - 1) for a, b in zip(plain, profiled, strict=True))


def measure_ping_pong(build: Path, directory: Path) -> None:
    program, scratch = directory / "waits", directory / "recording"
    measure_usage("gcc", "-O2", "-D_GNU_SOURCE", "-pthread", PROGRAMS / "waits.c", "-o", program)
    perf = ["perf", "record", "-q", "-e", "context-switches", "--call-graph", "dwarf"]
    profilers = {
        "none": [],
        "unspool --wall": [build / "unspool", "record", "--wall", "-o", scratch, "--"],
        "perf": [*perf, "--no-buildid-cache", "-o", scratch, "--"],
    }
    trips = {name: [] for name in profilers}
    for _ in range(REPETITIONS):
        for name, profiler in profilers.items():
            used = measure_usage(*profiler, "taskset", "-c", 0, program, "pipe", 1)
            trips[name].append(int(re.search(r"(\d+) round trips", used.stderr)[1]))
    rows = [
        [name, f"{statistics.median(runs):,}", f"{compute_slowdown(trips['none'], runs):.1f}%"]
        for name, runs in trips.items()
    ]
    print_table("Pipe ping-pong on one CPU", ["profiler", "round trips a second", "slower"], rows)


def measure_request_rate(socket: Path) -> float:
    load = ["taskset", "-c", "1", "redis-benchmark", "-s", socket, "-t", "set", "-n", "300000"]
    result = subprocess.run([*load, "--csv"], check=True, capture_output=True, text=True)
    return float(result.stdout.splitlines()[1].split(",")[1].strip('"'))


def measure_redis(build: Path, directory: Path) -> None:
    socket, trace = directory / "redis.socket", directory / "redis.pftrace"
    server = ["taskset", "-c", "0", "redis-server", "--port", "0", "--unixsocket", socket]
    plain, profiled = [], []
    with subprocess.Popen(
        [*server, "--save", ""], stdout=subprocess.DEVNULL, cwd=directory
    ) as process:
        try:
            while not socket.exists():
                time.sleep(0.05)
            record = [build / "unspool", "record", "--wall", "-p", str(process.pid), "-o", trace]
            for _ in range(2 * REPETITIONS + 1):
                plain.append(measure_request_rate(socket))
                trace.unlink(missing_ok=True)
                with subprocess.Popen(record, stderr=subprocess.DEVNULL) as recorder:
                    while not trace.exists() and recorder.poll() is None:
                        time.sleep(0.01)
                    profiled.append(measure_request_rate(socket))
                    recorder.terminate()
                if recorder.returncode:
                    raise SystemExit("recording Redis failed")
        finally:
            process.terminate()
    print(
        f"\nRedis: {statistics.median(plain):,.0f} requests a second alone, "
        f"{statistics.median(profiled):,.0f} with --wall: "
        f"{compute_slowdown(plain, profiled):.1f}% slower"
    )


def main() -> None:
    jobs = {"ping-pong": measure_ping_pong, "redis": measure_redis}
    with tempfile.TemporaryDirectory() as directory:
        for name in sys.argv[2:] or jobs:
            jobs[name](Path(sys.argv[1]).resolve(), Path(directory))


if __name__ == "__main__":
    main()
