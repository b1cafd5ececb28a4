"""The formats of other tools, as their own readers see them."""

import sys
from collections import Counter

import pytest
import readers
import schemas
from perfetto import get_stored_output
from readers import Firefox, Otlp, Pprof, md5_prefix
from traces import MS, START, Trace, synthesize

FORMATS = ["folded", "pprof", "otlp", "firefox", "chromium", "perfprofd"]
HOSTILE = b"</script><b a=\"'>;\n\r\x1b[31m\\\xff\xc3\xa9 7"
PRINTABLE = "</script><b a=\"'>;\\x0a\\x0d\\x1b[31m\\\\xff\u00e9 7"
BUILD_ID = bytes(range(0xA0, 0xB4))
CONTAINER = "c0ffee00" * 8
POD = "6b1f0c2e-91aa-4d0b-8c1d-3f5e7a9b2c4d"
UNIT = f"cri-containerd-{CONTAINER}.scope"
CGROUP = f"/kubepods.slice/kubepods-pod{POD.replace('-', '_')}.slice/{UNIT}"

# One process, with a frame of each kind, a hostile name in every field, and losses.
EXPECTED = Counter(
    {
        ("main", "work", "tiny"): 30,
        ("main", "work", "read"): 12,
        ("main", "script", "jitted", PRINTABLE): 5,
        ("[truncated]", "plugin"): 3,
        ("[lost]",): 9,
    }
)


@pytest.fixture
def mixed(unspool):
    trace = Trace().label(HOSTILE, HOSTILE).begin(host=HOSTILE)
    trace.process(7, "app", cgroup=HOSTILE)
    trace.module("app", "/bin/app", build_id=BUILD_ID, offset=0x1000, bias=0x400000)
    trace.module("bare", b"/lib/" + HOSTILE, identity=1, offset=0x2000, bias=0x1000)
    trace.frame("main", "main", module="app", address=0x401010, start=0x401000)
    trace.frame("work", "work", module="app", address=0x402020, start=0x402000)
    trace.frame("inlining", "work", module="app", address=0x402040, start=0x402000)
    trace.frame("script", "script", kind="interpreted", file=HOSTILE, line=3)
    trace.frame("jitted", "jitted", kind="jit")
    trace.frame("hostile", HOSTILE, module="bare", address=0x3500)
    trace.frame("low", "plugin", module="bare", address=0x3110, start=0x3100)
    trace.frame("high", "plugin", module="bare", address=0x3130, start=0x3100)
    trace.sample("main", "inlining", count=20).sample("main", "work", "read_[k]", count=12)
    trace.loss(4).loss(5, thread=0).thread(8, HOSTILE).sample("main", "inlining", count=10)
    trace.sample("main", "script", "jitted", "hostile", count=5)
    trace.sample("[truncated]", "high", status=2).sample("[truncated]", "low", status=2, count=2)
    trace.lines("inlining", (None, "work.c", 10), ("tiny", "tiny.h", 2))
    trace.end(time=START + 250 * MS).write(unspool)
    return unspool


def convert(unspool, format, *options):
    unspool("convert", "--format", format, "-o", format, *options)
    return unspool.directory / format


def convert_to_chromium(unspool, *options):
    message = schemas.ours("chromium.CallStackProfile")
    return schemas.decode(message, convert(unspool, "chromium", *options))


def convert_to_perfprofd(unspool, *options):
    return schemas.decode(schemas.ours("perfprofd.Record"), convert(unspool, "perfprofd", *options))


def get_totals(unspool, kind, *options) -> dict:
    """In each format's own unit. The kind is the value to take from pprof and otlp."""
    weigh = (lambda _: 1) if kind == "samples" else (lambda sample: sample.period)
    stacks = {
        "folded": unspool.stacks("unspool.pftrace", *options),
        "pprof": Pprof(convert(unspool, "pprof", *options)).stacks(kind),
        "otlp": Otlp(convert(unspool, "otlp", *options)).stacks(kind),
        "firefox": Firefox(convert(unspool, "firefox", *options)).stacks(),
        "chromium": readers.chromium_stacks(convert_to_chromium(unspool, *options)),
        "perfprofd": readers.perfprofd_stacks(convert_to_perfprofd(unspool, *options), weigh),
    }
    return {format: each.total() for format, each in stacks.items()}


