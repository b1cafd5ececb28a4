"""Runs `unspool daemon`, and generates short-lived processes for it to record."""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from cgroups import Cgroup
from harness import wait_until
from recording import list_open_paths

SPAWNER = """
import os, sys
original, directory, first, step, binaries, runs = sys.argv[1], sys.argv[2], *map(int, sys.argv[3:])
image = open(original, "rb").read()
build_id = image.index(b"\\x14\\0\\0\\0\\x03\\0\\0\\0GNU\\0") + 12
for number in range(first, binaries, step):
    path = f"{directory}/short-{number}"
    with open(path, "wb") as file:
        file.write(image[:build_id] + number.to_bytes(8, "big") + image[build_id + 8 :])
    os.chmod(path, 0o700)
    for _ in range(runs):
        assert os.waitpid(os.posix_spawn(path, [path], {}), 0)[1] == 0
    os.unlink(path)
"""


def list_traces(directory: Path) -> list[Path]:
    return sorted(directory.glob("*.pftrace"))


class Daemon:
    """A daemon that writes to `directory`/spool, without an HTTP proxy. A context manager."""

    def __init__(self, program: Path, directory: Path, *arguments, wrapper=(), **variables):
        self.spool = directory / "spool"
        self.log_path = directory / f"log-{time.monotonic_ns()}"
        words = [*wrapper, program, "daemon", "-v", "--dir", self.spool, *arguments]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, words)),
                stderr=log,
                env=os.environ | {"no_proxy": "*"} | variables,
                start_new_session=True,
            )
        self.proc = Path(f"/proc/{self.process.pid}")

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, failure, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        if failure:
            print(self.log)

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def parse_intervals(self) -> list[dict]:
        lines = [line.split()[1:] for line in self.log.split("\n")[:-1] if " file=" in line]
        fields = [dict(word.split("=") for word in line) for line in lines]
        return [{k: v if k == "file" else float(v) for k, v in each.items()} for each in fields]

    def sum_field(self, field: str) -> float:
        return sum(interval[field] for interval in self.parse_intervals())

    def get_sample_count(self) -> int:
        return int(re.search(r"(\d+) samples were taken", self.log)[1])

    def await_start(self):
        wait_until(lambda: any(self.spool.glob(".*.partial")) or self.parse_intervals())

    def finish(self, status=0):
        assert self.process.wait(60) == status, self.log

    def stop(self):
        self.process.terminate()
        self.finish()

    def get_cpu_seconds(self) -> float:
        tasks = (self.proc / "task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def get_megabytes(self, field="VmRSS") -> float:
        """Returns `field` of /proc/PID/status. Counts the rings once; they are mapped twice."""
        kilobytes = re.search(rf"{field}:\s+(\d+)", (self.proc / "status").read_text())[1]
        rings = re.search(r"rings of (\d+) bytes", self.log)[1]
        return (int(kilobytes) * 1024 - int(rings)) / 1e6

    def list_open_files(self) -> list[str]:
        """Returns the paths of open and mapped files."""
        mapped = re.findall(r" (/.*)", (self.proc / "maps").read_text())
        return mapped + list(map(str, list_open_paths(self.process.pid)))


def start_churn(
    cgroup: Cgroup, program: Path, directory: Path, binaries: int, runs: int, workers=2
):
    """Creates `binaries` copies of `program` with distinct build ids; runs each `runs` times."""
    return [
        cgroup.start(
            "/usr/bin/python3", "-c", SPAWNER, program, directory, i, workers, binaries, runs
        )
        for i in range(workers)
    ]
