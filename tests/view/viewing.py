"""Helpers that run the terminal views and parse their output."""

import fcntl
import json
import os
import pty
import struct
import termios

from harness import start_process
from traces import Trace


def create_server_trace() -> Trace:
    """Returns a one-second trace whose time order matches the graph's left-to-right order."""
    trace = Trace().process(7, "app", cmdline=["app", "--serve"])
    trace.sample("main", "parse", "copy", count=200).sample("main", "parse", count=100)
    trace.sample("main", "render", "render", "copy", count=300)
    return trace.thread(8, "helper").sample("worker", "copy", "fault_[k]", count=400)


def run_json(unspool, *arguments, **options) -> dict:
    return json.loads(unspool(*arguments, "--json", **options).stdout)


def index_rows(key: str, rows: list[dict]) -> dict:
    return {row[key]: row for row in rows}


def get_self_ms(report: dict) -> dict:
    """Returns the self time in milliseconds of each function whose self time is nonzero."""
    return {row["function"]: row["self"] / 1e6 for row in report["functions"] if row["self"]}


def run_failing(unspool, *arguments, **options) -> str:
    result = unspool(*arguments, check=False, **options)
    assert result.returncode in (1, 2) and not result.stdout
    return result.stderr


def run_on_terminal(*command, columns=80, lines=24, **environment) -> str:
    """Returns the output of `command` on a pseudo-terminal of `columns` by `lines`."""
    controller_fd, terminal_fd = pty.openpty()
    fcntl.ioctl(terminal_fd, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment
    output = b""
    with (
        start_process(*command, stdout=terminal_fd, env=environment) as process,
        open(controller_fd, "rb", 0) as tty,
    ):
        os.close(terminal_fd)
        try:
            while data := tty.read(65536):
                output += data
        except OSError:  # EIO: the command closed the terminal
            pass
        assert process.wait() == 0
    return output.decode().replace("\r\n", "\n")