@pytest.mark.slow
def test_speedscope_reads_folded(mixed):
    hostile = PRINTABLE.replace(";", ":")
    assert readers.speedscope(convert(mixed, "folded")) == {
        ("app", "main", "work", "tiny_[i]"): 20,
        ("app", "main", "work", "read_[k]"): 12,
        ("app", "[lost]"): 4,
        ("[unknown]", "[lost]"): 5,
        (hostile, "main", "work", "tiny_[i]"): 10,
        (hostile, "main", "script", "jitted_[j]", hostile): 5,
        (hostile, "[truncated]", "plugin"): 3,
    }


def test_go_reads_pprof(mixed):
    path = convert(mixed, "pprof")
    pprof = Pprof(path)
    assert pprof.types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert pprof.stacks("samples") == EXPECTED
    assert pprof.stacks("cpu") == {stack: count * MS for stack, count in EXPECTED.items()}
    assert (pprof.profile.period, pprof.profile.duration_nanos) == (MS, 250 * MS)
    raw = readers.go_pprof(path, "-raw")
    assert f"0x401000/0x403000/0x1000 /bin/app {BUILD_ID.hex()} [FN][FL][LN][IN]" in raw
    assert "0x402040 M=1 tiny tiny.h:2 " in raw and " work work.c:10 " in raw
    assert "of 59ms total" in readers.go_pprof(path, "-top")
    assert "accounting for 18ms" in readers.go_pprof(path, "-top", "-tagfocus=tid=8")


def test_pprof_is_named_after_the_main_program(unspool):
    trace = Trace().module("loader", "/lib/ld-linux.so.2").module("sh", "/bin/sh")
    trace.frame("load", "load", module="loader").frame("fork", "fork", module="sh")
    trace.sample("load", "fault_[k]").sample("fork").sample("main", "work").write(unspool)
    assert "File: app\n" in readers.go_pprof(convert(unspool, "pprof"), "-top")


@pytest.mark.parametrize("schema", ["ours", "official"])
def test_otlp_decodes(mixed, schema):
    message = schemas.official_otlp() if schema == "official" else None
    otlp = Otlp(convert(mixed, "otlp"), message)
    assert otlp.stacks("samples") == EXPECTED
    assert otlp.stacks("cpu").total() == EXPECTED.total() * MS
    tables = otlp.tables
    for table in ["mapping", "location", "function", "attribute", "stack"]:
        assert getattr(tables, f"{table}_table")[0].ByteSize() == 0
    assert (otlp.text[0], tables.link_table[0].trace_id) == ("", bytes(16))
    labels, profile = next(pair for pair in otlp.profiles() if "process.linux.cgroup" in pair[0])
    assert labels == dict.fromkeys([PRINTABLE, "host.name", "process.linux.cgroup"], PRINTABLE)
    assert otlp.kind(profile) == ("cpu", "nanoseconds")
    assert (profile.period, profile.duration_nano) == (MS, 250 * MS)
    assert otlp.lines(profile.samples[0])[1:] == [("work", "work.c", 10), ("tiny", "tiny.h", 2)]
    (app,) = (m for m in tables.mapping_table if otlp.text[m.filename_strindex] == "/bin/app")
    assert (app.memory_start, app.memory_limit, app.file_offset) == (0x401000, 0x403000, 0x1000)
    assert otlp.attributes(app.attribute_indices) == {
        "process.executable.build_id.gnu": BUILD_ID.hex()
    }


