"""How many C++ symbols of large programs stay mangled, and the CPU time for each symbol.

python3 tests/bench/demangle.py [BUILD...]

Each BUILD directory needs tests/tools/names. Pass that of another version to compare with it.
Fails if the first build leaves more than 0.01% of a file's symbols mangled.
"""

import re
import resource
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness import ROOT, run  # noqa: E402

MAX_MANGLED_SHARE = 1e-4
REPETITIONS = 5


def find_inputs() -> dict[str, Path]:
    java_home = Path(shutil.which("java")).resolve().parent.parent
    return {
        "node": Path(shutil.which("node")),
        "libjvm": java_home / "lib/server/libjvm.so",
        "libLLVM": next(Path("/usr/lib").glob("*/libLLVM.so.22*")),
        "cc1plus": Path(run("g++", "-print-prog-name=cc1plus").stdout.strip()),
    }


def list_symbols(file: Path) -> list[str]:
    nm_output = run("nm", "-j", file).stdout + run("nm", "-jD", file).stdout
    return sorted(set(re.findall(r"^_Z[^@\n]+", nm_output, re.M)))


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_build(build: Path, symbols: list[str]) -> tuple[int, float]:
    """Returns the count of symbols that stay mangled, and the least CPU time for all symbols."""
    times = []
    for _ in range(REPETITIONS):
        start = get_child_cpu_seconds()
        output = run(build / "tests/tools/names", "demangle", input="\n".join(symbols)).stdout
        times.append(get_child_cpu_seconds() - start)
    names = output.splitlines()
    assert len(names) == len(symbols), f"expected {len(symbols)} names, got {len(names)}"
    return sum(name.startswith("_Z") for name in names), min(times)


def main(builds: list[Path]) -> bool:
    """Returns True if the first build is within MAX_MANGLED_SHARE."""
    is_goal_met = True
    print("file      symbols  mangled  us/symbol  build")
    for label, file in find_inputs().items():
        symbols = list_symbols(file)
        for build in builds:
            mangled_count, seconds = measure_build(build, symbols)
            microseconds = seconds / len(symbols) * 1e6
            print(f"{label:8} {len(symbols):8} {mangled_count:8} {microseconds:10.2f}  {build}")
            if build == builds[0] and mangled_count > MAX_MANGLED_SHARE * len(symbols):
                is_goal_met = False
    return is_goal_met


if __name__ == "__main__":
    sys.exit(0 if main([*map(Path, sys.argv[1:])] or [ROOT / "build"]) else 1)
