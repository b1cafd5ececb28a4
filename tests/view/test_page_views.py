"""The HTML page's table, source view, timeline, search and links, tested in a browser."""

import os
from urllib.parse import quote

import pytest
from harness import wait_until
from selenium.webdriver import Keys
from traces import EXACT, FIRST_SEGMENT, LAST_SEGMENT, MS, START, Trace
from viewing import create_server_trace, run_json

pytestmark = pytest.mark.slow

HOSTILE_NAME = "</script><img src=x onerror=window.ran=1>&view=source#%41"


def format_cell(weight: float, total: float) -> str:
    """For weights from 10 to 999 ms, of at least 1%."""
    return f"{100 * weight / total:.1f}% {weight / MS:.{weight < 100 * MS:d}f} ms" if weight else ""


def create_mixed_trace() -> Trace:
    """Returns a --wall trace of two threads, with Python, kernel and recursive frames."""
    trace = Trace().begin(waits=1).process(7, "app").module("py", "/usr/bin/python3.11")
    trace.module("c", "/lib/libc.so.6").module("script", "/app/main.py")
    trace.frame("eval", "_PyEval_Vector", module="py").frame("add", "long_add", module="py")
    trace.frame("handle", "handle", module="script", kind="interpreted")
    trace.frame("lock", "pthread_mutex_lock", module="c")
    trace.sample("main", "eval", "handle", "add", count=120)
    trace.sample("main", "eval", "handle", "add", "fault_[k]", count=40)
    trace.sample("main", "walk", "walk", "copy", count=70)
    trace.sample("main", "walk", "lock", "futex_[k]", wait="lock", weight=210 * MS)
    trace.sample("main", "walk", "copy", wait="runnable", weight=30 * MS)
    return trace.thread(8, "helper").sample("worker", "copy", count=150)


@pytest.mark.parametrize(
    "settings",
    [{}, {"measure": "cpu", "frames": "user"}, {"frames": "language"}, {"measure": "off-cpu"}],
    ids=str,
)
def test_table_matches_report(open_page, plain_unspool, settings):
    fragment = "".join(f"&{key}={value}" for key, value in settings.items())
    page = open_page(create_mixed_trace(), fragment=f"view=table{fragment}")
    options = [f"--{key}={value}" for key, value in settings.items()]
    rows = run_json(plain_unspool, "report", "0.pftrace", "-n0", *options)["functions"]
    total = sum(row["self"] for row in rows)
    expected = [
        [format_cell(row["self"], total), format_cell(row["total"], total), row["function"]]
        for row in rows
    ]
    shown = [row[:3] for row in page.get_rows("#functions")]
    assert sorted(shown) == sorted(expected)
    assert [row[:2] for row in shown] == [row[:2] for row in expected]


def test_table_sorts_and_shows_callers_and_callees(open_page):
    page = open_page(create_server_trace(), fragment="view=table")
    assert page.get_text("#selected") == "copy"
    assert page.get_rows("#callers") == [
        ["44.4% 400 ms", "worker"],
        ["33.3% 300 ms", "render"],
        ["22.2% 200 ms", "parse"],
    ]
    assert page.get_rows("#callees") == [["44.4% 400 ms", "fault"]]
    page.click_element("#callers tr:nth-child(2) td")
    assert page.get_rows("#callers") == [["100.0% 300 ms", "main"]]
    page.click_element("[name=sort][value=total]")
    assert [row[2] for row in page.get_rows("#functions")][:2] == ["copy", "main"]
    page.click_element("[name=sort][value=name]")
    page.evaluate("null")
    page.click_element("[name=sort][value=name]")
    assert [row[2] for row in page.get_rows("#functions")][:2] == ["worker", "render"]
    page.send_keys(Keys.UP)
    assert page.get_text("#selected") == "worker"


def test_diff_table_ranks_changes_like_diff(open_page, plain_unspool):
    def create_trace(**counts: int) -> Trace:
        trace = Trace().process(7, "app")
        for function, count in counts.items():
            trace.sample("main", function, count=count)
        return trace

    before = create_trace(noisy=5000, grew=100, shrank=400)
    after = create_trace(noisy=5200, grew=250, shrank=100)
    page = open_page(before, after, command="diff", fragment="view=table")
    rows = page.get_rows("#functions")
    expected = run_json(plain_unspool, "diff", "0.pftrace", "1.pftrace")["functions"]
    assert [row[2] for row in rows] == [row["function"] for row in expected]
    assert [row[0] for row in rows[:3]] == [
        "−300 ms (−75.0%)",
        "+150 ms (+150.0%)",
        "+200 ms (+4.0%), within noise",
    ]
    assert page.get_text("#title").count(".pftrace") == 2


