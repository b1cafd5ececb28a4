"""Python stacks: accuracy in each version, and shares and cost compared with py-spy's.

Usage: python.py BUILD [--seconds S] [--compare S] [--workload 2to3|asyncio]
"""

import argparse
import math
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import NormalDist
from subprocess import DEVNULL

from measure import measure_usage, print_table

sys.path.append(str(Path(__file__).resolve().parent.parent))

from harness import PROGRAMS, ROOT, Compiler, Stacks, Unspool, start_process  # noqa: E402
from pythons import (  # noqa: E402
    ALL_VERSIONS,
    CASES,
    MIXED_CHAIN,
    Python,
    filter_known_frames,
)

PY_SPY = ROOT / "build" / "tools" / "py-spy" / "bin" / "py-spy"
# A repetitive workload, so that the profilers can record one process in sequence.
TWO_TO_THREE = ["/usr/bin/python3", "-m", "lib2to3", *["/usr/lib/python3.11/shlex.py"] * 9999]
WORKLOADS = {
    "2to3": TWO_TO_THREE,
    "asyncio": [Python("3.14").path, PROGRAMS / "python_server.py"],
}
SPY_RATE, OWN_RATE = 100, 999  # the defaults
MIN_SHARE = 0.01
FALSE_POSITIVE_RATE = 0.05  # for the whole table
MIN_COST_RATIO = 10


