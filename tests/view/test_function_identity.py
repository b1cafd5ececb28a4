"""Functions that share a name stay apart, and still match after an edit or a rebuild."""

import pytest
from traces import Trace
from viewing import run_json

FILES = ["orders/models", "users/models"]


def write_trace(unspool, name, kind, counts=(90, 10), line=1):
    """Two functions called load, in the checkout directory /NAME."""
    trace = Trace().process(7, "app").module("app", f"/{name}/app-{name}", build_id=name)
    trace.frame("main", "main", module="app", address=8)
    for index, (file, count) in enumerate(zip(FILES, counts, strict=True)):
        start = 0x1000 * (index + line)
        if kind == "script":
            trace.frame(file, "load", kind="interpreted", file=f"/{name}/{file}.py", line=line)
        else:
            trace.frame(file, "load", module="app", start=start, address=start + 4)
        if kind == "native":
            trace.lines(file, (None, f"/{name}/{file}.c", line))
        trace.sample("main", file, count=count)
    trace.write(unspool, name)


@pytest.mark.parametrize(
    "kind, qualifiers",
    [
        ("script", [f"{file}.py" for file in FILES]),
        ("native", [f"{file}.c" for file in FILES]),
        ("without debug info", ["0x1000", "0x2000"]),
    ],
)
def test_views_and_exports_separate_functions_of_one_name(unspool, kind, qualifiers):
    write_trace(unspool, "trace", kind)
    expected = dict(zip(qualifiers, (90, 10), strict=True))
    for key, options in ("functions", []), ("tree", ["--tree"]):
        rows = run_json(unspool, "report", "trace", *options)[key]
        assert {
            r["qualifier"]: r["self"] / 1e6 for r in rows if r["function"] == "load"
        } == expected
    labels = {f"load [{qualifier}]": count for qualifier, count in expected.items()}
    assert {stack[-1]: count for stack, count in unspool.stacks("trace").items()} == labels
    svg = unspool("convert", "trace", "--format", "svg", "-o", "-").stdout
    tree = unspool("report", "trace", "--tree").stdout
    for label, count in labels.items():
        assert label in svg and label in tree
        assert run_json(unspool, "report", "trace", "--focus", label)["samples"] == count
    assert run_json(unspool, "report", "trace", "--focus", "load")["samples"] == 100


@pytest.mark.parametrize("kind", ["script", "native"])
def test_diff_matches_across_edits_and_directories(unspool, kind):
    write_trace(unspool, "before", kind)
    write_trace(unspool, "after", kind, counts=(20, 80), line=5)
    rows = run_json(unspool, "diff", "before", "after")["functions"]
    assert [
        ((row["qualifier"] or "").split("/")[0], row["total_change"] / 1e6) for row in rows
    ] == [("orders", -70), ("users", 70), ("", 0)]


def test_libraries_with_one_function_name_stay_apart(unspool):
    for name, counts in ("before", (90, 10)), ("after", (10, 90)):
        trace = Trace().process(7, "app")
        for library, count in zip(("liba.so", "libb.so"), counts, strict=True):
            trace.module(library, f"/{name}/{library}", build_id=name + library)
            trace.frame(library, "init", module=library).sample("main", library, count=count)
        trace.write(unspool, name)
    rows = run_json(unspool, "diff", "before", "after")["functions"]
    assert {row["module"]: row["self_change"] / 1e6 for row in rows[:2]} == {
        "liba.so": -80,
        "libb.so": 80,
    }
    assert unspool.stacks("before")["app", "main", "init [liba.so]"] == 90


def test_included_lines_do_not_split_a_function(unspool):
    trace = Trace().process(7, "app").module("app", "/bin/app")
    for offset, file in enumerate(["vm.c", "opcodes.h", "cases.c"], 1):
        trace.frame(file, "run", module="app", start=0x1000, address=0x1000 + offset)
        trace.lines(file, (None, file, 1)).sample(file)
    trace.write(unspool)
    assert unspool.stacks() == {("app", "run"): 3}