def test_firefox_tables(mixed):
    firefox = Firefox(convert(mixed, "firefox"))
    assert firefox.stacks() == EXPECTED
    threads = [(t["pid"], t["tid"], t["name"], t["isMainThread"]) for t in firefox.threads]
    assert threads[1:] == [("7", "7", "app", True), ("7", "8", PRINTABLE, False)]
    samples = firefox.threads[1]["samples"]
    assert samples["time"][:3] == [0, 1, 2]
    table = firefox.shared["frameTable"]
    frames = firefox.frames(samples["stack"][0])
    assert [(table["address"][i], table["inlineDepth"][i], table["line"][i]) for i in frames] == [
        (0x1010, 0, None),
        (0x2040, 0, 10),
        (0x2040, 1, 2),
    ]
    (app,) = (library for library in firefox.profile["libs"] if library["name"] == "app")
    assert app["codeId"] == BUILD_ID.hex()
    assert app["breakpadId"] == "A3A2A1A0A5A4A7A6A8A9AAABACADAEAF0"


@pytest.mark.slow
def test_firefox_profiler_loads_firefox(mixed):
    weights = readers.firefox_self_weights(convert(mixed, "firefox"))
    assert weights == {stack[-1]: count for stack, count in EXPECTED.items()}


def test_perfetto_imports_firefox(mixed):
    query = """SELECT name, count(*) FROM cpu_profile_stack_sample
        JOIN stack_profile_callsite site ON site.id = callsite_id
        JOIN stack_profile_frame frame ON frame.id = frame_id GROUP BY name"""
    path = convert(mixed, "firefox")
    rows = get_stored_output(path, query).split("\n")
    counts = [row.rsplit(",", 1) for row in rows if row[-1:].isdigit()]
    assert {name[1:-1].replace('""', '"'): int(count) for name, count in counts} == {
        stack[-1]: count for stack, count in EXPECTED.items()
    }


def test_firefox_has_a_track_for_each_thread_of_each_program(unspool):
    trace = Trace().process(7, "sh", start=1).sample("fork")
    trace.process(7, "cc", start=2).sample("late", time=START + 9 * MS)
    trace.sample("early", time=START + 5 * MS).thread(7, "renamed").sample("last")
    trace.write(unspool)
    threads = Firefox(convert(unspool, "firefox")).threads
    assert [(t["pid"], t["name"], t["samples"]["time"]) for t in threads] == [
        ("7", "renamed", [5, 9, 10]),
        ("7.1", "sh", [0]),
    ]


@pytest.mark.parametrize("schema", ["ours", "upstream"])
def test_chromium_decodes(mixed, schema):
    if schema == "upstream":
        message = schemas.upstream("call_stack_profile.proto", "metrics.CallStackProfile")
        profile = schemas.decode(message, convert(mixed, "chromium"))
    else:
        profile = convert_to_chromium(mixed)
    app, bare = md5_prefix("app"), md5_prefix(PRINTABLE.rsplit("/")[-1])
    truncated, read, script, jitted, lost = (
        (md5_prefix(name), 0) for name in ["[truncated]", "read", "script", "jitted", "[lost]"]
    )
    assert readers.chromium_stacks(profile) == {
        ((app, 0x1010), (app, 0x2040)): 30,
        ((app, 0x1010), (app, 0x2020), read): 12,
        ((app, 0x1010), script, jitted, (bare, 0x3500)): 5,
        (truncated, (bare, 0x3130)): 1,
        (truncated, (bare, 0x3110)): 2,
        (lost,): 9,
    }
    assert len(profile.sample) == 6
    assert [module.build_id for module in profile.module_id if module.build_id] == [BUILD_ID.hex()]
    assert (profile.profile_duration_ms, profile.sampling_period_ms) == (250, 1)


