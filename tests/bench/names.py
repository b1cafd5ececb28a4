"""Compares names with llvm-symbolizer's, and the cost of large DWARF with perf's.

sudo python3 tests/bench/names.py [agreement] [cost]
"""

import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness import PROGRAMS, ROOT, Unspool, run  # noqa: E402
from measure import has_timed_out, measure_cpu_with_orphans  # noqa: E402
from name_oracle import Names, find_mismatches, normalize_path  # noqa: E402

CXX = ["-O2", "-g", "-std=c++17", "-DWITH_REGEX", PROGRAMS / "inlined.cc"]
COMPILERS = {
    "g++": ["g++", *CXX],
    "clang++": ["clang++", *CXX],
    "rustc": ["rustc", "-O", "-g", PROGRAMS / "inlined.rs"],
}
DWARF_BYTES = 200_000_000
# It times itself: under a shell, perf 6.1 and addr2line 2.40 deadlock.
DRIVER = r"""
#include <stdio.h>
#include <time.h>
int main(int count, char **words)
{
    %s
    fprintf(stderr, "workload %%f\n", (double)clock() / CLOCKS_PER_SEC);
    fopen("ended", "w");
}
"""
TIMEOUT_SECONDS = 120


def read_sampled_calls(unspool: Unspool, program: Path) -> dict[int, list[tuple]]:
    """Returns the inline chain that the trace has for each sampled address of `program`."""
    result = run(unspool.tool("names"), "trace", unspool.directory / "unspool.pftrace", program)
    rows = (line.split("\t") for line in result.stdout.splitlines())
    return {
        int(row[0], 16): [
            (row[i], normalize_path(row[i + 1]), int(row[i + 2])) for i in range(1, len(row), 3)
        ]
        for row in rows
    }


def is_true_stub(names: Names, program: Path, address: int, name: str) -> bool:
    """llvm-symbolizer calls every PLT stub `_init`, so stubs are compared with objdump."""
    span = [f"--start-address={address}", f"--stop-address={address + 1}"]
    label = re.search(r"^\w+ <(.*@plt)", run("objdump", "-d", *span, program).stdout, re.M)
    return bool(label) and names.demangle(label[1]) == [name]


def measure_agreement(unspool: Unspool):
    names = Names(unspool.tool("names"))
    print("compiler  addresses  deepest chain  as llvm-symbolizer  PLT stubs, as objdump  other")
    for name, command in COMPILERS.items():
        program = unspool.directory / "inlined"
        run(*command, "-o", program)
        unspool("record", "-F", 9999, "-d", 4, "--", program, 4000, check=False)
        ours = read_sampled_calls(unspool, program)
        different = find_mismatches(names, program, [*ours], [*ours.values()])
        wrong = [
            d for d in different if not is_true_stub(names, program, int(d[0], 16), d[1][0][0])
        ]
        same, stubs = len(ours) - len(different), len(different) - len(wrong)
        deepest = max(map(len, ours.values()))
        print(f"{name:8} {len(ours):10} {deepest:14} {same:19} {stubs:22} {len(wrong):6}")
        for difference in wrong[:5]:
            print("   ", *difference)


def get_dwarf_size(file: Path) -> int:
    sizes = re.findall(r"^\.debug_\w+ +(\d+)", run("size", "-A", file).stdout, re.M)
    return sum(map(int, sizes))


def build_large_program(directory: Path) -> Path:
    """Private copies of one C++ unit, each of which runs, so that every unit is read."""
    run("g++", *CXX, "-fno-gnu-unique", "-c", "-o", "unit.o", cwd=directory)
    run("ld", "-r", "--force-group-allocation", "unit.o", "-o", "merged.o", cwd=directory)
    run("g++", "merged.o", "-o", "single", cwd=directory)
    strings = int(
        re.search(r"\.debug_str +(\d+)", run("size", "-A", directory / "single").stdout)[1]
    )
    copies = [
        f"main{n}"
        for n in range(DWARF_BYTES // (get_dwarf_size(directory / "single") - strings) + 1)
    ]
    for name in copies:
        options = [f"--redefine-sym=main={name}", f"--keep-global-symbol={name}"]
        run("objcopy", *options, "merged.o", f"{name}.o", cwd=directory)
    calls = "".join(f"int {name}(int, char **); {name}(count, words);" for name in copies)
    (directory / "main.c").write_text(DRIVER % calls)
    objects = [f"{name}.o" for name in copies]
    run("gcc", "-fuse-ld=lld", "main.c", *objects, "-lstdc++", "-o", "large", cwd=directory)
    return directory / "large"


def measure_cpu_seconds(*command, directory: Path) -> tuple[float, str]:
    """CPU of the command and all its descendants but the profiled program, and its stderr."""
    total, text = measure_cpu_with_orphans(*command, timeout=TIMEOUT_SECONDS, cwd=directory)
    return total - sum(map(float, re.findall(r"^workload (\S+)", text, re.M))), text


def measure_cost(unspool: Unspool):
    directory = unspool.directory
    program = build_large_program(directory)
    workload = ["--", program, 16]
    print(f"DWARF: {get_dwarf_size(program) / 1e6:.0f} MB")

    ours, summary = measure_cpu_seconds(unspool.path, "record", *workload, directory=directory)
    delay = time.time() - (directory / "ended").stat().st_mtime
    inlined = unspool.stacks().where(lambda stack: any(f.endswith("_[i]") for f in stack))
    print(summary, end="")
    print(f"unspool: {ours:.2f} s of CPU; finished {delay:.2f} s after the program; ", end="")
    print(f"{inlined.total()} of {unspool.stacks().total()} samples have inlined calls")

    perf = ["perf", "record", "--no-buildid-cache", "-F", 999, "--call-graph", "dwarf"]
    record = measure_cpu_seconds(*perf, *workload, directory=directory)[0]
    script, errors = measure_cpu_seconds("perf", "script", "--inline", directory=directory)
    if has_timed_out(errors):
        print(f"perf script was stopped after {TIMEOUT_SECONDS} s: its cost is a lower bound")
    print(f"perf: {record:.2f} s to record + {script:.2f} s for script --inline")
    print(f"ratio: {ours / (record + script):.3f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["agreement", "cost"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"agreement": measure_agreement, "cost": measure_cost}[part](
                Unspool(ROOT / "build", Path(scratch))
            )
