"""Command lines are redacted by an allowlist, unless the trace was recorded with --cmdline."""

import base64
import contextlib
import json
import re
import zlib
from pathlib import Path

import pytest
from recording import TRACE, content
from traces import Trace
from wire import packets

SECRET = "swordfish"
ARGUMENTS = (f"--password={SECRET}", f"postgres://u:{SECRET}@host", "input.sql")
REDACTIONS = [
    (["psql", *ARGUMENTS], "psql --password=*** *** input.sql"),
    (["mysql", f"-p{SECRET}", "-u", "admin", "shop"], "mysql *** -u ***"),
    (["app", "--token", "ab.c", "-p", "test", "--key", "--x"], "app --token *** -p *** --key ***"),
    (["app", "1234", "test", "", "/K7MDENG/bPxRfiCY", "db.example.com"], "app ***"),
    (["curl", f"https://host/{SECRET}/a.json", "-H", f"Key: {SECRET}.c"], "curl *** -H ***"),
    (["env", f"KEY={SECRET}.py", "./configure"], "env *** ./configure"),
    (["sh", "-c", f"login {SECRET} a.sh"], "sh -c ***"),
    (["java", f"-Dpw={SECRET}.jar", "-cp", "app.jar"], "java *** app.jar"),
    (["cc1plus", "-quiet", "src/größe.cc", "-o", "a.s"], "cc1plus *** src/größe.cc -o a.s"),
    (["python3", "-m", "http.server", "8000"], "python3 -m http.server ***"),
    (["git", "-m", SECRET], "git -m ***"),
    (["cargo", "build", "--release"], "cargo build --release"),
    (["nginx: worker process"], "nginx: worker process"),
    ([f"node server.js --password={SECRET} {SECRET}"], "node server.js --password=*** ***"),
    ([f"redis://:{SECRET}@host"], "***"),
]


def write_unmarked_trace(unspool, *command_lines, name=TRACE) -> Path:
    """Like a trace of 0.2.0, it holds every argument and has no --cmdline mark."""
    trace = Trace().begin(full_cmdline=0)
    for pid, arguments in enumerate(command_lines, 10):
        trace.process(pid, "app", cmdline=arguments).sample("main", count=1000 - pid)
    return trace.write(unspool, name)


def read_command_lines(unspool, trace=TRACE) -> list[str]:
    report = json.loads(unspool("report", trace, "--by", "process", "--json").stdout)
    return [row["process"] for row in report["processes"]]


def decode_page(path: Path) -> bytes:
    """Returns the page, followed by each compressed block that it embeds."""
    decoded = page = path.read_bytes()
    for block in re.findall(rb"[A-Za-z0-9+/]{40,}={0,2}", page):
        with contextlib.suppress(ValueError, zlib.error):
            decoded += zlib.decompress(base64.b64decode(block), zlib.MAX_WBITS | 32)
    return decoded


def test_allowlist_is_applied_and_idempotent(unspool):
    write_unmarked_trace(unspool, *(arguments for arguments, _ in REDACTIONS))
    expected = [redacted for _, redacted in REDACTIONS]
    assert read_command_lines(unspool) == expected
    unspool("convert", TRACE, "-o", "copy.pftrace")
    assert read_command_lines(unspool, "copy.pftrace") == expected


@pytest.mark.parametrize("options, is_stored", [((), False), (["--cmdline"], True)])
def test_recording_stores_secrets_only_with_cmdline(unspool, lives, options, is_stored):
    command = (*options, "--", lives, "spin", 50, *ARGUMENTS)
    unspool("record", *command)
    unspool("record", "-o", "live.html", *command)
    unspool("convert", TRACE, "-o", "copy.pftrace")
    unspool("convert", "copy.pftrace", "-o", "page.html")
    pages = [decode_page(unspool.directory / name) for name in ("live.html", "page.html")]
    for stored in content(unspool), *pages:
        assert b"input.sql" in stored
        assert (SECRET.encode() in stored) == is_stored


def test_outputs_of_an_unmarked_trace_are_redacted(unspool):
    write_unmarked_trace(unspool, ["psql", *ARGUMENTS])
    write_unmarked_trace(unspool, ["psql", "-q", *ARGUMENTS], name="after.pftrace")
    assert SECRET.encode() in content(unspool)
    unspool("convert", TRACE, "-o", "copy.pftrace")
    unspool("convert", TRACE, "-o", "page.html")
    unspool("diff", TRACE, "after.pftrace", "-o", "diff.html")
    copy = b"".join(packets((unspool.directory / "copy.pftrace").read_bytes()))
    pages = [decode_page(unspool.directory / name) for name in ("page.html", "diff.html")]
    for stored in copy, *pages:
        assert b"input.sql" in stored and SECRET.encode() not in stored


def test_mark_applies_to_its_own_recording_only(unspool):
    marked = Trace().begin(start=5_000_000_000, realtime=10**18)
    marked.process(7, "app", cmdline=["app", "visible"]).sample("main")
    paths = marked.write(unspool, "marked.pftrace"), write_unmarked_trace(unspool, ["app", SECRET])
    (unspool.directory / "both.pftrace").write_bytes(b"".join(path.read_bytes() for path in paths))
    assert read_command_lines(unspool, "both.pftrace") == ["app ***", "app visible"]
