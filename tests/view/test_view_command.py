"""`unspool view`, with `echo` in place of the browser."""

import os
from pathlib import Path

from viewing import create_server_trace, run_failing


def test_browser_gets_a_private_page(unspool):
    create_server_trace().write(unspool)
    environment = os.environ | {"BROWSER": "echo", "TMPDIR": str(unspool.directory)}
    page = Path(unspool("view", env=environment).stdout.strip())
    assert "<html" in page.read_text()
    assert page.parent.parent == unspool.directory and page.parent.stat().st_mode & 0o77 == 0


def test_failure_names_the_cause(unspool):
    environment = os.environ | {"BROWSER": "no-such-browser", "TMPDIR": str(unspool.directory)}
    assert "no unspool.pftrace here" in run_failing(unspool, "view", env=environment)
    assert not list(unspool.directory.glob("unspool-*"))
    create_server_trace().write(unspool)
    assert "cannot run no-such-browser" in run_failing(unspool, "view", env=environment)
