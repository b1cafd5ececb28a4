"""Duplicate, corrupt, open and compressed inputs; time specs; function patterns; output names."""

import gzip
import shutil

import pytest
from traces import MS, START, Trace
from viewing import get_self_ms, run_failing, run_json

SECOND = 1000 * MS
UNIX_TIME = 1799216960  # 2027-01-06 06:29:20 UTC


def create_trace(start_second=0) -> Trace:
    """Two processes, each with one sample a second for ten seconds."""
    trace = Trace().begin(realtime=(UNIX_TIME + start_second) * SECOND)
    for pid, function in (7, "first"), (9, "second"):
        trace.process(pid, "app")
        for second in range(10):
            trace.sample(function, time=START + second * SECOND)
        trace.flush()
    return trace.end(time=START + 10 * SECOND)


def test_duplicate_samples_count_once(unspool):
    path = create_trace().write(unspool, "a")
    create_trace(100).write(unspool, "b")
    shutil.copy(path, unspool.directory / "copy")
    (unspool.directory / "concatenated").write_bytes(path.read_bytes() * 2)
    unspool("convert", "a", "--pid", "7", "-o", "pid7")
    unspool("convert", "a", "--pid", "9", "-o", "pid9")
    unspool("convert", "a", "--from", "5", "--format", "perfetto-streaming", "-o", "tail")
    unspool("convert", "a", "a", "b", "-o", "merged")
    expected = run_json(unspool, "report", "a")
    for inputs in ["a", "a"], ["a", "copy"], ["concatenated"], ["tail", "a"]:
        assert run_json(unspool, "report", *inputs) == expected, inputs
    for inputs in ["pid7", "pid9"], ["pid7", "a", "pid9"]:
        assert get_self_ms(run_json(unspool, "report", *inputs)) == {"first": 10, "second": 10}
    assert run_json(unspool, "report", "merged", "b")["samples"] == 40
    with path.open() as stdin:
        assert run_json(unspool, "report", "-", "a", stdin=stdin) == expected
    assert "copy repeats 20 samples" in unspool("report", "a", "copy").stderr


def test_directory_includes_open_compressed_and_corrupt_files(unspool):
    create_trace().write(unspool, "a.pftrace")
    compressed = create_trace(10).write(unspool, "b.pftrace.gz")
    compressed.write_bytes(gzip.compress(compressed.read_bytes()))
    partial = create_trace(20).write(unspool, ".unspool-20270106T062940.000Z.partial")
    partial.write_bytes(partial.read_bytes()[:-3])
    corrupt = create_trace(30).write(unspool, "c.pftrace")
    corrupt.write_bytes(corrupt.read_bytes()[:-4] + b"\xff" * 4)
    assert run_json(unspool, "report", ".")["samples"] == 80
    assert run_json(unspool, "report", ".", "--from", "-2.5s")["samples"] == 6
    assert "c.pftrace: it is corrupt" in unspool("report", ".").stderr
    assert "corrupt" in run_failing(unspool, "report", "c.pftrace")


def test_time_specs(unspool, monkeypatch):
    monkeypatch.setenv("TZ", "EAST-1")
    path = create_trace().write(unspool)
    for time_spec in (
        "1799216967",
        "@1799216966.5",
        "-3s",
        "07:29:27",
        "06:29:27 UTC",
        "2027-01-06 06:29:27 UTC",
        "2027-01-06 07:29:27 +0100",
        "20270106T062927.000Z",
        "spool/unspool-20270106T062927.000Z.pftrace",
    ):
        assert run_json(unspool, "report", "--to", time_spec)["samples"] == 14, time_spec
    for time_spec in "0:01", "00:01":
        assert "write 0m1s for an offset" in run_failing(unspool, "report", "--from", time_spec)
    assert run_json(unspool, "report", "--from", "7:29")["samples"] == 20
    with path.open() as stdin:
        assert "regular file" in run_failing(unspool, "report", "-", "--from", "-3s", stdin=stdin)


@pytest.mark.parametrize("name", ["x.json", "x.TXT", "x.pftrace.gz"])
def test_extension_of_another_file_type_is_refused(unspool, name):
    create_trace().write(unspool)
    assert ".json.gz (firefox)" in run_failing(unspool, "convert", "-o", name)
    assert not (unspool.directory / name).exists()
    unspool("convert", "--format", "folded", "-o", name)


def test_functions_are_selected_by_plain_names_and_scoped_patterns(unspool):
    names = {
        "Sema::*": ["clang::Sema::check(int)", "clang::Sema::act()"],
        "geo::spread": ["geo::spread@geo(int)"],
        "Shape::area": ["geo::Shape@geo.core:part::area() const"],
        "fetch": ["app::fetch", "app::fetch::{{closure}}"],
        "app::serve": ["app::serve::<u8>::{closure#0}"],
        "Point::drop": ["<app::Point as core::ops::drop::Drop>::drop"],
        "NotSema::run": ["NotSema::run()"],
    }
    trace = Trace().process(7, "app")
    for functions in names.values():
        for function in functions:
            trace.sample(function)
    trace.write(unspool)
    for pattern, expected in names.items():
        assert set(get_self_ms(run_json(unspool, "report", "--focus", pattern))) == set(expected)
