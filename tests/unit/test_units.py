"""Runs each cmocka program."""

import pytest
from harness import ROOT, run

PROGRAMS = {
    source.stem: source.relative_to(ROOT).with_suffix("")
    for source in ROOT.glob("tests/*/*_test.c")
}


@pytest.mark.parametrize("name", sorted(PROGRAMS))
def test_unit(build, name):
    result = run(build / PROGRAMS[name], cwd=ROOT, check=False, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
