"""Runs unspool and test programs, and parses folded stacks."""

import contextlib
import os
import shutil
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "programs"
# Debian's unversioned LLVM tools are older, and GCC looks for the plain name ld.lld.
os.environ["PATH"] = f"/usr/lib/llvm-22/bin:{os.environ['PATH']}"
# Under `sudo make`, unspool would run the recorded programs as the invoking user.
os.environ.pop("SUDO_UID", None)
# gcc-multilib has the 32-bit runtime for Debian's own compiler only.
MULTILIB_GCC = "/usr/bin/gcc"


def run(*command, check=True, **options) -> subprocess.CompletedProcess:
    """Runs `command` to completion and captures its output. A failure shows its stderr."""
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    if options["text"]:
        options.setdefault("errors", "surrogateescape")
    result = subprocess.run([str(word) for word in command], **options)
    assert not check or result.returncode == 0, f"{command}: {result.returncode}\n{result.stderr}"
    return result


@contextlib.contextmanager
def start_process(*command, **options):
    """Starts `command`, and kills it when the block exits."""
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.01)
    return result


def require_program(name: str) -> str:
    """Returns the path of a program that no package provides, or skips the test."""
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


class Stacks(Counter):
    """Weights by stack: a tuple of the thread's name, then frames from root to leaf."""

    @classmethod
    def from_folded(cls, text: str) -> "Stacks":
        stacks = cls()
        for line in text.splitlines():
            frames, weight = line.rsplit(" ", 1)
            stacks[tuple(frames.split(";"))] += int(weight)
        return stacks

    def where(self, test) -> "Stacks":
        return Stacks({stack: weight for stack, weight in self.items() if test(stack)})

    def containing(self, *chain: str) -> "Stacks":
        """Returns the stacks that contain `chain` as consecutive frames."""
        return self.where(
            lambda stack: any(stack[i : i + len(chain)] == chain for i in range(1, len(stack)))
        )

    def without_inlines(self) -> "Stacks":
        stacks = Stacks()
        for stack, weight in self.items():
            stacks[tuple(frame for frame in stack if not frame.endswith("_[i]"))] += weight
        return stacks

    def share(self, *chain: str) -> float:
        return self.containing(*chain).total() / self.total()

    def __repr__(self) -> str:
        return "\n".join(f"{';'.join(stack)[-700:]} {n}" for stack, n in self.most_common(12))


@dataclass
class Unspool:
    """One build of unspool, run in a temporary directory."""

    build: Path
    directory: Path

    @property
    def path(self) -> Path:
        return self.build / "unspool"

    def tool(self, name: str) -> Path:
        return self.build / "tests" / "tools" / name

    def __call__(self, *arguments, **options) -> subprocess.CompletedProcess:
        return run(self.path, *arguments, **{"cwd": self.directory} | options)

    def stacks(self, trace="unspool.pftrace", *options) -> Stacks:
        folded = self("convert", trace, "--format", "folded", "-o", "-", *options)
        return Stacks.from_folded(folded.stdout)

    def profile(self, *arguments) -> Stacks:
        """Records with `arguments`, and returns the stacks."""
        self("record", *arguments)
        return self.stacks()


class Compiler:
    """Builds a program of tests/programs once for each set of flags, without frame pointers."""

    def __init__(self, directory: Path):
        self.directory = directory
        self.built = {}

    def __call__(self, source: str, *flags, compiler=None) -> Path:
        c_compiler = MULTILIB_GCC if "-m32" in flags else "gcc"
        compiler = compiler or ("g++" if source.endswith(".cc") else c_compiler)
        key = (source, flags, compiler)
        if key not in self.built:
            program = self.directory / str(len(self.built)) / Path(source).stem
            program.parent.mkdir(exist_ok=True)
            default_flags = [
                "-O2",
                "-fomit-frame-pointer",
                "-fno-optimize-sibling-calls",
                "-pthread",
            ]
            includes = ["-D_GNU_SOURCE", f"-I{ROOT / 'include'}", f"-I{ROOT / 'bpf'}"]
            run(compiler, *default_flags, *includes, PROGRAMS / source, *flags, "-o", program)
            self.built[key] = program
        return self.built[key]