def test_chromium_writes_annotations_only_when_they_change(unspool):
    trace = Trace().sample("a").sample("a", phase="startup").sample("b", phase="startup")
    trace.sample("a", phase="running", activities={0: "gc", 31: "io"})
    trace.sample("b", phase="running").sample("a", phase="startup").write(unspool)
    fields = [
        {field.name: value for field, value in sample.ListFields() if field.name != "entry"}
        for sample in convert_to_chromium(unspool).sample
    ]
    assert fields == [
        {"count": 1},
        {"count": 2, "process_phases": 2},
        {"count": 1},
        {"count": 1, "process_phases": 4, "current_activities": 0x80000001},
        {"count": 1, "current_activities": 0},
    ]


def test_chromium_rejects_multiple_processes(unspool):
    trace = Trace().process(7, "make").sample("a").process(9, "cc1").sample("b", count=3)
    trace.write(unspool)
    result = unspool("convert", "--format", "chromium", "-o", "out", check=False)
    assert result.returncode != 0 and not (unspool.directory / "out").exists()
    assert "--pid" in result.stderr and "9 (cc1, 75%), 7 (make, 25%)" in result.stderr
    assert [sample.count for sample in convert_to_chromium(unspool, "--pid", 9).sample] == [3]


def test_perfprofd_names_files_without_build_ids(mixed):
    record = convert_to_perfprofd(mixed)
    main, work, inlining = (("/bin/app", offset) for offset in [0x1010, 0x2020, 0x2040])
    assert readers.perfprofd_stacks(record) == {
        (main, inlining): 30,
        (main, work, "read"): 12,
        (main, "script", "jitted", PRINTABLE): 5,
        ("[truncated]", "plugin"): 3,
        ("[lost]",): 9,
    }
    (bare,) = (info for info in record.symbol_info if info.filename == f"/lib/{PRINTABLE}")
    assert (bare.filename_md5_prefix, bare.min_vaddr) == (md5_prefix(bare.filename), 0x3000)
    assert [(s.name, s.name_md5_prefix, s.addr, s.size) for s in bare.symbols] == [
        ("plugin", md5_prefix("plugin"), 0x2110, 0x21),
        (PRINTABLE, md5_prefix(PRINTABLE), 0x2500, 1),
    ]


@pytest.mark.parametrize("schema", ["ours", "upstream"])
def test_perfprofd_events(mixed, schema):
    if schema == "upstream":
        message = schemas.upstream("perf_data.proto", "quipper.PerfDataProto")
        record = schemas.decode(message, convert(mixed, "perfprofd"), strict=False)
    else:
        record = convert_to_perfprofd(mixed)
    samples = list(readers.perfprofd_samples(record))
    threads = Counter((sample.pid, sample.tid, name) for sample, name, _ in samples)
    assert threads == {(7, 7, "app"): 36, (7, 8, PRINTABLE): 18, (0, 0, None): 5}
    assert sum(frames[0][0] == "[lost]" for _, _, frames in samples) == 9
    assert [(s.sample_time_ns, s.period) for s, _, _ in samples[:2]] == [
        (START, MS),
        (START + MS, MS),
    ]
    assert [(b.filename, b.build_id_hash) for b in record.build_ids] == [("/bin/app", BUILD_ID)]
    assert record.event_types[0].name == "cpu-clock"
    assert record.file_attrs[0].attr.sample_freq == 1000


@pytest.mark.parametrize(
    ("event", "numbers"),
    [
        ("page-faults", {"type": 1, "config": 2}),
        ("r1a8", {"type": 4, "config": 0x1A8}),
        ("sched:sched_wakeup", {"type": 2}),
        ("unheard-of", {}),
    ],
)
def test_perfprofd_numbers_the_event_as_perf_does(unspool, event, numbers):
    Trace().begin(event=event, weight_is_time=0).sample("a").write(unspool)
    attr = convert_to_perfprofd(unspool).file_attrs[0].attr
    assert {key: getattr(attr, key) for key in ("type", "config") if attr.HasField(key)} == numbers