def format_result(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def check_known_chains(unspool: Unspool, seconds: float) -> None:
    compile_program = Compiler(unspool.directory)
    rows = []
    for python in map(Python, ALL_VERSIONS):
        if not python.path.exists():
            rows.append([python.version, "not installed", "", "", ""])
            continue
        built = compile_program("python_extension.c", *python.extension_flags)
        extension = shutil.copy(built, built.with_suffix(".so"))
        stacks = filter_known_frames(
            unspool.profile("--", python.path, CASES, extension, seconds, "mixed")
        )
        share = stacks.share(*MIXED_CHAIN)
        in_chain = stacks.containing("c_leaf").share(*MIXED_CHAIN)
        rows.append(
            [
                python.version,
                stacks.total(),
                f"{share:.2%}",
                f"{in_chain:.2%}",
                format_result(share >= 0.99),
            ]
        )
    header = ["Python", "samples", "of all, start-up included", "of those in its leaf", "99%"]
    print_table("Samples with the known mixed chain", header, rows)


def read_py_spy_stacks(path: Path) -> Stacks:
    """py-spy's Python frames, which are 'name (file.py)'."""
    stacks = Stacks()
    for stack, weight in Stacks.from_folded(path.read_text()).items():
        found = (re.fullmatch(r"(.*) \((.*\.py|<.*>)\)", frame) for frame in stack)
        stacks[tuple(frame[1] for frame in found if frame)] += weight
    return stacks


def read_unspool_stacks(unspool: Unspool, names: set[str]) -> Stacks:
    """py-spy's names are not qualified. A function that it never saw counts towards its caller."""
    stacks = Stacks()
    for stack, weight in unspool.stacks().items():
        short = (frame.rsplit(".", 1)[-1] for frame in stack[1:])
        stacks[tuple(name for name in short if name in names)] += weight
    return stacks


def compute_shares(stacks: Stacks) -> Counter:
    found = Counter()
    for stack, weight in stacks.items():
        for key in [
            *((name, "self") for name in stack[-1:]),
            *((name, "total") for name in set(stack)),
        ]:
            found[key] += weight / stacks.total()
    return found


def compare_shares(ours: Stacks, theirs: Stacks) -> None:
    own, spied = compute_shares(ours), compute_shares(theirs)
    rows, errors = [], []
    for key, share in (own | spied).most_common():
        if not MIN_SHARE <= share <= 1 - MIN_SHARE:
            continue
        counts = ours.total(), theirs.total()
        pooled = (own[key] * counts[0] + spied[key] * counts[1]) / sum(counts)
        error = math.sqrt(pooled * (1 - pooled) * (1 / counts[0] + 1 / counts[1]))
        errors.append(abs(own[key] - spied[key]) / error)
        rows.append([*key, f"{own[key]:.1%}", f"{spied[key]:.1%}", f"{errors[-1]:.1f}"])
    header = ["function", "share", "unspool", "py-spy", "standard errors apart"]
    print_table(f"Shares: {ours.total()} and {theirs.total()} samples", header, rows)
    running_share = ours.total() / OWN_RATE / (theirs.total() / SPY_RATE)
    if running_share < 0.8:
        print(f"\nThe target ran {running_share:.0%} of the time, so py-spy's samples repeat.")
    limit = NormalDist().inv_cdf(1 - FALSE_POSITIVE_RATE / 2 / len(errors))
    print(
        f"\nAt most {max(errors):.1f}; chance allows {limit:.1f}:",
        format_result(max(errors) <= limit),
    )


def build_commands(unspool: Unspool, pid: int, seconds: int, own_rate: int, spy_rate: int) -> tuple:
    target = ["-p", pid, "-d", seconds]
    spy = [PY_SPY, "record", "--native", "--nolineno", "-f", "raw", "-o", "spied", "-r", spy_rate]
    return [unspool.path, "record", "-F", own_rate, *target], [*spy, *target]


def read_results(unspool: Unspool) -> tuple[Stacks, Stacks]:
    theirs = read_py_spy_stacks(unspool.directory / "spied")
    return read_unspool_stacks(unspool, set().union(*theirs)), theirs


def compare_costs(unspool: Unspool, pid: int, seconds: int) -> None:
    rows = []
    for rate in (SPY_RATE, OWN_RATE):
        commands = build_commands(unspool, pid, seconds, rate, rate)
        our_cpu, their_cpu = (
            measure_usage(*command, cwd=unspool.directory).cpu for command in commands
        )
        ours, theirs = (stacks.total() for stacks in read_results(unspool))
        ratios = their_cpu / our_cpu, (their_cpu / theirs) / (our_cpu / ours)
        rows.append(
            [
                rate,
                f"{our_cpu:.3f} s, {ours} samples",
                f"{their_cpu:.3f} s, {theirs} samples",
                *(f"{ratio:.1f}" for ratio in ratios),
                format_result(min(ratios) >= MIN_COST_RATIO),
            ]
        )
    header = ["Hz", "unspool", "py-spy --native", "times cheaper", "a sample", "10 times"]
    print_table("Own CPU", header, rows)


def record_concurrently(unspool: Unspool, pid: int, seconds: int) -> tuple[Stacks, Stacks]:
    """In separate runs, the garbage collector's bursts differ by more than sampling error."""
    ours, theirs = build_commands(unspool, pid, seconds, OWN_RATE, SPY_RATE)
    with start_process(*ours, cwd=unspool.directory, stderr=DEVNULL) as recording:
        measure_usage(*theirs, cwd=unspool.directory)
        recording.wait()
    return read_results(unspool)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("build", type=Path)
    parser.add_argument("--seconds", type=float, default=10, help="of each known chain")
    parser.add_argument("--compare", type=int, default=20, help="seconds of each run beside py-spy")
    parser.add_argument("--workload", choices=WORKLOADS, default="2to3")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        unspool = Unspool(options.build.resolve(), Path(directory))
        if options.seconds:
            check_known_chains(unspool, options.seconds)
        if not PY_SPY.exists():
            print("py-spy is not installed, and the comparison is left out")
        elif options.compare:
            with start_process(
                *WORKLOADS[options.workload], stdout=DEVNULL, stderr=DEVNULL
            ) as target:
                time.sleep(3)  # past its start-up
                compare_costs(unspool, target.pid, options.compare)
                compare_shares(*record_concurrently(unspool, target.pid, options.compare))


if __name__ == "__main__":
    main()
