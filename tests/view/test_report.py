"""The views of `report`, on scripted traces."""

import os
import subprocess
import unicodedata

import pytest
from traces import MS, Trace
from viewing import get_self_ms, index_rows, run_failing, run_json, run_on_terminal

PUSH = "void std::vector<int, std::allocator<int> >::push_back(int const&)"


def create_app_trace() -> Trace:
    trace = Trace().process(7, "app", cmdline=["app", "-v"])
    trace.sample("main", "parse", "parse", "parse", "lex", count=50)
    trace.sample("main", "parse", "parse", count=10)
    trace.sample("main", "print", "lex", count=15)
    return trace.sample("main", "print", "write_[k]", count=25)


def test_self_total_and_main_caller_count_recursion_once(unspool):
    create_app_trace().write(unspool)
    rows = run_json(unspool, "report")["functions"]
    assert [(r["function"], r["self"] / MS, r["total"] / MS, r["main_caller"]) for r in rows] == [
        ("lex", 65, 65, "parse"),
        ("write", 25, 25, "print"),
        ("parse", 10, 60, "main"),
        ("main", 0, 100, None),
        ("print", 0, 40, None),
    ]
    lines = unspool("report").stdout.splitlines()
    assert lines[0] == "100 ms of CPU time in 100 ms: app"
    assert lines[5].split() == ["65.0%", "65.0%", "65.0", "ms", "lex", "app", "parse"]


def test_header_states_losses_truncation_and_system_context(unspool):
    trace = Trace().label("team", "db").begin(host="alpha").process(7, "app")
    trace.sample("main", count=70).sample("[truncated]", "deep", count=10, status=2).loss(20)
    trace.system("load", 1).system("load", 2).system("cpu", 40).system("mains", 0).write(unspool)
    text = unspool("report").stdout
    assert "100 samples at 1000 Hz, 20.0% lost, 10.0% truncated" in text
    assert "on alpha, 2 CPUs, 40% busy, load 1.50, on battery; team=db" in text
    report = run_json(unspool, "report")
    assert get_self_ms(report) == {"main": 70, "[lost]": 20, "deep": 10}
    assert report["system"] == {"load_average": 1.5, "cpu_utilization": 40, "on_mains": 0}


def test_tree_and_callers_list_nodes_depth_first(unspool):
    create_app_trace().write(unspool)

    def read_nodes(key, *options):
        rows = run_json(unspool, "report", *options)[key]
        return [(row["depth"], row["function"], row["total"] / MS) for row in rows]

    assert read_nodes("tree", "--tree") == [
        (0, "main", 100),
        (1, "parse", 60),
        (2, "lex", 50),
        (1, "print", 40),
        (2, "write", 25),
        (2, "lex", 15),
    ]
    assert [name for _, name, _ in read_nodes("tree", "--tree", "-n", 3)] == [
        "main",
        "parse",
        "lex",
    ]
    assert read_nodes("callers", "--callers", "parse") == [(0, "parse", 60), (1, "main", 60)]
    callers = unspool("report", "--callers", "lex").stdout
    assert "50.0%  50.0 ms  |-parse <- main\n15.0%  15.0 ms  `-print <- main\n" in callers


def test_small_branch_is_shown_within_row_limit(unspool):
    trace = Trace().process(7, "app").sample("start", "main", "big", count=999)
    trace.sample("start", "main", "small").write(unspool)
    assert "`-small" in unspool("report", "--tree").stdout
    assert "start -> main -> big\nBranches of 0.1%" in unspool("report", "--tree", "-n", 1).stdout


def test_template_instances_share_one_branch(unspool):
    trace = Trace().process(7, "app").sample("a", "get<int>()", "new")
    trace.sample("b", "get<char>()", "new").write(unspool)
    assert "new <- get\n" in unspool("report", "--callers", "new").stdout
    assert len(run_json(unspool, "report", "--callers", "new")["callers"]) == 5


def test_lines_include_deferred_inlines(unspool):
    trace = Trace().process(7, "app").module("m", "/bin/app")
    for address in (1, 2, 3):
        trace.frame(f"at{address}", "work", module="m", address=address)
    trace.sample("main", "at1", count=5).sample("main", "at2", count=30)
    trace.sample("main", "at3", "at3", "at1", count=2).flush()
    trace.lines("at1", (None, "/src/a.c", 10)).lines("at3", (None, "/src/a.c", 14))
    trace.lines("at2", (None, "/src/a.c", 12), ("mix", "/src/mix.h", 3)).write(unspool)
    rows = run_json(unspool, "report", "--lines", "work")["lines"]
    assert [(r["line"], r["self"] / MS, r["total"] / MS, r["main_callee"]) for r in rows] == [
        (10, 7, 7, None),
        (12, 0, 30, "mix"),
        (14, 0, 2, "work"),
    ]
    assert "mix.h:3" in unspool("report", "--lines", "mix").stdout
    assert get_self_ms(run_json(unspool, "report")) == {"mix": 30, "work": 7}
    assert "no source lines for main" in run_failing(unspool, "report", "--lines", "main")


