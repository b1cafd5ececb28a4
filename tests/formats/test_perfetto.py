"""Checks the tables that Perfetto's importer builds from our traces."""

import pytest
from perfetto import SAMPLES, TOTAL_WAIT_TIME, stored
from traces import EXACT, FIRST_SEGMENT, LAST_SEGMENT, MS, START, Trace

both_encodings = pytest.mark.parametrize("format", ["perfetto", "perfetto-streaming"])


@both_encodings
def test_every_sample_has_its_stack_thread_and_time(plain_unspool, format):
    trace = Trace().begin(monotonic=START - 300 * MS - 1)
    trace.frame("py", "handler", kind="interpreted", file="app.py", line=3)
    trace.frame("js", "render", kind="jit")
    trace.process(7, "app", cmdline=["/bin/app", "# tracer"])
    trace.sample("main", "py", "js", time=START + 5 * MS, count=2)
    trace.thread(8, "worker").sample("[truncated]", "read_[k]", time=START, status=2, cpu=5000)
    trace.clear().sample("run", time=START + 2 * MS, cpu=0xFFFFFFFF)
    path = trace.write(plain_unspool, format=format)

    assert stored.problems(path) == {}
    assert stored.stacks(path) == {
        ("app", "main", "handler", "render"): 2,
        ("worker", "[truncated]", "read"): 1,
        ("worker", "run"): 1,
    }
    assert stored.query(
        path, f"select s.ts, p.pid, p.cmdline, t.tid from {SAMPLES} order by 1"
    ) == [
        (START + ms * MS, 7, "/bin/app # tracer", tid)
        for ms, tid in [(0, 8), (2, 8), (5, 7), (6, 7)]
    ]
    table = "perf_sample" if format == "perfetto" else "cpu_profile_stack_sample"
    assert stored.query(path, f"select count(callsite_id) from {table}") == [(4,)]


def test_cpu_mode_unwind_error_and_losses(plain_unspool):
    trace = Trace().sample("a", cpu=1, mode="kernel").sample("[truncated]", "b", status=2)
    path = trace.loss(5, cpu=1).loss(2, cause="queue", thread=0).write(plain_unspool)

    assert stored.query(
        path, "select cpu, cpu_mode, unwind_error from perf_sample order by ts"
    ) == [
        (1, "kernel", None),
        (0, "user", "max_frames_exceeded"),
    ]
    assert stored.problems(path) == {"perf_cpu_lost_records": 7}


@both_encodings
def test_exec_and_renaming(plain_unspool, format):
    trace = Trace().process(7, "sh", start=5).sample("a", count=2)
    trace.process(7, "cc", start=START + 2 * MS + 700).sample("b", time=START + 2 * MS + 900)
    trace.thread(8, "cc").sample("c").thread(8, "pool").sample("c")
    trace.clear().sample("c")
    trace.process(7, "sh", start=5).sample("a", time=START + MS + 5000)
    path = trace.write(plain_unspool, format=format)

    assert stored.problems(path) == {}
    sql = f"select p.name, t.name, count(*) from {SAMPLES} group by t.utid order by 1, 2"
    assert stored.query(path, sql) == [("cc", "cc", 1), ("cc", "pool", 3), ("sh", "sh", 3)]


@both_encodings
def test_inlines_show_whenever_they_arrive(plain_unspool, format):
    trace = Trace().module("plain", "/lib/no-id.so").module("vdso", "[vdso]", build_id="v")
    trace.frame("late", "late", module="plain").frame("later", "later", module="vdso")
    trace.lines("early", (None, "a.c", 1), ("e1", "a.h", 2), ("e2", "b.h", 3))
    trace.sample("early").sample("late").sample("later").flush()
    trace.lines("late", (None, "a.c", 4), ("l1", "a.h", 5))
    trace.lines("unused", (None, "a.c", 6))
    trace.clear().lines("later", ("Later", "a.c", 7), ("l2", "a.h", 8)).sample("main", "early")
    path = trace.write(plain_unspool, format=format)

    assert stored.problems(path) == {}
    assert set(stored.stacks(path)) == {
        ("app", "early", "e1", "e2"),
        ("app", "main", "early", "e1", "e2"),
        ("app", "late", "l1"),
        ("app", "Later", "l2"),
    }


