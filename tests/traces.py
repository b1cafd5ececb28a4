"""Traces made without recording. tests/tools/make_trace.c lists the commands and their settings.

trace = Trace().process(7, "app", cmdline=["app", "-v"])
trace.sample("main", "work", count=30).sample("main", "read_[k]", wait="disk", weight=5000)
path = trace.write(unspool)
"""

from pathlib import Path

from harness import Unspool, run

MS = 1_000_000
START = 1000 * MS  # of a recording, unless `begin` says otherwise
# Values of a sample's `wait_flags`
EXACT, LAST_SEGMENT, FIRST_SEGMENT, MIDDLE_SEGMENT = 1, 3, 5, 7


def escape(value) -> str:
    """Any number, str or bytes as one word of a script."""
    if isinstance(value, int | float):
        return str(value + 0)
    data = value if isinstance(value, bytes) else value.encode(errors="surrogateescape")
    return "".join(chr(b) if 32 < b < 127 and b not in b"=;\\" else f"\\x{b:02x}" for b in data)


def format_labels(labels: dict[str, str | tuple[int, str]]) -> str:
    rows = [
        (key, value) if isinstance(value, str) else (key, *value) for key, value in labels.items()
    ]
    return ";".join(":".join(map(escape, row)) for row in rows)


class Trace:
    """A script. Each command of make_trace is a method that returns the trace."""

    def __init__(self):
        self.script = []

    def _add(self, *escaped: str, **settings) -> "Trace":
        pairs = [f"{key}={escape(value)}" for key, value in settings.items() if value is not None]
        self.script.append(" ".join([*escaped, *pairs]))
        return self

    def __getattr__(self, command: str):
        return lambda *words, **settings: self._add(command, *map(escape, words), **settings)

    def process(self, pid: int, name, cmdline=(), **settings) -> "Trace":
        arguments = "\\x00".join(map(escape, cmdline))
        return self._add("process", str(pid), escape(name), f"cmdline={arguments}", **settings)

    def lines(self, frame, *calls: tuple) -> "Trace":
        """Calls are (function, file, line), outermost first; None is the frame's own function."""
        words = ["-" if part is None else escape(part) for call in calls for part in call]
        return self._add("lines", escape(frame), *words)

    def sample(self, *frames, activities=None, labels=None, related=(), **settings) -> "Trace":
        """Frames go root first. Activities are names by bit. A label is text or (number, unit)."""
        active = ";".join(f"{bit}:{escape(name)}" for bit, name in (activities or {}).items())
        stack = ";".join(map(escape, frames))
        words = [stack, f"activities={active}", f"labels={format_labels(labels or {})}"]
        if related:
            words.append("related=" + ";".join(map(escape, related)))
        return self._add("sample", *words, **settings)

    def write(self, unspool: Unspool, name="unspool.pftrace", format="perfetto") -> Path:
        path = unspool.directory / name
        run(unspool.tool("make_trace"), "--format", format, path, input="\n".join(self.script))
        return path


def synthesize(unspool: Unspool, samples: int, stacks: int, format="perfetto") -> Path:
    """A large trace: 4 processes, 16 threads, 5,000 C++ functions and this many distinct stacks."""
    path = unspool.directory / "unspool.pftrace"
    run(unspool.tool("make_large_trace"), path, samples, stacks, format)
    return path