def test_partial_function_names_match(unspool):
    trace = Trace().process(7, "app").sample("main", PUSH).sample("main", "free")
    trace.sample("main", "Pool::free(void*)", count=2).sample("main", "Lexer::next()", count=4)
    trace.sample("main", "Parser::next(int)", count=8).sample("main", "Parser::next()", count=16)
    trace.write(unspool)
    for query, samples in {
        "push_back": 1,
        "vector::push_back": 1,
        PUSH: 1,
        "free": 1,
        "Parser::next": 24,
        "Parser::next(int)": 8,
        "*next": 28,
    }.items():
        assert run_json(unspool, "report", "--focus", query)["samples"] == samples, query
    assert "could be Lexer::next, Parser::next" in run_failing(
        unspool, "report", "--callers", "next"
    )
    for query in ("push", "pushback"):
        assert "mean std::vector::push_back?" in run_failing(unspool, "report", "--callers", query)


def test_by_option_groups_weights(unspool):
    trace = Trace().process(7, "app", cgroup="/a").module("c", "/lib/libc.so.6")
    trace.frame("copy", "memcpy", module="c").sample("main", "copy", count=10, phase="startup")
    trace.thread(8, "worker").sample("run", count=20, activities={0: "gc", 3: "flush"})
    trace.process(9, "app", cgroup="/b").sample("main", count=5, activities={1: "gc"})
    trace.write(unspool)

    def read_weights(grouping, plural, key=None, value="weight"):
        rows = run_json(unspool, "report", "--by", grouping)[plural]
        return [(row[key or grouping], row[value] / MS) for row in rows]

    assert read_weights("process", "processes", "pid") == [(7, 30), (9, 5)]
    assert read_weights("program", "programs") == [("app", 35)]
    assert read_weights("thread", "threads", "tid") == [(8, 20), (7, 10), (9, 5)]
    assert read_weights("cgroup", "cgroups") == [("/a", 30), ("/b", 5)]
    assert read_weights("phase", "phases") == [("unknown", 25), ("startup", 10)]
    assert read_weights("activity", "activities") == [("gc", 25), ("flush", 20), ("[none]", 10)]
    assert read_weights("module", "modules", value="self") == [("app", 25), ("libc.so.6", 10)]


def test_shortened_command_keeps_source_file(unspool):
    trace = Trace()
    for pid, source in enumerate(["quick.cc", "slow.cc"], 10):
        options = [f"-I/usr/include/library{n}" for n in range(40)]
        command = ["/usr/lib/gcc/cc1plus", *options, "-o", "/tmp/cc1.s", f"src/{source}", "-O2"]
        trace.process(pid, "cc1plus", cmdline=command).sample("main", count=pid)
    text = run_on_terminal(unspool.path, "report", trace.write(unspool), "--by", "process")
    assert text.index("src/slow.cc") < text.index("src/quick.cc")


def create_wait_trace(busy=True) -> Trace:
    trace = Trace().begin(waits=1).process(7, "db").module("c", "/lib/libc.so.6")
    for name in ("pthread_mutex_lock", "futex_wait", "fsync", "pause"):
        trace.frame(name, name, module="c")
    if busy:
        trace.sample("main", "query", count=100)
        lock = ("main", "commit", "pthread_mutex_lock", "futex_wait", "schedule_[k]")
        trace.sample(*lock, wait="lock", weight=700 * MS)
        trace.sample("main", "log", "fsync", "schedule_[k]", wait="disk", weight=MS, count=200)
    for tid in (8, 9):
        trace.thread(tid, "spare")
        trace.sample(
            "rest", "pause", "schedule_[k]", wait="sleep", weight=1000 * MS, time=1000 * MS
        )
    return trace