def test_files_that_shared_a_path_keep_their_own_inlines(plain_unspool):
    trace = Trace()
    for number, name in enumerate(["old", "new"], 1):
        trace.module(name, "/tmp/a.out", identity=number)
        trace.frame(name, name, module=name, address=0x1000).sample(name)
        trace.lines(name, (None, "a.c", 1), (f"in_{name}", "a.c", 2)).clear()
    path = trace.write(plain_unspool)

    assert set(stored.stacks(path)) == {("app", "old", "in_old"), ("app", "new", "in_new")}


@both_encodings
def test_waits_are_weighed_and_are_not_cpu_time(plain_unspool, format):
    trace = Trace().begin(waits=1).sample("main", "work", count=3)
    trace.sample("main", "fsync", wait="disk", weight=7 * MS, count=2, time=START)
    path = trace.write(plain_unspool, format=format)

    assert stored.problems(path) == {}
    assert stored.stacks(path, off_cpu=True) == {("app", "main", "fsync"): 2}
    assert stored.query(path, TOTAL_WAIT_TIME) == [(14 * MS,)]
    module = "include perfetto module stacks.cpu_profiling;"
    assert stored.query(path, f"{module} select count(*) from cpu_profiling_samples") == [(3,)]


@both_encodings
def test_waits_are_slices_with_arrows_from_their_wakers(plain_unspool, format):
    waker = {"waker": "thread", "related": ["unlock"], "related_tid": 8, "related_name": "owner"}
    trace = Trace().begin(waits=1).process(7, "app").sample("main", "work", count=3)
    lock = {"wait": "lock", "labels": {"lock": "table"}}
    trace.sample("main", "acquire", weight=800 * MS, wait_flags=FIRST_SEGMENT, **lock).flush()
    trace.sample("main", "acquire", weight=200 * MS, wait_flags=LAST_SEGMENT, **lock, **waker)
    trace.sample("main", "acquire", wait="runnable", weight=5000, wait_flags=EXACT)
    trace.sample("main", "sampled", wait="disk", weight=4 * MS)
    trace.sample("main", "pause", wait="sleep", weight=9 * MS, wait_flags=FIRST_SEGMENT)
    path = trace.write(plain_unspool, format=format)

    assert stored.problems(path) == {}
    slices = """
    select t.name, s.name, s.ts, s.dur, f.name, extract_arg(s.arg_set_id, 'debug.lock')
    from slice s join track on track.id = s.track_id and track.name = 'Waits'
    join thread_track on thread_track.id = s.track_id join thread t using (utid)
    join __intrinsic_track_event_callstacks e on e.slice_id = s.id
    join stack_profile_callsite c on c.id = e.callsite_id
    join stack_profile_frame f on f.id = c.frame_id order by s.ts, s.dur"""
    assert stored.query(path, slices) == [
        ("app", "lock", START + 3 * MS, 1000 * MS, "acquire", "table"),
        ("owner", "wake", START + 1003 * MS, 0, "unlock", None),
        ("app", "runnable", START + 1003 * MS, 5000, "acquire", None),
        ("app", "sleep", START + 1007 * MS + 5000, 9 * MS, "pause", None),
    ]
    arrows = """select source.name, target.name from flow
    join slice source on source.id = slice_out join slice target on target.id = slice_in"""
    assert stored.query(path, arrows) == [("wake", "runnable")]
    measures = """select t.name, cast(sum(value) as int) from stack_sample_counter c
    join stack_sample_counter_track t on t.id = c.track_id group by 1"""
    assert dict(stored.query(path, measures)) == {
        "cpu (ns)": 3 * MS,
        "disk (ns)": 4 * MS,
        "lock (ns)": 1000 * MS,
        "runnable (ns)": 5000,
        "sleep (ns)": 9 * MS,
        "off-cpu (ns)": 1013 * MS + 5000,
        "wall-clock time (ns)": 1016 * MS + 5000,
    }
    assert plain_unspool.stacks(path, "--measure", "cpu") == {("app", "main", "work"): 3}


