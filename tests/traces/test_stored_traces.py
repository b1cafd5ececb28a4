"""Traces of every released format version are readable. store.sh adds those of a new version."""

import json
import re
import sys
from pathlib import Path

import pytest
from harness import ROOT, Stacks, Unspool

HERE = Path(__file__).parent
STORED = sorted(HERE.glob("*.pftrace"))
ENCODINGS = ["perfetto", "perfetto-streaming"]
FACTS = ["event", "total", "samples", "lost", "truncated", "from", "to", "host", "cpus", "labels"]
each_trace = pytest.mark.parametrize("trace", STORED, ids=lambda path: path.stem)


def read_contents(unspool: Unspool, trace: Path) -> dict:
    def run_command(*arguments) -> str:
        result = unspool(*arguments, trace)
        assert not result.stderr
        return result.stdout

    def convert_to_folded(*options) -> list[str]:
        return sorted(run_command("convert", "--format=folded", "-o-", *options).splitlines())

    report = json.loads(run_command("report", "--json"))
    return {
        "facts": {name: report[name] for name in FACTS},
        "cpu": convert_to_folded("--measure=cpu"),
        "off-cpu": convert_to_folded("--measure=off-cpu"),
        "startup": convert_to_folded("--measure=cpu", "--phase=startup"),
        "compaction": convert_to_folded("--measure=cpu", "--activity=compaction"),
    }


def load_expected(trace: Path) -> dict:
    return json.loads(trace.with_suffix(".json").read_text())


def test_every_version_is_stored_in_every_encoding():
    manual = (ROOT / "docs" / "trace-format.md").read_text()
    newest = int(re.search(r"format version is (\d+)", manual)[1])
    versions = range(1, newest + 1)
    assert {path.stem for path in STORED} == {f"v{v}-{e}" for v in versions for e in ENCODINGS}


@each_trace
def test_stored_trace_is_read_completely(unspool, trace):
    assert read_contents(unspool, trace) == load_expected(trace)


@each_trace
def test_survives_rewriting(unspool, trace):
    unspool("convert", trace, "-o", "new.pftrace")
    assert read_contents(unspool, "new.pftrace") == load_expected(trace)


@each_trace
def test_expectations_are_what_the_program_does(trace):
    def filter_stacks(part: str) -> Stacks:
        return Stacks.from_folded("\n".join(load_expected(trace)[part]))

    assert filter_stacks("startup").share("main", "load", "spin", "churn_[i]") > 0.8
    assert filter_stacks("compaction").share("main", "compact", "spin", "churn_[i]") > 0.8
    assert filter_stacks("off-cpu").containing("nap").total() >= 99_000


if __name__ == "__main__":
    path = Path(sys.argv[1]).resolve()
    found = read_contents(Unspool(ROOT / "build", ROOT), path)
    path.with_suffix(".json").write_text(json.dumps(found, indent=1) + "\n")
