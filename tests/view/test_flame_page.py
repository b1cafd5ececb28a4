"""The interactive flame graph, tested in a browser."""

import pytest
from browser import ROW_HEIGHT
from selenium.webdriver import Keys
from traces import MS, START, Trace, synthesize
from viewing import create_server_trace

pytestmark = pytest.mark.slow

REALTIME = 1_700_000_000_000 * MS


def test_boxes_show_total_and_self(open_page):
    page = open_page(create_server_trace())
    assert page.get_text("#title") == "app --serve"
    assert page.get_text("#total") == "1.00 s of CPU time in 1,000 samples"
    assert page.hover_box(3, 0.1) == {
        "name": "parse",
        "Total": "300 ms · 30.0% · 300 samples",
        "Self": "100 ms · 10.0% · 100 samples",
        "Module": "/usr/bin/app",
    }
    assert page.hover_box(4, 0.25) == {"name": ""}
    native, kernel = page.get_color(3, 0.8), page.get_color(4, 0.8)
    assert native[0] > native[2] and kernel[0] < kernel[2]
    page.click_element("#theme")
    assert sum(page.get_color(3, 0.8)) < sum(native)


def test_click_zooms_to_box(open_page):
    page = open_page(create_server_trace())
    page.click_box(3, 0.4)
    assert page.get_text("#zoom") == "30.0% · render"
    for share in 0.01, 0.99:
        assert page.hover_box(5, share)["Total"] == "300 ms · 30.0% · 300 samples"
    page.click_box(0, 0.5)
    assert page.get_text("#zoom") == ""
    assert page.hover_box(2, 0.99)["name"] == "worker"


def test_double_click_zooms_once(open_page):
    page = open_page(create_server_trace())
    page.click_box(2, 0.9, "double_click")
    assert page.get_text("#zoom") == "40.0% · worker"
    page.click_box(0, 0.5)
    # After the first click, `render` is under the pointer in this row too.
    page.click_box(2, 0.55, "double_click")
    assert page.get_text("#zoom") == "60.0% · main"


def test_escape_undoes_one_zoom_and_inverting_keeps_it(open_page):
    page = open_page(create_server_trace())
    page.click_box(2, 0.1)
    page.click_box(3, 0.1)
    page.send_keys("i")
    assert page.get_text("#zoom") == ""
    page.send_keys("i")
    assert page.get_text("#zoom") == "30.0% · parse"
    page.send_keys(Keys.ESCAPE)
    assert page.get_text("#zoom") == "60.0% · main"


def test_enter_zooms_after_a_button_was_clicked(open_page):
    page = open_page(create_server_trace())
    page.click_element("#theme")
    page.send_keys(Keys.DOWN * 3, Keys.ENTER)
    assert page.get_text("#zoom") == "60.0% · main"


def test_narrow_boxes_open_the_table(open_page):
    trace = Trace().process(7, "app").sample("wide", count=5000)
    for index in range(5000):
        trace.sample(f"narrow{index}")
    page = open_page(trace, fragment="direction=up")
    assert page.hover_box(1, 0.75)["name"] == "5,000 functions, too narrow to draw"
    page.click_box(1, 0.75)
    assert page.get_rows("#functions")[0][2] == "wide"


def test_thread_that_calls_exec_is_one_thread(open_page):
    trace = (
        Trace().begin(waits=1).process(5, "sleeper").sample("main", wait="sleep", weight=90 * MS)
    )
    trace.process(7, "sh").sample("main").process(7, "app", start=START + MS).sample("main")
    page = open_page(trace)
    assert page.get_text("#threads-button") == "2 threads ▾"
    assert page.get_text("#title") == "app"


def test_truncated_file_says_so(open_page, plain_unspool):
    page = open_page(create_server_trace())
    path = plain_unspool.directory / "page.html"
    text = path.read_text()
    path.write_text(text[: text.index('<script type="module">') - 50])
    page.browser.refresh()
    assert "the file is incomplete" in page.get_text("#subtitle")


def test_search_counts_a_stack_once(open_page):
    page = open_page(create_server_trace())
    page.send_keys("/", "REND")
    assert page.get_text("#matched") == "Names that contain it: 300 ms · 30.0%"
    assert page.get_color(3, 0.4) != page.get_color(3, 0.1) == page.get_color(3, 0.8)
    page.send_keys(Keys.ESCAPE, "/", "/^(parse|fault)$/")
    assert page.get_text("#matched") == "Matched: 700 ms · 70.0%"
    page.send_keys(Keys.ESCAPE, "/", "/(/")
    assert "regular expression" in page.get_text("#matched")


def test_search_matches_short_name(open_page):
    name = f"void Mesh<{'Wrapped<' * 10}float{'>' * 11}::refine(int)"
    page = open_page(create_server_trace().sample(name, count=1000))
    page.send_keys("/", "Mesh::refine")
    assert page.get_text("#matched") == "Matched: 1.00 s · 50.0%"
    assert (page.hover_box(2, 0.5)["name"], page.get_text("#tooltip p")) == ("Mesh::refine", name)


