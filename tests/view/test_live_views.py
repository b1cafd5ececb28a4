"""The sinks behind `top` and the rows that `record` prints. Each trace clears the tables."""

import pytest
from harness import run
from traces import Trace
from viewing import run_on_terminal


def write_function_trace(unspool, function):
    return Trace().process(7, "app").sample("main", function, count=100).write(unspool, function)


def parse_rows(text: str) -> list[list[str]]:
    return [line.split() for line in text.splitlines() if line.endswith("main")]


def test_top_weighs_recent_samples_most(unspool):
    traces = [write_function_trace(unspool, "earlier"), write_function_trace(unspool, "later")]
    text = run(unspool.tool("replay_views"), "top", *traces).stdout
    assert "\x1b" not in text
    assert [(row[0], row[2]) for row in parse_rows(text)] == [
        ("100%", "earlier"),
        ("58.8%", "later"),
        ("41.2%", "earlier"),
    ]


def test_top_fits_the_terminal_and_leaves_its_last_table(unspool):
    trace = Trace().process(7, "app")
    for number in range(50):
        trace.sample("main", f"function{number}" * 20)
    text = run_on_terminal(unspool.tool("replay_views"), "top", trace.write(unspool), NO_COLOR="1")
    assert text.startswith("\x1b[?1049h")
    lines = text.rpartition("of a CPU")[2].splitlines()
    assert "\x1b[?1049l" in text and "\x1b" not in "".join(lines)
    assert len(lines) == 23 and max(map(len, lines)) == 80


@pytest.mark.slow
def test_hottest_keeps_top_rows_after_pruning(unspool):
    cold_trace = Trace().process(7, "app")
    for number in range(10_000):
        cold_trace.sample("main", f"cold{number}".ljust(1000, "x"))
    hot = write_function_trace(unspool, "hot")
    text = run(unspool.tool("replay_views"), "hottest", hot, cold_trace.write(unspool), hot).stdout
    assert len(parse_rows(text)) == 5
    assert parse_rows(text)[0] == ["2.0%", "2.0%", "200", "ms", "hot", "app", "main"]


def test_hottest_excludes_idle_threads_unless_all_are_idle(unspool):
    trace = Trace().begin(waits=1).process(7, "app")
    trace.sample("main", "nap", wait="sleep", weight=9_000_000, count=2)
    hung = run(unspool.tool("replay_views"), "hottest", trace.write(unspool)).stdout
    assert parse_rows(hung) == [["100%", "100%", "18.0", "ms", "nap", "app", "main"]]
    trace.thread(8, "busy").sample("main", "lock", wait="lock", weight=3_000_000)
    trace.sample("main", "work")
    busy = run(unspool.tool("replay_views"), "hottest", trace.write(unspool)).stdout
    assert [(row[0], row[4]) for row in parse_rows(busy)] == [("75.0%", "lock"), ("25.0%", "work")]
    assert "Set aside: 1 idle thread" in busy
