"""False alarms and detections of `diff --repeats --fail-above 10%`, with the manual's settings.

Usage: gate.py BUILD
"""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import WORKLOAD_FILES, measure_usage, print_table

RUNS_PER_SIDE = 10
# Each comparison draws its runs from these, so comparisons overlap.
POOL_SIZES = {"unchanged": 60, "regressed": 30}
COMPARISON_COUNTS = {"unchanged": 50, "regressed": 20}
PERCENTS = {"unchanged": 100, "regressed": 115}
EXIT_REGRESSION = 3


def record_pools(unspool: Path, directory: Path) -> dict[str, list[Path]]:
    program = directory / "phases"
    measure_usage("gcc", "-O1", WORKLOAD_FILES / "phases.c", "-o", program)
    pools: dict[str, list[Path]] = {name: [] for name in POOL_SIZES}
    names = [name for name, size in POOL_SIZES.items() for _ in range(size)]
    for index, name in enumerate(random.sample(names, len(names))):
        pools[name].append(directory / f"{index}.pftrace")
        options = ("-q", "-F", 4999, "-o", pools[name][-1])
        measure_usage(unspool, "record", *options, "--", program, PERCENTS[name])
    return pools


def run_gate(unspool: Path, before: list[Path], after: list[Path]) -> bool:
    """Returns whether the gate fails."""
    with tempfile.TemporaryDirectory() as directory:
        sides = [Path(directory, side) for side in ("before", "after")]
        for side, paths in zip(sides, (before, after), strict=True):
            side.mkdir()
            for path in paths:
                (side / path.name).hardlink_to(path)
        command = [unspool, "diff", "--repeats", "--fail-above", "10%", *sides]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode not in (0, EXIT_REGRESSION):
        raise SystemExit(result.stderr)
    return result.returncode == EXIT_REGRESSION


def main() -> None:
    unspool = Path(sys.argv[1]).resolve() / "unspool"
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        pools = record_pools(unspool, Path(directory))
        for name, count in COMPARISON_COUNTS.items():
            failure_count = 0
            for _ in range(count):
                before = random.sample(pools["unchanged"], RUNS_PER_SIDE)
                after = random.sample([p for p in pools[name] if p not in before], RUNS_PER_SIDE)
                failure_count += run_gate(unspool, before, after)
            rows.append([name, count, failure_count])
    print_table("A function with 10% of the time", ["program", "comparisons", "failed"], rows)


if __name__ == "__main__":
    main()
