"""RDoc under unspool and rbspy at the same time: the shares of its methods, and their own CPU.

Usage: ruby.py BUILD
"""

import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import WORKLOAD_FILES, measure_usage, print_table

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import ROOT, Stacks, Unspool
from recording import TRACE, start_paused

RUBY = ROOT / "build/tools/ruby-3.4/bin/ruby"
RBSPY = ROOT / "build/tools/rbspy/bin/rbspy"
SECONDS = 20
RATE = 99  # at higher rates, rbspy keeps the target paused most of the time
ROW_COUNT = 12
# rbspy omits classes from some names, so methods are compared by their own names.
METHOD_NAME = re.compile(r"(block (?:\(\d+ levels\) )?in )?(?:[\w:]+[#.])?(\S+)")


def compute_total_shares(stacks: Stacks) -> Counter[str]:
    shares: Counter[str] = Counter()
    total = stacks.total()
    for stack, weight in stacks.items():
        matches = (METHOD_NAME.match(frame) for frame in stack)
        for name in {match[2] for match in matches if match and not match[1]}:
            shares[name] += 100 * weight / total
    return shares


def compare_profilers(unspool: Unspool, flags: list[str]) -> None:
    collapsed = unspool.directory / "rbspy.txt"
    with (
        start_paused(RUBY, *flags, WORKLOAD_FILES / "document.rb") as target,
        ThreadPoolExecutor() as pool,
    ):
        commands = [
            (
                unspool.path,
                "record",
                "--no-inline",
                "-F",
                RATE,
                "-d",
                f"{SECONDS}s",
                "-p",
                target.pid,
            ),
            (
                RBSPY,
                "record",
                "--silent",
                "--rate",
                RATE,
                "--duration",
                SECONDS,
                "--pid",
                target.pid,
                "--format",
                "collapsed",
                "--file",
                collapsed,
                "--raw-file",
                "rbspy.raw",
            ),
        ]
        usages = list(
            pool.map(lambda command: measure_usage(*command, cwd=unspool.directory), commands)
        )
    profiles = [
        unspool.stacks(TRACE, "--frames", "language"),
        Stacks.from_folded(collapsed.read_text()),
    ]
    ours, theirs = map(compute_total_shares, profiles)
    names = [name for name, share in theirs.most_common() if 1 <= share <= 90]
    rows = [[name, f"{ours[name]:.1f}", f"{theirs[name]:.1f}"] for name in names]
    rows.sort(key=lambda row: -abs(float(row[1]) - float(row[2])))
    title = f"RDoc {' '.join(flags)}: the largest differences among {len(rows)} methods"
    print_table(title, ["method", "unspool total %", "rbspy total %"], rows[:ROW_COUNT])
    rows = [
        [name, stacks.total(), f"{usage.cpu:.2f}", f"{1e6 * usage.cpu / stacks.total():.0f}"]
        for name, stacks, usage in zip(("unspool", "rbspy"), profiles, usages, strict=True)
    ]
    print_table("Own CPU time", ["profiler", "samples", "seconds", "us a sample"], rows)
    print(usages[0].stderr)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        unspool = Unspool(Path(sys.argv[1]).resolve(), Path(directory))
        for flags in ([], ["--yjit"]):
            compare_profilers(unspool, flags)


if __name__ == "__main__":
    main()
