"""Whether `report --wakers` and `report --waits` give the known answers.

Usage: wakers.py BUILD [pairs|broadcast|outlier|gil|postgresql]...
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import PROGRAMS, measure_usage, print_table

BROADCAST_THREAD_COUNT = 10_000
GIL_CONVOY = """
import threading, time
def crunch_numbers():
    while not is_finished:
        sum(i * i for i in range(1000))
def serve_request():
    time.sleep(0.0005)
is_finished = False
threading.Thread(target=crunch_numbers).start()
for _ in range(400):
    serve_request()
is_finished = True
"""


class Session:
    def __init__(self, build: Path, directory: Path):
        self.unspool, self.directory = build / "unspool", directory
        self.trace, self.program = directory / "wakers.pftrace", directory / "wakers"
        flags = ["-O2", "-g", "-D_GNU_SOURCE", "-pthread"]
        measure_usage("gcc", *flags, PROGRAMS / "wakers.c", "-o", self.program)

    def record(self, *arguments) -> str:
        """Returns the first line of the summary."""
        usage = measure_usage(self.unspool, "record", "--wall", "-o", self.trace, *arguments)
        return usage.stderr.splitlines()[0]

    def get_report(self, *options: str) -> str:
        return subprocess.check_output([self.unspool, "report", self.trace, *options], text=True)

    def list_waits(self, *options: str) -> list[dict]:
        report = self.get_report("--waits", "--json", "--idle", "-n0", *options)
        return [row for row in json.loads(report)["longest_waits"] if row["kind"] != "runnable"]


def measure_pairs(session: Session) -> None:
    session.record("--", session.program, "pairs", 1000)
    waits, rows = session.list_waits(), []
    for site, waker in {
        "acquire_table": "release_table",
        "receive_byte": "send_byte",
        "take_job": "post_job",
        "sleep_in_timer": "timer",
    }.items():
        own = [wait for wait in waits if site in wait["stack"]]
        right_count = sum(waker in wait["waker_stack"] for wait in own)
        unknown_count = sum(wait["waker"] == "unknown" for wait in own)
        rows.append([site, waker, len(own), f"{right_count / len(own):.2%}", unknown_count])
    print_table("Known pairs", ["waiting in", "waker", "waits", "right", "unknown"], rows)


def measure_broadcast(session: Session) -> None:
    summary = session.record("--", session.program, "broadcast", BROADCAST_THREAD_COUNT)
    waits = session.list_waits("--focus", "wait_for_release")
    woken = {wait["tid"] for wait in waits if "release_all" in wait["waker_stack"]}
    print(f"\n{len(woken):,} of {BROADCAST_THREAD_COUNT:,} threads have their waker\n{summary}")


def show_outlier(session: Session) -> None:
    session.record("--", session.program, "outlier", 3000)
    print(f"\n{session.get_report('--waits')}\n{session.get_report('--wakers')}")


def show_gil_convoy(session: Session) -> None:
    session.record("--", "/usr/bin/python3", "-c", GIL_CONVOY)
    print(f"\n{session.get_report('--wakers')}")


def show_postgresql(session: Session) -> None:
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"))
    home = session.directory / "postgresql"
    home.mkdir()
    session.directory.chmod(0o755)
    shutil.chown(home, "nobody")
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    measure_usage(*as_nobody, tools / "initdb", "-N", "-U", "bench", home / "data", cwd=home)
    server = [*as_nobody, tools / "postgres", "-D", "data", "-k", home, "-c", "listen_addresses="]
    pgbench = [tools / "pgbench", "-h", home, "-U", "bench", "postgres"]
    with subprocess.Popen(server, cwd=home, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and subprocess.call(
                [tools / "pg_isready", "-q", "-h", home]
            ):
                time.sleep(0.1)
            measure_usage(*pgbench, "-i", "-q")
            with subprocess.Popen([*pgbench, "-n", "-c8", "-T6"], stdout=subprocess.DEVNULL):
                session.record("-p", process.pid, "-d", 5)
        finally:
            process.terminate()
    print(f"\n{session.get_report('--wakers')}")


def main() -> None:
    jobs = {
        "pairs": measure_pairs,
        "broadcast": measure_broadcast,
        "outlier": show_outlier,
        "gil": show_gil_convoy,
        "postgresql": show_postgresql,
    }
    with tempfile.TemporaryDirectory() as directory:
        session = Session(Path(sys.argv[1]).resolve(), Path(directory))
        for name in sys.argv[2:] or jobs:
            jobs[name](session)


if __name__ == "__main__":
    main()