def test_inverted_graph_starts_at_leaf_functions(open_page):
    page = open_page(create_server_trace())
    page.click_element("[value=up]")
    copy = page.hover_box(1, 0.25)
    assert (copy["name"], copy["Self"]) == ("copy", "500 ms · 50.0% · 500 samples")
    assert copy["Total"] == "900 ms · 90.0% · 900 samples"
    assert page.hover_box(2, 0.1)["name"] == "render"
    assert page.hover_box(2, 0.4) == {
        "name": "parse",
        "In copy": "200 ms · 20.0% · 200 samples",
        "Self": "100 ms · 10.0% · 100 samples",
        "Total": "300 ms · 30.0% · 300 samples",
        "Module": "/usr/bin/app",
    }
    assert page.hover_box(0, 0.5)["Total"] == "1.00 s · 100.0% · 1,000 samples"


def test_keys_move_zoom_and_invert(open_page):
    page = open_page(create_server_trace())
    page.send_keys(Keys.DOWN * 3)
    assert page.get_tooltip()["name"] == "main"
    page.send_keys(Keys.RIGHT, Keys.ENTER)
    assert page.get_text("#zoom") == "40.0% · worker"
    page.send_keys(Keys.ESCAPE)
    assert page.get_text("#zoom") == ""
    page.send_keys("i", Keys.DOWN * 2)
    assert page.get_tooltip()["name"] == "copy"


def test_thread_and_time_selection_filter_graph(open_page):
    page = open_page(create_server_trace().thread(8, "renamed").sample("worker", count=24))
    page.click_element("#threads-button")
    assert page.get_texts(".thread .name") == ["app", "renamed"]
    page.click_element(".thread input")
    assert page.get_text("#total") == "424 ms of CPU time in 424 samples"
    page.click_element(".thread button")
    assert page.get_text("#total") == "600 ms of CPU time in 600 samples"
    page.click_element("#threads-listed")
    page.drag_overview(251.5 / 1024, 699.5 / 1024)
    assert page.get_text("#range") == "0.25 s to 0.7 s"
    assert page.get_text("#total") == "450 ms of CPU time in 450 samples"
    assert page.hover_box(3, 0.05)["Total"] == "50.0 ms · 11.1% · 50 samples"
    page.click_element("#range")
    assert page.get_text("#total") == "1.02 s of CPU time in 1,024 samples"


def test_time_range_clips_wait(open_page):
    trace = Trace().begin(waits=1).process(7, "app").sample("main", "work", count=100)
    trace.sample("main", "futex_[k]", wait="lock", weight=900 * MS).end(time=START + 1000 * MS)
    page = open_page(trace, options=["--measure", "off-cpu"])
    assert (page.get_text("#total"), page.get_text("#measures")) == (
        "900 ms of waiting in 1 sample",
        "",
    )
    page = open_page(trace)
    assert page.get_text("#total") == "1.00 s of thread time in 101 samples"
    page.click_element("[value=off-cpu]")
    assert page.get_text("#total") == "900 ms of waiting in 1 sample"
    assert page.hover_box(4, 0.5)["name"] == "[lock, off CPU]"
    page.click_element("[value=cpu]")
    assert page.get_text("#total") == "100 ms of CPU time in 100 samples"
    page.click_element("[value=wall]")
    page.drag_overview(0.0515, 0.2995)
    assert page.get_text("#total") == "250 ms of thread time in 51 samples"


def test_switch_offers_each_sample_type(open_page):
    trace = Trace().type("alloc_space", "bytes").begin().process(7, "app").sample("work", count=10)
    page = open_page(trace.sample("allocate", type="alloc_space", weight=3 << 19, count=3))
    assert page.get_texts("#measures button") == ["CPU", "alloc_space"]
    assert page.get_text("#total") == "10.0 ms of CPU time in 10 samples"
    page.click_element("[value=alloc_space]")
    assert page.get_text("#total") == "4.50 MiB of alloc_space in 3 samples"


def test_other_events_are_counted(open_page):
    trace = Trace().begin(event="page-faults", weight_is_time=0, frequency=0, period=100)
    page = open_page(trace.process(7, "app").sample("main", count=20).sample("main", weight=7))
    assert page.get_text("#total") == "2,007 page-faults in 21 samples"
    assert page.get_texts("#measures button") == []


def test_addresses_group_by_function_with_deferred_lines(open_page):
    trace = Trace().process(7, "app").module("m", "/lib/libm.so")
    trace.frame("a", "solve", module="m", address=16, start=16)
    trace.frame("b", "solve", module="m", address=32, start=16)
    trace.sample("a", count=10).sample("b", count=30).flush().lines("a", (None, "solve.c", 5))
    page = open_page(trace.lines("b", (None, "solve.c", 9), ("square", "math.h", 2)))
    solve = page.hover_box(2, 0.5)
    assert solve["Total"] == "40.0 ms · 100.0% · 40 samples"
    assert (solve["Source"], solve[""]) == ("solve.c:9 · 75.0%", "solve.c:5 · 25.0%")
    square = page.hover_box(3, 0.5)
    assert (square["Inlined in"], square["Source"]) == ("/lib/libm.so", "math.h:2")


