"""Phases and activities: inferred from stacks, or set through annotate.h."""

import json
import subprocess

import perfetto
import pytest
from harness import ROOT, require_program, run, start_process
from recording import TRACE

FLUSH = "flush \x1b[2J<b>"


def count_spin_samples(stacks, function: str) -> int:
    """Counts samples in spin() under `function`: only those are always inside its activity."""
    return stacks.containing(function).containing("spin").total()


def assert_filter_keeps(unspool, function: str, *filters):
    expected = count_spin_samples(unspool.stacks(), function)
    assert expected > 20
    assert count_spin_samples(unspool.stacks(TRACE, *filters), function) >= 0.99 * expected


@pytest.mark.parametrize(
    ("flags", "compiler"), [((), "gcc"), (("-static",), "gcc"), (("-static",), "musl-gcc")]
)
def test_phases_are_inferred(unspool, compile_program, flags, compiler):
    unspool("record", "--no-inline", "--", compile_program("lifetime.c", *flags, compiler=compiler))
    for function, phase in ("construct", "startup"), ("main", "running"), ("clean_up", "shutdown"):
        assert_filter_keeps(unspool, function, "--phase", phase)


def test_exec_and_dynamic_loader_are_in_startup_phase(unspool):
    unspool("record", "--no-inline", "--", "sh", "-c", "for i in $(seq 2000); do /bin/true; done")
    loading = unspool.stacks().containing("_dl_start").total()
    assert (
        loading
        and unspool.stacks(TRACE, "--phase", "startup").containing("_dl_start").total() == loading
    )
    assert unspool.stacks(TRACE, "--phase", "shutdown").share("do_exit_[k]") > 0.5


@pytest.mark.parametrize("flags", [(), ("-m32",), ("-static",)], ids=["64-bit", "32-bit", "static"])
def test_sample_activity_matches_stack(unspool, compile_program, flags):
    unspool("record", "--no-inline", "--", compile_program("annotated.c", *flags), 0.7)
    assert_filter_keeps(unspool, "compact", "--activity", "compaction")
    assert_filter_keeps(unspool, "flush_and_compact", "--activity", FLUSH)
    assert_filter_keeps(unspool, "load_configuration", "--phase", "startup")
    assert_filter_keeps(unspool, "run_unannotated", "--phase", "running")
    assert not count_spin_samples(
        unspool.stacks(TRACE, "--activity", "compaction"), "run_unannotated"
    )
    assert "\x1b" not in unspool("report", "--by", "activity").stdout


def test_library_activity_is_recorded_after_attach(unspool, compile_program):
    library = compile_program("annotated.c", "-DLIBRARY", "-shared", "-fPIC")
    program = compile_program("annotated.c")
    with start_process(program, 60, library, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        unspool("record", "--no-inline", "-p", process.pid, "-d", 2)
    assert_filter_keeps(unspool, "index_documents", "--activity", "indexing")
    assert_filter_keeps(unspool, "compact", "--activity", "compaction")


@pytest.mark.parametrize("launcher", [(), ("/lib64/ld-linux-x86-64.so.2",)])
def test_stripped_program_has_annotations(unspool, compile_program, launcher):
    unspool("record", "--", *launcher, compile_program("annotated.c", "-s"), 0.7)
    running_total = unspool.stacks(TRACE, "--phase", "running").total()
    compacting = unspool.stacks(TRACE, "--activity", "compaction").total()
    assert compacting / running_total == pytest.approx(2 / 3, abs=0.15)
    assert "compaction" in json.dumps(
        json.loads(unspool("report", "--by", "activity", "--json").stdout)
    )


@pytest.mark.parametrize(
    "compiler", [("gcc", "-xc", "-std=c99"), ("g++", "-xc++", "-std=c++11"), ("clang", "-xc++")]
)
def test_header_compiles_without_warnings(compiler):
    source = """#include <unspool/annotate.h>
int main(void) { unspool_begin(UNSPOOL_ACTIVITY("a")); UNSPOOL_SPAN_END("b"); return 0; }
"""
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT / 'include'}"]
    assert not run(*compiler, *strict, "-fsyntax-only", "-", input=source).stderr


def test_perfetto_shows_annotations_as_slices(unspool, compile_program):
    require_program("trace_processor_shell")
    unspool("record", "--", compile_program("annotated.c"), 0.4)
    assert not perfetto.problems(unspool.directory / TRACE)
    names = {name for [name] in perfetto.query(unspool.directory / TRACE, "select name from slice")}
    assert {"startup", "running", "compaction"} <= names
