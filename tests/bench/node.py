"""Completeness, names and cost for real programs on each Node, attached while they are warm.

Usage: node.py BUILD [VERSION...]
"""

import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measure import WORKLOAD_FILES, parse_number, print_table

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import ROOT, Unspool, start_process
from recording import finish, recording, wait_for_cpu_time

TYPESCRIPT = ROOT / "build/tools/typescript/node_modules/typescript"
PROGRAM_ARGUMENTS = {"typescript": [TYPESCRIPT], "http": []}
MEASURED_CPU_MS = 3000
UNKNOWN = "[unknown JavaScript code]_[j]"


def find_node(version: str) -> Path:
    return Path(
        shutil.which("node") if version == "26" else ROOT / f"build/tools/node-{version}/bin/node"
    )


def count_vm_frames(unspool: Unspool) -> Counter[str]:
    """Counts the frames below V8's entry, except for those named like native or kernel code."""
    counts: Counter[str] = Counter()
    for stack, weight in unspool.stacks().items():
        start = next((i for i, frame in enumerate(stack) if "JSEntry" in frame), len(stack))
        for frame in stack[start:]:
            if not re.search(r"^Builtins_|::|_\[[ki]\]$|^[a-z0-9]*_", frame):
                counts[frame] += weight
    return counts


def measure_program(unspool: Unspool, version: str, program: str) -> list[str]:
    script = WORKLOAD_FILES / "node_programs.js"
    command = (find_node(version), script, program, *PROGRAM_ARGUMENTS[program])
    with start_process(*command, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        with recording(unspool, "--no-inline", "-p", target.pid) as recorder:
            wait_for_cpu_time(target.pid, MEASURED_CPU_MS)
            summary = finish(recorder, signal.SIGINT)
    frames = count_vm_frames(unspool)
    sample_count = parse_number(r"([\d,]+) samples", summary)
    complete = parse_number(r"([\d.]+)% of stacks are", summary)
    named = 100 - 100 * frames[UNKNOWN] / frames.total()
    own_cpu = re.search(r"used (.*) of CPU itself", summary)[1]
    return [version, program, f"{sample_count:.0f}", f"{complete:g}", f"{named:.2f}", own_cpu]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        unspool = Unspool(Path(sys.argv[1]).resolve(), Path(directory))
        rows = [
            measure_program(unspool, version, program)
            for version in sys.argv[2:] or ["20", "22", "24", "26"]
            for program in PROGRAM_ARGUMENTS
        ]
    header = ["Node", "program", "samples", "complete %", "named VM frames %", "own CPU"]
    print_table("record --no-inline -p PID", header, rows)


if __name__ == "__main__":
    main()