def test_lost_and_truncated_samples_count(open_page):
    trace = Trace().process(7, "app").sample("[truncated]", "deep", count=30, status=2)
    page = open_page(trace.loss(10, thread=0))
    assert page.get_text("#total") == "40.0 ms of CPU time in 40 samples"
    assert [page.hover_box(2, share)["name"] for share in (0.1, 0.9)] == ["[lost]", "[truncated]"]


def test_inputs_share_a_timeline_in_any_order(open_page):
    def create_trace_at(ms: int, name: str) -> Trace:
        trace = Trace().begin(realtime=REALTIME + ms * MS).process(7, "app")
        return trace.sample(name, count=100)

    page = open_page(create_trace_at(10_001, "late"), create_trace_at(0, "early"))
    assert page.get_text("#total") == "200 ms of CPU time in 200 samples"
    for end, name in (0, "early"), (0.9999, "late"):
        page.drag_overview(0.5, end)
        box = page.hover_box(2, 0.5)
        assert (box["name"], box["Total"]) == (name, "100 ms · 100.0% · 100 samples")


def test_empty_recording_opens(open_page):
    assert open_page(Trace().begin()).get_text("#total") == "0 s of CPU time in 0 samples"


def test_thousands_of_frames_scroll(open_page):
    page = open_page(Trace().process(7, "app").sample(*["again"] * 5000, "leaf"))
    page.evaluate("scroller.scrollTop = scroller.scrollHeight")
    last_row = (page.evaluate("graph.clientHeight") - 8) / ROW_HEIGHT - 1
    assert page.hover_box(last_row, 0.5)["name"] == "leaf"


def test_names_are_escaped(open_page):
    name = b"</script><img src=x onerror=window.ran=1><!--\"'&lt;\n\x1b[2J\xff"
    shown = "</script><img src=x onerror=window.ran=1><!--\"'&lt;\\x0a\\x1b[2J\\xff"
    trace = Trace().begin(host=name, event=name, weight_is_time=0, period=1)
    trace.process(7, name, cmdline=[name]).module("m", name).frame("f", name, module="m")
    page = open_page(trace.lines("f", (None, name, 3)).sample("f"))
    box = page.hover_box(2, 0.5)
    assert (box["name"], box["Module"], box["Source"]) == (shown, shown, f"{shown}:3")
    page.click_box(2, 0.5)
    page.click_element("#threads-button")
    for selector in "#title", "#subtitle", "#total", "#zoom", ".thread .name", ".thread .about":
        assert shown in page.get_text(selector)
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_large_page_matches_folded_stacks(open_page, plain_unspool):
    trace = synthesize(plain_unspool, 100_000, 20_000)
    stacks = plain_unspool.stacks(trace)
    page = open_page(trace)
    assert page.get_text("#total").endswith(f" in {stacks.total():,} samples")
    page.send_keys("i", Keys.DOWN * 2)
    leaf = page.get_tooltip()
    ran = stacks.where(lambda stack: stack[-1].split("_[")[0] == leaf["name"])
    assert leaf["Self"].endswith(f" {ran.total():,} samples")


def test_diff_compares_absolute_time(open_page):
    def create_trace(name: str, **counts: int) -> Trace:
        trace = Trace().process(7, name).module("m", f"/bin/{name}", build_id=name)
        for address, (function, count) in enumerate(counts.items()):
            trace.frame("f" + function, function, module="m", address=len(name) * 64 + address)
            trace.sample("main", "f" + function, count=count)
        return trace

    before = create_trace("old", gone=400, same=500, shrank=900)
    after = create_trace("newer", added=400, same=520, shrank=100)
    page = open_page(before, after, command="diff")
    assert page.get_text("#total") == "1.80 s → 1.02 s of CPU time: −780 ms (−43.3%)"
    shares = 0.07, 0.2, 0.45, 0.8
    assert {
        box["name"]: box["Change"] for box in (page.hover_box(2, share) for share in shares)
    } == {
        "added": "+400 ms (new)",
        "gone": "−400 ms (gone)",
        "same": "+20.0 ms (+4.0%), within noise",
        "shrank": "−800 ms (−88.9%)",
    }
    added, gone, same, shrank = (
        red - blue for red, _, blue in (page.get_color(2, share) for share in shares)
    )
    assert added > 50 and max(gone, shrank) < -50 and abs(same) < 20
    page.click_element("[value=after]")
    assert [page.hover_box(2, share)["name"] for share in (0.2, 0.5, 0.95)] == [
        "added",
        "same",
        "shrank",
    ]


def test_doubled_long_wait_is_significant(open_page):
    def create_sleep_trace(ms: int) -> Trace:
        trace = Trace().begin(waits=1).process(7, "app").sample("main", count=100)
        return trace.sample("main", wait="sleep", weight=ms * MS)

    page = open_page(create_sleep_trace(500), create_sleep_trace(1000), command="diff")
    assert page.hover_box(2, 0.5)["Change"] == "+500 ms (+100.0%)"
    assert page.hover_box(1, 0.5)["Self change"] == "no change"
