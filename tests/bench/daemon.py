"""The daemon's own cost on a cgroup that keeps two CPUs busy, and a soak with short processes.

Usage: daemon.py BUILD [--only cost|soak] [--seconds S] [--processes N] [--binaries N]
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path[1:1] = [str(TESTS), str(TESTS / "continuous")]

from cgroups import Cgroup  # noqa: E402
from daemons import Daemon, start_churn, wait_until  # noqa: E402
from receiver import Receiver  # noqa: E402

MAX_CPU_PERCENT = 0.1
MAX_MEGABYTES = 25
MIN_SAMPLES_PER_SECOND = 90  # of 98
WARM_UP_SECONDS = 10
BUSY_PYTHON = """
import ast, inspect, json, zlib
while True:
    zlib.compress(json.dumps(ast.unparse(ast.parse(inspect.getsource(inspect)))).encode())
"""
BUSY_SHELL = "while :; do find /usr/include -name '*.h' | xargs cat | xz -6 >/dev/null; done"


def format_result(is_met: bool) -> str:
    return "ok" if is_met else "MISSED"


def measure_cost(unspool: Path, directory: Path, seconds: int):
    """Two daemons record the same cgroup, one with --push."""
    with Cgroup() as cgroup, Receiver() as receiver, contextlib.ExitStack() as stack:
        cgroup.start("/usr/bin/python3", "-c", BUSY_PYTHON)
        cgroup.start("sh", "-c", BUSY_SHELL)
        daemons = {}
        for name, options in {"files": [], "pushing": ["--push", receiver.url]}.items():
            (directory / name).mkdir()
            daemon = Daemon(unspool, directory / name, "--cgroup", cgroup.path, *options)
            daemons[name] = stack.enter_context(daemon)
        time.sleep(WARM_UP_SECONDS)
        before = {name: daemon.get_cpu_seconds() for name, daemon in daemons.items()}
        time.sleep(seconds)
        for name, daemon in daemons.items():
            percent = 100 * (daemon.get_cpu_seconds() - before[name]) / seconds
            peak = daemon.get_megabytes("VmHWM")
            daemon.stop()
            rate = daemon.sum_field("samples") / daemon.sum_field("seconds")
            print(
                f"{name}: {rate:.0f} samples a second",
                "(ok);" if rate >= MIN_SAMPLES_PER_SECOND else "(TOO FEW: the CPUs were shared);",
                f"{percent:.3f}% of a core ({format_result(percent <= MAX_CPU_PERCENT)});",
                f"peak of {peak:.1f} MB ({format_result(peak <= MAX_MEGABYTES)})",
            )


def run_soak_test(unspool: Path, directory: Path, processes: int, binaries: int):
    program = directory / "short"
    subprocess.run(
        ["gcc", "-O2", "-Wl,--build-id", TESTS / "programs/daemon_load.c", "-o", program],
        check=True,
    )
    with Cgroup() as cgroup, Daemon(unspool, directory, "--cgroup", cgroup.path) as daemon:
        daemon.await_start()
        workers = start_churn(cgroup, program, directory, binaries, processes // binaries)
        readings = []
        while any(worker.poll() is None for worker in workers):
            readings.append((daemon.get_megabytes(), len(list((daemon.proc / "fd").iterdir()))))
            time.sleep(0.5)
        assert not any(worker.returncode for worker in workers)
        print(f"soak: {processes:,} processes of {binaries:,} binaries; the maximum in each tenth:")
        tenths = [
            readings[i * len(readings) // 10 : (i + 1) * len(readings) // 10] for i in range(10)
        ]
        print("  MB        ", *(f"{max(mb for mb, _ in each):6.1f}" for each in tenths if each))
        print("  open files", *(f"{max(n for _, n in each):6}" for each in tenths if each))
        start = time.monotonic()
        wait_until(lambda: not any("/short-" in path for path in daemon.list_open_files()))
        print(f"  deleted binaries were closed {time.monotonic() - start:.1f} s after the last run")
        cpu = daemon.get_cpu_seconds()
        daemon.stop()
        written, lost, taken = (
            daemon.sum_field("samples"),
            daemon.sum_field("lost"),
            daemon.get_sample_count(),
        )
        print(
            f"  {written:.0f} written + {lost:.0f} lost of {taken} taken",
            f"({format_result(written + lost == taken)});",
            f"{daemon.sum_field('truncated'):.0f} truncated;",
            f"{cpu:.1f} s of CPU in {daemon.sum_field('seconds'):.0f} s",
        )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", choices=["cost", "soak"])
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--processes", type=int, default=200_000)
    parser.add_argument("--binaries", type=int, default=2000)
    options = parser.parse_args()
    unspool = options.build.resolve() / "unspool"
    with tempfile.TemporaryDirectory() as directory:
        if options.only != "soak":
            measure_cost(unspool, Path(directory), options.seconds)
        if options.only != "cost":
            run_soak_test(unspool, Path(directory), options.processes, options.binaries)


if __name__ == "__main__":
    main()
