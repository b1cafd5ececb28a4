"""`diff --repeats`, `--fail-above` and `--markdown`."""

import random

import pytest
from traces import MS, Trace
from viewing import index_rows, run_failing, run_json

REALTIME = 1_700_000_000_000 * MS


def write_runs(unspool, side: str, runs: list[dict]):
    """Each run has a sample count for each function."""
    (unspool.directory / side).mkdir()
    for index, counts in enumerate(runs):
        trace = Trace().begin(realtime=REALTIME + index * 10**11).process(7 + index, "app")
        for function, count in counts.items():
            trace.sample("main", function, count=count)
        trace.write(unspool, f"{side}/{index}.pftrace")


def run_gate(unspool, limit: str, *options):
    return unspool("diff", "before", "after", "--fail-above", limit, *options, check=False)


def test_repeats_compare_means(unspool):
    write_runs(unspool, "before", [{"work": count} for count in (990, 1010, 1000, 980, 1020, 1000)])
    write_runs(unspool, "after", [{"work": 1010}])
    assert "give --repeats" in unspool("diff", "before", "after").stderr
    result = run_json(unspool, "diff", "before", "after", "--repeats")
    work = index_rows("function", result["functions"])["work"]
    assert (result["runs_before"], result["runs_after"], result["is_noise"]) == (6, 1, True)
    assert (work["self_before"], work["self_relative_change"]) == (1000 * MS, 0.01)


@pytest.mark.parametrize(
    ("limit", "status"), [("10%", 3), ("49 %", 3), ("50%", 0), ("400ms", 3), ("0.5s", 0)]
)
def test_gate_needs_growth_above_the_limit(unspool, limit, status):
    write_runs(unspool, "before", [{"steady": 9000, "parse": 1000}])
    write_runs(unspool, "after", [{"steady": 9000, "parse": 1500}])
    result = run_gate(unspool, limit)
    assert result.returncode == status
    assert ("- parse, self: +500 ms (+50.0%)" in result.stdout) == (status == 3)


def test_variation_between_runs_is_noise(unspool):
    write_runs(unspool, "before", [{"work": count} for count in (4000, 6000, 5000)])
    write_runs(unspool, "after", [{"work": count} for count in (7000, 5000, 6000)])
    assert run_gate(unspool, "10%").returncode == 3
    result = run_gate(unspool, "10%", "--repeats")
    assert result.returncode == 0
    assert "work, self: +1.00 s (+20.0%) may be noise; about" in result.stdout


def test_rate_that_resolves_a_change_is_named(unspool):
    write_runs(unspool, "before", [{"work": 950}])
    write_runs(unspool, "after", [{"work": 1050}])
    assert "-F 1800, or 1.8 times the work" in unspool("diff", "before", "after").stdout


def test_many_small_functions_raise_no_false_alarm(plain_unspool):
    generator = random.Random(1)
    counts = [{f"f{i}": round(generator.gauss(100, 10)) for i in range(80)} for _ in range(2)]
    counts[0]["f0"], counts[1]["f0"] = 80, 125  # just over 3 standard deviations
    write_runs(plain_unspool, "before", counts[:1])
    write_runs(plain_unspool, "after", counts[1:])
    rows = run_json(plain_unspool, "diff", "before", "after")["functions"]
    assert not index_rows("function", rows)["f0"]["self_is_noise"]
    assert run_gate(plain_unspool, "10%").returncode == 0


def test_markdown_and_json_name_the_regression(unspool):
    name = "a|b` @user <img>\n"
    write_runs(unspool, "before", [{"steady": 9000, name: 1000}])
    write_runs(unspool, "after", [{"steady": 9000, name: 1500}])
    lines = run_gate(unspool, "10%", "--markdown").stdout.splitlines()
    assert lines[0] == "**Failed: 1 regression above 10%**"
    assert lines[2].startswith("- ` a\\x7cb\\x60") and lines[2].count("`") == 2
    assert {line.count("|") for line in lines if line.startswith("|")} == {6}
    result = run_json(unspool, "diff", "before", "after", "--fail-above=10%", check=False)
    assert [(row["cost"], row["is_regression"]) for row in result["above_threshold"]] == [
        ("self", True)
    ]


def test_unusable_gate_is_an_error(unspool):
    write_runs(unspool, "before", [{"work": 10}])
    write_runs(unspool, "after", [{}])
    assert "needs a unit" in run_failing(unspool, "diff", "before", "before", "--fail-above", "10")
    assert "after has none" in run_failing(unspool, "diff", "before", "after", "--fail-above=10%")
