"""The CPythons that tests and benchmarks run, and the programs that they run in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, ROOT, Stacks

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]
ALL_VERSIONS = [*VERSIONS, "3.13t"]
CASES = PROGRAMS / "python_cases.py"
EXTENSION_FLAGS = ("-shared", "-fPIC", "-I/usr/include/python3.11")
MIXED_CHAIN = ("<module>", "mixed", "middle", "c_call", "callback", "burn", "c_burn", "c_leaf")


@dataclass
class Python:
    version: str

    @property
    def prefix(self) -> Path:
        return (
            Path("/usr") if self.version == "3.11" else ROOT / f"build/tools/python-{self.version}"
        )

    @property
    def path(self) -> Path:
        return self.prefix / "bin" / f"python{self.version}"

    @property
    def headers(self) -> Path:
        return self.prefix / "include" / f"python{self.version}"

    @property
    def extension_flags(self) -> tuple[str, ...]:
        if self.version.endswith("t"):
            return ("-shared", "-fPIC", "-DPy_GIL_DISABLED", f"-I{self.headers}")
        return EXTENSION_FLAGS


def filter_known_frames(stacks: Stacks) -> Stacks:
    """Keeps our own frames, markers and the evaluation loop. Builds differ in the rest."""
    defined = "|".join(re.findall(r"def (\w+)", CASES.read_text()))
    ours = re.compile(rf"(.*\.)?({defined})$|.*<|\[|c_|link_|made_|größe|_PyEval_EvalFrameDefault")
    kept = {frame for frame in set().union(*stacks) if ours.match(frame)}
    plain = Stacks()
    for stack, weight in stacks.without_inlines().items():
        plain[stack[:1] + tuple(frame for frame in stack[1:] if frame in kept)] += weight
    return plain