def test_search_matches_focus(open_page, plain_unspool):
    names = [
        "clang::Sema::check(clang::Diagnostic const&)",
        "clang::DiagnosticsEngine::report(int)",
        "std::vector<clang::Diagnostic>::push_back(int)",
        "std::vector<int>::push_back(int)",
        "push_back_all",
        "json_parse",
        "my_json_dump",
        "run::{{closure}}",
    ]
    trace = Trace().process(7, "app")
    for index, name in enumerate(names):
        trace.sample("main", name, count=100 + 2**index)
    page = open_page(trace)
    for query in (
        "*Diagnostic*",
        " push_back ",
        "vector<int>::push_back",
        "json_*",
        "*<clang*",
        "run",
    ):
        rows = run_json(plain_unspool, "report", "0.pftrace", "--focus", query)["functions"]
        page.send_keys("/", query)
        total_ms = sum(row["self"] for row in rows) / MS
        assert page.get_text("#matched").startswith(f"Matched: {total_ms:.0f} ms"), query
        page.send_keys(Keys.ESCAPE)


def test_search_steps_through_matches_and_reports_zoomed_share(open_page):
    page = open_page(create_server_trace())
    totals = []
    for keys in ("/", "copy", Keys.ENTER), ("n",), ("n",), ("n",):
        page.send_keys(*keys)
        totals.append(page.get_tooltip()["Total"].split(" ·")[0])
    assert totals == ["400 ms", "300 ms", "200 ms", "400 ms"]
    page.click_box(3, 0.1)
    assert page.get_text("#matched") == "Matched: 900 ms · 90.0% of all · 66.7% of the zoomed box"


def create_source_trace(path) -> Trace:
    trace = Trace().begin(realtime=1_700_000_000_000 * MS).process(7, "app").module("m", "/bin/app")
    for frame, address, line in ("a", 16, 2), ("b", 32, 20):
        trace.frame(frame, "solve", module="m", address=address, start=16)
        trace.lines(frame, (None, str(path), line))
    return trace.sample("a", count=100).sample("b", count=100).sample("b", "copy", count=200)


