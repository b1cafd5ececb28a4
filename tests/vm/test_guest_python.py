"""The end-to-end tests of CPython's frames, on Debian's interpreter."""

# ruff: noqa: F401
import pytest
from e2e.test_python import (
    DEBIAN,
    cases_run,
    extension,
    test_chains,
    test_deep_stack_is_truncated_and_keeps_leaf,
    test_files_and_lines,
    test_recursion_through_c,
)


@pytest.fixture
def python():
    return DEBIAN


@pytest.fixture(scope="session")
def cases_runs(kernel):
    return {}


@pytest.fixture(autouse=True)
def sample_less_often_for_longer(monkeypatch):
    """Under emulation, a sample of the deepest stack outlasts the usual period."""
    monkeypatch.setattr("e2e.test_python.FREQUENCY", ("-F", "299"))
    monkeypatch.setattr("e2e.test_python.SECONDS", 0.2)
