"""Comparing two recordings."""

from traces import MS, Trace
from viewing import index_rows, run_failing, run_json


def write_trace(unspool, name, counts: dict, **settings):
    trace = Trace().begin(**settings).process(7, "app")
    for function, count in counts.items():
        trace.sample("main", function, count=count)
    trace.write(unspool, name)


def read_changes(unspool, *options) -> dict:
    rows = run_json(unspool, "diff", "before", "after", *options)["functions"]
    return {row["function"]: (row["self_change"] / MS, row["self_is_noise"]) for row in rows}


def test_unchanged_function_does_not_grow_when_another_shrinks(unspool):
    write_trace(unspool, "before", {"steady": 500, "fixed": 1000, "jitter": 200})
    write_trace(unspool, "after", {"steady": 500, "new": 100, "jitter": 220})
    assert list(read_changes(unspool).items()) == [
        ("fixed", (-1000, False)),
        ("new", (100, False)),
        ("main", (0, True)),
        ("jitter", (20, True)),
        ("steady", (0, True)),
    ]
    text = unspool("diff", "before", "after").stdout
    assert "change  -880 ms (-51.8%)" in text and " -1.00 s" in text and "~+20.0 ms" in text
    assert read_changes(unspool, "--focus", "new") == {"new": (100, False), "main": (0, True)}
    unspool("diff", "before", "after", "-o", "change.html")
    assert "<html" in (unspool.directory / "change.html").read_text()


def test_different_sampling_rates_are_comparable(unspool):
    write_trace(unspool, "before", {"same": 1000, "rare": 30, "slower": 1000})
    write_trace(unspool, "after", {"same": 50, "slower": 100}, frequency=50, period=20 * MS)
    changes = read_changes(unspool)
    assert (changes["same"], changes["slower"]) == ((0, True), (1000, False))
    assert changes["rare"] == (-30, True)  # at 50 Hz, 30 ms is easily missed


def test_functions_match_across_rebuilds(unspool):
    for side, library, names, address in (
        ("before", "/old/libx.so.1", ["pack.isra.0", "f(int) [clone .cold]"], 0x100),
        ("after", "/new/libx.so.2", ["pack.constprop.1", "f(int)"], 0x900),
    ):
        trace = Trace().process(7, "app").module("x", library, build_id=side)
        trace.module("stripped", f"/{side}/tool", build_id=side + "2")
        trace.frame("bare", f"tool+{address:#x}", module="stripped", address=address, unnamed=1)
        for index, name in enumerate(names):
            trace.frame(f"f{index}", name, module="x", address=address + index)
            trace.sample("bare", f"f{index}", count=100)
        trace.write(unspool, side)
    rows = index_rows("function", run_json(unspool, "diff", "before", "after")["functions"])
    assert {name: row["total_change"] for name, row in rows.items()} == {
        "pack": 0,
        "f(int)": 0,
        "[unnamed in tool]": 0,
    }


def test_diff_requires_matching_event_and_measure(unspool):
    write_trace(unspool, "before", {"work": 5})
    trace = Trace().begin(waits=1).process(7, "app").sample("main", "work", count=5)
    trace.sample("main", "nap", wait="sleep", weight=900 * MS).write(unspool, "after")
    assert run_json(unspool, "diff", "before", "after")["change"] == 0
    write_trace(unspool, "faults", {"work": 5}, event="page-faults", weight_is_time=0)
    assert "cannot be compared" in run_failing(unspool, "diff", "before", "faults")
    assert "expected 2 traces" in run_failing(unspool, "diff", "before")