def test_perfprofd_holds_only_known_system_state(unspool):
    trace = Trace().system("load", 1.25).system("load", 1.75).system("cpu", 40.2)
    trace.system("mains", 1).system("booting", 0).sample("a").write(unspool)
    assert {
        f.number: value for f, value in convert_to_perfprofd(unspool).ListFields() if f.number > 33
    } == {
        35: 150,
        37: False,
        38: True,
        39: 40,
    }


def test_labels_are_exported(unspool):
    trace = Trace().label("team", "old").label("team", "db").label("thread", "mine").begin(waits=1)
    trace.process(7, "app", cgroup=CGROUP).thread(8, "worker")
    trace.sample("a", phase="running", activities={1: "gc", 4: "io"}, wait="lock").write(unspool)
    pprof = Pprof(convert(unspool, "pprof"))
    user = {"team": "db", "thread": "mine"}
    assert pprof.labels(pprof.profile.sample[0]) == user | {
        "pid": 7,
        "tid": 8,
        "process": "app",
        "phase": "running",
        "activity": "gc,io",
        "wait": "lock",
        "host": "testhost",
        "cgroup": CGROUP,
        "systemd_unit": UNIT,
        "container_id": CONTAINER,
        "pod_uid": POD,
    }
    otlp = Otlp(convert(unspool, "otlp", "--measure", "off-cpu"))
    ((resource, profile),) = otlp.profiles()
    assert resource == user | {
        "host.name": "testhost",
        "process.linux.cgroup": CGROUP,
        "systemd.unit": UNIT,
        "container.id": CONTAINER,
        "k8s.pod.uid": POD,
    }
    assert otlp.attributes(profile.samples[0].attribute_indices) == {
        "process.pid": 7,
        "thread.id": 8,
        "process.executable.name": "app",
        "thread.name": "worker",
        "unspool.phase": "running",
        "unspool.activity": "gc,io",
        "unspool.wait": "lock",
    }


def test_merged_traces_share_one_clock_and_their_common_labels(unspool):
    for host, start, realtime in [("b", 5 * MS, START + 70 * MS), ("a", 900 * MS, START)]:
        trace = Trace().label("team", "db").label("zone", host)
        trace.begin(host=host, start=start, realtime=realtime).sample("work").write(unspool, host)
    pprof = Pprof(convert(unspool, "pprof", "b", "a"))
    assert pprof.labels(pprof.profile.sample[0]).keys() == {
        "team",
        "pid",
        "tid",
        "process",
        "thread",
    }
    (thread,) = Firefox(convert(unspool, "firefox", "b", "a")).threads
    assert thread["samples"]["time"] == [0, 70]


@pytest.mark.parametrize("measure, kind, ms", [("off-cpu", "off_cpu", 50), ("wall", "wall", 53)])
def test_measure_selects_exported_weights(unspool, measure, kind, ms):
    trace = Trace().begin(waits=1).sample("work", count=3)
    trace.sample("read_[k]", wait="disk", weight=20 * MS, count=2)
    trace.loss(2, wait="lock", weight=10 * MS).write(unspool)
    assert get_totals(unspool, kind, "--measure", measure) == {
        "folded": ms * 1000,
        "chromium": ms * 1000,
        "firefox": ms,
        "pprof": ms * MS,
        "otlp": ms * MS,
        "perfprofd": ms * MS,
    }
    assert Pprof(unspool.directory / "pprof").default == kind
    assert (
        Firefox(unspool.directory / "firefox").threads[0]["samples"]["weightType"] == "tracing-ms"
    )


def test_pprof_separates_functions_that_share_a_name(unspool):
    trace = Trace()
    for file in "a.py", "b.py":
        trace.frame(file, "load", kind="interpreted", file=file).sample("main", file)
    trace.write(unspool)
    stacks = Pprof(convert(unspool, "pprof")).stacks("samples")
    assert stacks == {("main", "load [a.py]"): 1, ("main", "load [b.py]"): 1}


