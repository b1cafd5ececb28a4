"""unspool's own cost from start to named stacks on disk, beside perf's and samply's.

Usage: record.py BUILD [--rounds N] [--only WORKLOAD] [brief] [inlines] [long]
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

from measure import (
    MB,
    Recording,
    get_workloads,
    has_timed_out,
    measure_cpu_with_orphans,
    measure_usage,
    parse_number,
    print_table,
    record,
    wrap_unaccounted,
)

LONG_SECONDS = 60
INLINES_TIMEOUT_SECONDS = 10
SAMPLY = Path(__file__).resolve().parents[2] / "build" / "tools" / "samply" / "bin" / "samply"
PERF_RECORD = ["perf", "record", "-e", "cpu-clock", "-F", "999", "--no-buildid-cache"]
DWARF = ["--call-graph", "dwarf"]
GOALS = {"brief": 5, "inlines": 10, "long": 10}


def read_without_inlines(directory: Path) -> tuple[float, bool]:
    script = ["perf", "script", "-i", "perf.data", "--no-inline"]
    return measure_usage(*script, stdout=directory / "stacks", cwd=directory).cpu, False


def read_with_inlines(directory: Path) -> tuple[float, bool]:
    script = ["perf", "script", "-i", "perf.data", "--inline"]
    cpu, errors = measure_cpu_with_orphans(*script, timeout=INLINES_TIMEOUT_SECONDS, cwd=directory)
    return cpu, has_timed_out(errors)


def read_with_samply(directory: Path) -> tuple[float, bool]:
    options = ["--save-only", "--unstable-presymbolicate"]
    return measure_usage(SAMPLY, "import", "perf.data", *options, cwd=directory).cpu, False


def count_printed_frames(path: Path) -> int:
    """Truncated stacks lower a peer's cost, so its stack depth is shown with its cost."""
    with path.open("rb") as stacks:
        return sum(line.startswith(b"\t") for line in stacks)


def record_with_perf(build: Path, directory: Path, stacks: list, read, command: list) -> Recording:
    recorded = measure_usage(
        *PERF_RECORD, *stacks, "--", *wrap_unaccounted(build, command), cwd=directory
    )
    cpu, is_unfinished = read(directory)
    samples = int(parse_number(r"\((\d+) samples\)", recorded.stderr))
    size = (directory / "perf.data").stat().st_size
    (directory / "perf.data").unlink()
    frames = count_printed_frames(directory / "stacks") if read is read_without_inlines else 0
    return Recording(recorded.cpu + cpu, samples, size, is_unfinished=is_unfinished, frames=frames)


def build_profilers(build: Path, directory: Path, part: str) -> dict:
    """Returns functions that record a command, unspool's first. `perf -g` is not in the ratio."""
    peer = partial(record_with_perf, build, directory)
    if part == "inlines":
        return {
            "unspool": partial(record, build, directory),
            "perf": partial(peer, DWARF, read_with_inlines),
        }
    found = {
        "unspool": lambda command: record(build, directory, command, "--no-inline"),
        "perf": partial(peer, DWARF, read_without_inlines),
        "samply": partial(peer, ["--call-graph", "dwarf,32000"], read_with_samply),
    }
    return found | (
        {"perf -g": partial(peer, ["-g"], read_without_inlines)} if part == "brief" else {}
    )


def get_median_per_sample(runs: list[Recording], field: str) -> float:
    return statistics.median(getattr(run, field) / run.samples for run in runs)


def format_costs_row(runs: dict[str, list[Recording]], goal: int) -> list:
    cost = {name: 1e6 * get_median_per_sample(runs[name], "cpu") for name in runs}
    ratio = min(cost[name] for name in ("perf", "samply") if name in cost) / cost["unspool"]
    bound = "over " if any(run.is_unfinished for run in runs["perf"]) else ""
    ratio_text = f"{bound}{ratio:.1f}{'' if ratio >= goal else ' MISS'}"
    return [*(f"{value:.1f}" for value in cost.values()), ratio_text]


def format_details_row(runs: dict[str, list[Recording]]) -> list:
    ours = runs["unspool"]
    size = get_median_per_sample(ours, "size")
    depth = get_median_per_sample(runs["perf"], "frames")
    return [
        f"{statistics.median(run.samples for run in ours):.0f}",
        f"{statistics.median(run.samples for run in runs['perf']):.0f}",
        f"{depth:.1f}" if depth else "",
        sum(run.lost for run in ours),
        f"{min(run.complete_percent for run in ours)}%",
        f"{max(run.peak for run in ours) / MB:.1f}",
        f"{size:.1f}",
        f"1/{get_median_per_sample(runs['perf'], 'size') / size:.0f}",
    ]


def lengthen_workload(name: str, command: list) -> list:
    if name == "CPython":
        return get_workloads(LONG_SECONDS)[name]
    times = round(LONG_SECONDS / measure_usage(*command).cpu)
    return ["sh", "-c", f'for _ in $(seq {times}); do "$@"; done', "sh", *command]


def compare_profilers(build: Path, directory: Path, part: str, options) -> None:
    tools = build_profilers(build, directory, part)
    costs, details = [], []
    for name, command in get_workloads().items():
        if options.only and name not in options.only:
            continue
        measure_usage(*command)  # so that its files are in memory
        command = lengthen_workload(name, command) if part == "long" else command
        runs = {tool: [] for tool in tools}
        for _ in range(options.rounds):
            for tool, run in tools.items():
                runs[tool].append(run(command))
        costs.append([name, *format_costs_row(runs, GOALS[part])])
        details.append([name, *format_details_row(runs)])
    title = f"{part}: own CPU in microseconds a sample; the goal is a ratio of {GOALS[part]}"
    print_table(title, ["workload", *tools, "peer / unspool"], costs)
    header = ["samples", "perf's", "perf's frames", "lost", "complete"]
    header += ["peak MB", "bytes a sample", "of perf's"]
    print_table("unspool; memory counts each ring once", ["workload", *header], details)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("build", type=Path)
    parser.add_argument("parts", nargs="*", default=GOALS, help=", ".join(GOALS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", action="append", choices=get_workloads())
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as directory:
        for part in options.parts:
            compare_profilers(options.build.resolve(), Path(directory), part, options)


if __name__ == "__main__":
    main()
