"""Creates cgroups, runs commands in them, and removes them."""

import os
import re
import subprocess
import time
from pathlib import Path

from harness import run, wait_until


def find_cgroup_mount(version: str) -> Path | None:
    """For v1, returns only systemd's hierarchy, where moving a process removes no limit."""
    for _, directory, kind, options, *_ in map(
        str.split, Path("/proc/mounts").read_text().splitlines()
    ):
        if kind == "cgroup2" if version == "v2" else "name=systemd" in options:
            return Path(directory)
    return None


def wrap_in_cgroup(cgroup: Path) -> tuple:
    """Returns a command prefix that moves the command into `cgroup`."""
    cgroup.mkdir(parents=True, exist_ok=True)
    return ("sh", "-c", 'echo 0 >"$0" && exec "$@"', cgroup / "cgroup.procs")


def remove_when_empty(cgroup: Path):
    wait_until(
        lambda: not run("find", cgroup, "-depth", "-type", "d", "-delete", check=False).returncode
    )


class Cgroup:
    """A new cgroup below our own, in the unified hierarchy. Exiting kills its processes."""

    def __init__(self):
        own = re.search(r"^0::(.*)", Path("/proc/self/cgroup").read_text(), re.M)[1]
        self.name = f"{own.rstrip('/')}/unspool-test-{os.getpid()}-{time.monotonic_ns()}"
        self.path = find_cgroup_mount("v2") / self.name.lstrip("/")
        self.path.mkdir()
        self.processes = []

    def start(self, *command, below="") -> subprocess.Popen:
        self.processes.append(
            subprocess.Popen(map(str, [*wrap_in_cgroup(self.path / below), *command]))
        )
        return self.processes[-1]

    def __enter__(self) -> "Cgroup":
        return self

    def __exit__(self, *_):
        (self.path / "cgroup.kill").write_text("1")
        for process in self.processes:
            process.kill()
            process.wait()
        remove_when_empty(self.path)
