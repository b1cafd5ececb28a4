"""A pytest plugin that checks the run as a whole: skips, deselected tests and the binaries."""

import fnmatch
import os
from collections import Counter
from pathlib import Path

import pytest
from harness import ROOT

ALLOWED_SKIPS = [
    line
    for line in Path(__file__).with_name("allowed_skips.txt").read_text().splitlines()
    if line and not line.startswith("#")
]
deselected_by_file = Counter()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    name = f"{item.path.relative_to(ROOT)}::{item.originalname}"
    if report.skipped and os.environ.get("CI") and name not in ALLOWED_SKIPS:
        report.outcome = "failed"
        report.longrepr = f"{name} is not in tests/allowed_skips.txt, but: {report.longrepr[2]}"


def pytest_deselected(items):
    deselected_by_file.update(str(item.path.relative_to(ROOT)) for item in items)


def pytest_terminal_summary(terminalreporter):
    for path, count in sorted(deselected_by_file.items()):
        if fnmatch.fnmatch(path, "tests/vm/*"):
            terminalreporter.line(f"DESELECTED [{count}] {path}: `make test-vm` runs guest tests")


def get_binary_timestamps() -> dict[Path, int]:
    paths = [ROOT / "build" / name / "unspool" for name in (".", "sanitize", "arm64")]
    return {path: path.stat().st_mtime_ns for path in paths if path.exists()}


@pytest.fixture(autouse=True)
def check_binaries_are_unchanged():
    expected = get_binary_timestamps()
    yield
    assert get_binary_timestamps() == expected, "the test changed a binary under test"