def test_source_view_matches_report_and_embeds_only_on_request(open_page, plain_unspool):
    source = plain_unspool.directory / "solve.c"
    lines = [f"line{number}" for number in range(1, 31)]
    lines[1] = f"\t{HOSTILE_NAME}"
    source.write_text("\r\n".join(lines))
    source.chmod(0o644)
    os.utime(source, (0, 0))
    page = open_page(create_source_trace(source), fragment="view=source&function=solve")
    rows = run_json(plain_unspool, "report", "0.pftrace", "--lines", "solve")["lines"]
    assert page.get_rows("#source") == [
        [
            format_cell(row["self"], 400 * MS),
            format_cell(row["total"], 400 * MS),
            str(row["line"]),
            "",
        ]
        for row in rows
    ]
    assert "--embed-source" in page.get_text("#source .note")

    for modified, has_warning in (0, False), (1_800_000_000, True):
        os.utime(source, (modified, modified))
        page = open_page(
            "0.pftrace", options=["--embed-source"], fragment="view=source&function=solve"
        )
        text_of_line = {int(row[2]): row[3] for row in page.get_rows("#source")}
        assert list(text_of_line) == [*range(1, 7), *range(16, 25)]
        assert (text_of_line[2], text_of_line[20]) == (8 * " " + HOSTILE_NAME, "line20")
        assert bool(page.get_text("#source .warning")) == has_warning
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def create_contention_trace() -> Trace:
    """Returns one second in which `waiter` waits twice for `holder`, and once for a timer."""
    trace = Trace().begin(waits=1).process(7, "holder").sample("main", "hold", count=1000)
    trace.thread(8, "waiter")
    waker = {
        "waker": "thread",
        "related": ("main", "release"),
        "related_tid": 7,
        "related_name": "holder",
    }
    for start_ms, weight, settings in (
        (100, 200 * MS, {"wait_flags": FIRST_SEGMENT}),
        (300, 100 * MS, {"wait_flags": LAST_SEGMENT, **waker}),
        (500, MS // 5, {"wait_flags": EXACT, **waker}),
    ):
        time = START + start_ms * MS
        trace.sample("work", "acquire", wait="lock", time=time, weight=weight, **settings)
    timer = {"wait_flags": EXACT, "waker": "timer", "time": START + 700 * MS}
    trace.sample("work", "pause", wait="sleep", weight=100 * MS, **timer)
    trace.call("handle", time=START + 90 * MS, duration=MS // 10)
    trace.call("handle", time=START + 95 * MS, duration=320 * MS)
    return trace.end(time=START + 1000 * MS)


def test_timeline_shows_each_wait_and_its_waker(open_page, plain_unspool):
    page = open_page(create_contention_trace(), fragment="view=timeline")
    longest = run_json(plain_unspool, "report", "0.pftrace", "--waits")["longest_waits"][0]
    wait = page.hover_track(1, 0.35)
    assert wait["Duration"] == f"{longest['weight'] / MS:.0f} ms" == "300 ms"
    assert (wait["name"], wait["Start"]) == ("lock: acquire", "0.1 s")
    assert (wait["Woken by"], wait["Waker's stack"]) == ("holder 7", "release")
    assert page.hover_track(1, 0.75)["Woken by"] == "timer"
    assert page.hover_track(0, 0.5)["running"] == "2.00 ms"
    call = page.hover_track(1, 0.35, is_call=True)
    assert (call["name"], call["Duration"]) == ("handle", "320 ms")
    page.send_keys(Keys.DOWN * 3, Keys.ENTER)
    assert page.get_text("#window") == "Zoomed to 0.4999 s to 0.5003 s"
    assert page.hover_track(1, 0.5)["Duration"] == "200 µs"
    page.send_keys(Keys.ESCAPE, "/", "pause")
    assert [page.get_track_mark(1, share) for share in (0.35, 0.75)] == [False, True]


def test_overview_selects_by_keyboard(open_page):
    page = open_page(create_server_trace())
    page.evaluate("overview.focus()")
    page.send_keys(Keys.RIGHT, Keys.RIGHT)
    assert page.get_text("#range") == "0.032 s to 0.064 s"
    assert page.get_text("#total") == "32.0 ms of CPU time in 32 samples"


def test_two_ranges_of_a_heat_map_are_compared(open_page):
    trace = Trace().process(7, "app")
    for second in range(256):
        time = START + second * 1000 * MS
        trace.sample("steady", count=10, time=time)
        trace.sample("late", count=1 if second < 128 else 21, time=time + 100 * MS)
    page = open_page(trace, fragment="view=table&range=0-64000")
    assert page.evaluate("overview.className") == "heat-map"
    page.click_element("#compare")
    page.drag_overview(0.6, 0.9)
    assert page.get_text("#baseline").startswith("Before: 0 s to 64 s, scaled by 1.")
    page = open_page(trace, fragment="view=table&baseline=0-64000&range=128000-160000")
    assert [(row[2], row[0]) for row in page.get_rows("#functions")] == [
        ("late", "+640 ms (+2000.0%)"),
        ("steady", "no change"),
    ]


def test_link_reload_and_back_restore_the_view(open_page):
    def get_view():
        selectors = "#total", "#zoom", "#matched", "#range", "#threads-button"
        return [*map(page.get_text, selectors), page.evaluate("document.documentElement.className")]

    page = open_page(create_server_trace())
    page.click_box(3, 0.4)
    zoomed = get_view()
    page.send_keys("/", "copy")
    page.browser.back()
    wait_until(lambda: get_view() == zoomed)
    page.click_element("#theme")
    page.drag_overview(0.25, 0.7)
    page.click_element("#threads-button")
    page.click_element(".thread button")
    page.send_keys(Keys.ESCAPE, "/", "render")
    expected = get_view()
    assert expected[1].endswith("render") and expected[4:] == ["1 of 2 threads ▾", "dark"]
    wait_until(lambda: "search=render" in page.browser.current_url)
    page.reload()
    assert get_view() == expected


def test_hostile_names_stay_text_in_every_view_and_in_the_url(open_page):
    trace = Trace().begin(waits=1).process(7, HOSTILE_NAME).sample("main", HOSTILE_NAME, count=9)
    trace.sample(HOSTILE_NAME, wait="lock", weight=500 * MS, wait_flags=EXACT)
    page = open_page(trace, fragment=f"view=table&search={quote(HOSTILE_NAME)}")
    assert page.evaluate("search.value") == page.get_rows("#functions")[0][2] == HOSTILE_NAME
    page.send_keys(Keys.ENTER)
    wait_until(lambda: "view=source" in page.browser.current_url)
    assert "<" not in page.browser.current_url
    page.reload()
    assert page.get_text("#source h2") == HOSTILE_NAME
    page.click_element("[value=timeline]")
    assert page.hover_track(0, 0.5)["name"] == f"lock: {HOSTILE_NAME}"
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_invalid_fragment_shows_the_default_view(open_page):
    keys = [
        "view",
        "measure",
        "frames",
        "direction",
        "zoom",
        "range",
        "baseline",
        "window",
        "function",
        "sort",
        "theme",
    ]
    page = open_page(create_server_trace(), fragment="&".join(f"{key}=__proto__" for key in keys))
    assert page.get_text("#total") == "1.00 s of CPU time in 1,000 samples"
    page = open_page(
        create_server_trace(), fragment="view=timeline&window=1e300-2e300&zoom=9e9.9e9"
    )
    assert page.get_text("#total") == "1.00 s of CPU time in 1,000 samples"