def test_waits_stay_out_of_cpu_totals(unspool):
    Trace().begin(waits=1).sample("work", count=3).sample("a", wait="disk", weight=7).write(unspool)
    assert get_totals(unspool, "samples", "--measure", "cpu") == dict.fromkeys(FORMATS, 3)
    pprof = Pprof(convert(unspool, "pprof"))
    assert [pprof.stacks(kind) for kind in ["samples", "cpu", "off_cpu", "wall"]] == [
        {("work",): 3},
        {("work",): 3 * MS},
        {("a",): 7},
        {("work",): 3 * MS, ("a",): 7},
    ]


def test_symbolize_keeps_the_waits_as_convert_does(unspool):
    trace = Trace().begin(waits=1).sample("work", count=3)
    trace.sample("read", wait="disk", weight=20 * MS).write(unspool)
    unspool("symbolize", "-o", "named.folded")
    folded = (unspool.directory / "named.folded").read_text()
    assert ";read 20000\n" in folded and folded == convert(unspool, "folded").read_text()


def test_other_events_weigh_by_their_count(unspool):
    trace = Trace().begin(event="page-faults", weight_is_time=0, frequency=0, period=10)
    trace.sample("touch", weight=35).sample("touch", count=2).loss(3, weight=31).write(unspool)
    assert get_totals(unspool, "page-faults") == dict.fromkeys(FORMATS, 86)
    assert Pprof(unspool.directory / "pprof").types[1] == ("page-faults", "count")


def test_empty_trace_is_exported(unspool):
    Trace().write(unspool)
    assert get_totals(unspool, "samples") == dict.fromkeys(FORMATS, 0)


@pytest.mark.slow
def test_huge_loss_is_not_expanded(plain_unspool):
    Trace().loss(3_000_000_000).write(plain_unspool)
    (thread,) = Firefox(convert(plain_unspool, "firefox")).threads
    assert sum(thread["samples"]["weight"]) == 3_000_000_000


@pytest.mark.slow
def test_many_stacks_agree(unspool):
    synthesize(unspool, 4000, 2000)
    expected = Counter()
    for stack, count in unspool.stacks().items():
        expected[stack[1:]] += count
    assert Firefox(convert(unspool, "firefox")).stacks() == expected
    assert Pprof(convert(unspool, "pprof")).stacks("samples") == expected
    assert Otlp(convert(unspool, "otlp")).stacks("samples") == expected
    assert readers.perfprofd_stacks(convert_to_perfprofd(unspool)).total() == 4000


@pytest.mark.parametrize(
    "name, format",
    [("a.pb.gz", "pprof"), ("a.pprof", "pprof"), ("a.json.gz", "firefox"), ("a.otlp", "otlp")],
)
def test_extension_selects_format(mixed, name, format):
    mixed("convert", "-o", name)
    assert (mixed.directory / name).read_bytes() == convert(mixed, format).read_bytes()


@pytest.mark.parametrize("format", FORMATS)
def test_a_write_error_is_reported(mixed, format):
    result = mixed("convert", "--format", format, "-o", "/dev/full", check=False)
    assert result.returncode == 1 and "No space left" in result.stderr


@pytest.mark.records
def test_formats_agree_on_a_real_recording(unspool):
    unspool("record", "--", sys.executable, "-c", "sum(range(10**7))")
    count = unspool.stacks().total()
    assert count > 20 and get_totals(unspool, "samples") == dict.fromkeys(FORMATS, count)
    assert "File: python3" in readers.go_pprof(unspool.directory / "pprof", "-top")


@pytest.mark.records
def test_recording_several_processes_as_chromium_keeps_the_busiest(unspool):
    script = f"for power in 6 7; do {sys.executable} -c 'print(sum(range(3 * 10**'$power')))'; done"
    result = unspool(
        "record", "--format", "chromium", "-o", "out", "--", "sh", "-c", script, check=False
    )
    assert result.returncode == 1 and "holds one process" in result.stderr
    profile = schemas.decode(schemas.ours("chromium.CallStackProfile"), unspool.directory / "out")
    assert readers.chromium_stacks(profile).total() > 50