def test_wall_time_splits_threads_and_excludes_idle_threads(unspool):
    create_wait_trace().write(unspool)
    report = run_json(unspool, "report")
    (thread,) = report["threads"]
    assert (thread["cpu"], thread["lock"], thread["disk"], thread["sleep"]) == (0.1, 0.7, 0.2, 0)
    assert (thread["top_wait"], thread["top_wait_caller"]) == ("pthread_mutex_lock", "commit")
    assert get_self_ms(report) == {"pthread_mutex_lock": 700, "fsync": 200, "query": 100}
    assert "Set aside: 2 idle threads, in rest -> pause" in unspool("report").stdout
    assert get_self_ms(run_json(unspool, "report", "--idle"))["pause"] == 2000
    assert get_self_ms(run_json(unspool, "report", "--measure", "cpu")) == {"query": 100}
    assert "query" not in get_self_ms(run_json(unspool, "report", "--measure", "off-cpu"))


def test_tree_shows_no_branch_lighter_than_an_omitted_branch(unspool):
    trace = Trace().sample("main", "work", "step", count=980).sample("main", "side", count=15)
    trace.sample("main", "work", "step", "speck").write(unspool)
    text = unspool("report", "--tree", "-n", "3").stdout
    assert "side" in text and "speck" not in text


def test_header_counts_waits_separately_from_samples(unspool):
    trace = Trace().begin(waits=1).sample("main", count=3)
    trace.sample("main", "read", wait="disk", weight=100_000 * MS, count=2).write(unspool)
    lines = unspool("report").stdout.splitlines()
    assert lines[0].startswith("3m 20s of thread time")
    assert lines[1] == "3 samples at 1000 Hz and 2 waits, none lost, none truncated"


def test_wait_is_attributed_to_library_entry_point(unspool):
    trace = create_wait_trace(busy=False).frame("py", "poll", kind="interpreted", file="a.py")
    wait = {"wait": "lock", "weight": MS}
    trace.thread(10, "c++").sample("run", "void std::lock<M>(M&)", "futex_wait", **wait)
    trace.thread(11, "python").sample("py", "take_lock", "futex_wait", **wait).write(unspool)
    threads = index_rows("thread", run_json(unspool, "report")["threads"])
    assert threads["c++"]["top_wait"] == "void std::lock<M>(M&)"
    assert (threads["python"]["top_wait_caller"], threads["c++"]["top_wait_caller"]) == (
        "poll",
        "run",
    )


def test_hung_process_keeps_idle_threads(unspool):
    create_wait_trace(busy=False).write(unspool)
    assert list(index_rows("tid", run_json(unspool, "report")["threads"])) == [8, 9]


def test_other_events_are_counted_not_timed(unspool):
    trace = Trace().begin(event="page-faults", weight_is_time=0, frequency=0, period=500)
    trace.process(7, "app").sample("main", "touch", count=3).write(unspool)
    text = unspool("report").stdout
    assert text.startswith("1,500 page-faults in") and "Count" in text and "Time" not in text
    assert "recorded with --wall" in run_failing(unspool, "report", "--measure", "off-cpu")


@pytest.mark.parametrize("columns, lines", [(80, 24), (160, 50)])
def test_every_view_fills_one_screen(unspool, columns, lines):
    trace = Trace().process(7, "app")
    for number in range(100):
        trace.sample("main", f"ns::Step<{number}>::{'long_' * number}name()", PUSH, f"f{number}")
    trace = trace.write(unspool)
    for options in ([], ["--tree"], ["--callers", "push_back"]):
        command = (unspool.path, "report", trace, *options)
        text = run_on_terminal(*command, columns=columns, lines=lines, NO_COLOR="1").splitlines()
        assert len(text) == lines - 1
        assert max(map(len, text)) <= columns


def test_names_are_escaped_and_colour_requires_terminal(unspool):
    name = b'\x1b[2Jevil\n\xff"' + "日本語".encode() * 40
    trace = Trace().process(7, name, cmdline=[name, name]).sample(name, name + b"2").write(unspool)
    for options in ([], ["--tree"], ["--by", "process"], ["--by", "thread"]):
        text = run_on_terminal(unspool.path, "report", trace, *options, NO_COLOR="1")
        assert "\x1b" not in text and "\\x1b" in text
        for line in text.splitlines():
            assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) <= 80
    assert run_json(unspool, "report")["functions"][0]["function"].startswith(
        '\\x1b[2Jevil\\x0a\\xff"'
    )
    assert "\x1b[1m" in run_on_terminal(unspool.path, "report", trace)
    assert "\x1b" not in unspool("report").stdout


def test_empty_recording_and_closed_pipe_report_no_error(unspool):
    Trace().begin().end().write(unspool)
    for options in ([], ["--tree"], ["--by", "thread"]):
        assert "0 samples" in unspool("report", *options).stdout
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"capture_output": False, "stdout": writer, "stderr": subprocess.PIPE}
    assert unspool("report", check=False, **streams).stderr == ""
    os.close(writer)