def test_phases_and_activities_are_slices_of_the_process(plain_unspool):
    trace = Trace().begin(waits=1).sample("a", phase="startup", count=2)
    trace.sample("a", phase="running", activities={0: "gc"})
    trace.sample("a", phase="running", activities={0: "gc", 31: "flush"})
    trace.sample("a", phase="startup", wait="lock", time=START + MS)
    trace.sample("a", phase="running", activities={31: "flush"}, count=2)
    trace.clear().sample("a", phase="running").exit(time=START + 9 * MS)
    path = trace.write(plain_unspool)

    assert stored.problems(path) == {}
    assert stored.query(
        path,
        f"""select pid, t.name, s.name, (ts - {START}) / {MS}, dur / {MS} from slice s
        join process_track t on t.id = track_id join process using (upid) order by 2, 4""",
    ) == [
        (100, "Phase", "startup", 0, 2),
        (100, "Phase", "running", 2, 3),
        (100, "Phase", "running", 6, 3),
        (100, "flush", "flush", 3, 2),
        (100, "gc", "gc", 2, 2),
    ]


def test_slices_follow_waits_that_arrive_when_they_end(plain_unspool):
    def wait(start, end, **state):
        trace.sample("a", wait="sleep", time=START + start * MS, weight=(end - start) * MS, **state)

    trace = Trace().begin(waits=1).sample("a", phase="running", time=START + 10 * MS)
    wait(0, 20, phase="running", activities={0: "flush"})
    wait(10, 30, phase="running", activities={0: "flush"})
    wait(30, 40, phase="running")
    trace.sample("a", phase="shutdown", time=START + 50 * MS)
    wait(20, 60, phase="running")
    path = trace.write(plain_unspool)

    assert stored.problems(path) == {}
    sql = f"select name, (ts - {START}) / {MS}, dur / {MS} from slice order by 1"
    assert stored.query(path, sql) == [("flush", 10, 20), ("running", 10, 40), ("shutdown", 50, 10)]


def test_system_readings_labels_and_pauses(plain_unspool):
    trace = Trace().label("team", "db").system("load", 1.5).system("cpu", 40).sample("a")
    path = trace.clear().system("load", 2.5).pause(START + MS, START + 4 * MS).write(plain_unspool)

    assert stored.problems(path) == {}
    sql = """select name, value from counter join counter_track t on t.id = track_id
        where name != 'cpu-clock' order by 2"""
    assert stored.query(path, sql) == [
        ("Load average", 1.5),
        ("Load average", 2.5),
        ("CPU utilization", 40),
    ]
    sql = "select str_value from metadata where name = 'trace_attribute.unspool.label.team'"
    assert stored.query(path, sql) == [("db",)]
    assert stored.query(path, "select name, ts, dur from slice") == [("paused", START + MS, 3 * MS)]


@both_encodings
def test_merged_inputs_in_any_order(plain_unspool, format):
    Trace().begin(start=9 * START).sample("late", count=2).write(plain_unspool, "late")
    Trace().begin(monotonic=5).sample("early", count=3).write(plain_unspool, "early")
    Trace().begin(start=5 * START).sample("late", count=2).write(plain_unspool, "middle")
    plain_unspool("convert", "late", "early", "middle", "--format", format, "-o", "merged")
    path = plain_unspool.directory / "merged"

    assert stored.problems(path) == {}
    assert stored.stacks(path) == {("app", "late"): 4, ("app", "early"): 3}
    assert stored.query(path, "select min(ts), max(ts) from stack_sample") == [
        (START, 9 * START + MS)
    ]


def test_more_threads_than_sequences(plain_unspool):
    trace = Trace()
    for tid in [*range(1000, 1600)] * 2:
        trace.thread(tid, f"t{tid}").sample("main", f"f{tid}")
    path = trace.write(plain_unspool, format="perfetto-streaming")

    expected = {(f"t{tid}", "main", f"f{tid}"): 2 for tid in range(1000, 1600)}
    assert stored.problems(path) == {}
    assert stored.stacks(path) == plain_unspool.stacks() == expected
