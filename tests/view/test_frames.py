"""--frames and the main caller, on synthetic stacks of each runtime."""

import pytest
from traces import MS, Trace
from viewing import get_self_ms, index_rows, run_failing, run_json

LIBC = "/usr/lib/libc.so.6"
EXTENSION = "/opt/extension.so"
# A module of each runtime, the kind of its language frames, and the name of a generated stub.
RUNTIMES = [
    ("/usr/bin/python3.11", "interpreted", None),
    ("/opt/lib/libpython3.14t.so.1.0", "interpreted", None),
    ("/usr/lib/libruby-3.1.so.3.1.2", "interpreted", None),
    ("/usr/sbin/php-fpm8.2", "interpreted", None),
    ("/usr/lib/jvm/lib/server/libjvm.so", "jit", "I2C/C2I adapters"),
    ("/usr/bin/node", "interpreted", "[V8 stub]"),
]
STARTUP = ("start_thread", "run_main")


def create_trace(runtime="/usr/bin/python3.11", language_kind="interpreted") -> Trace:
    trace = Trace().module("runtime", runtime).module("libc", LIBC).module("extension", EXTENSION)
    modules = {
        "runtime": ["run_main", "call_function", "get_item", "collect", "mark"],
        "libc": ["start_thread", "read"],
        "extension": ["multiply"],
    }
    functions = [(module, name) for module, names in modules.items() for name in names]
    for address, (module, name) in enumerate(functions, 1):
        trace.frame(name, name, module=module, address=16 * address)
    for name in "outer", "inner":
        trace.frame(name, name, kind=language_kind, file="program", line=1)
    return trace


def convert_stacks(unspool, *options) -> dict:
    """Returns milliseconds by stack, without the thread's name and the suffixes of JIT frames."""
    stacks = unspool.stacks("unspool.pftrace", *options)
    unit = min(stacks.values())
    return {
        " ".join(stack[1:]).replace("_[j]", ""): weight // unit for stack, weight in stacks.items()
    }


def get_main_callers(unspool, *options) -> dict:
    rows = run_json(unspool, "report", *options)["functions"]
    return {row["function"]: row["main_caller"] for row in rows if row["self"]}


@pytest.mark.parametrize(("runtime", "language_kind", "stub"), RUNTIMES)
def test_runtime_internals_are_folded_and_skipped(unspool, runtime, language_kind, stub):
    trace = create_trace(runtime, language_kind)
    stubs = ["stub"] if stub else []
    if stub:
        trace.frame("stub", stub, kind="jit")
    call = (*STARTUP, "outer", "call_function", *stubs)
    trace.sample(*call, "inner").sample(*call, "inner", "get_item", count=2)
    trace.sample(*call, "multiply", "call_function", "inner", "read", "vfs_read_[k]")
    trace.sample(*call, "multiply").sample(*STARTUP, "outer")
    trace.sample("start_thread", "collect", "mark").write(unspool)
    assert convert_stacks(unspool, "--frames", "language") == {
        "outer": 1,
        "outer inner": 3,
        "outer multiply": 1,
        "outer multiply inner read": 1,
        "start_thread collect mark": 1,
    }
    assert get_main_callers(unspool) == {
        "outer": None,
        "inner": "outer",
        "get_item": "inner",
        "multiply": "outer",
        "vfs_read": "read",
        "mark": "collect",
    }


def test_programs_with_similar_names_are_not_runtimes(unspool):
    for path in "/usr/bin/python-server", "/opt/node_exporter", "/opt/php/server":
        create_trace(path).sample("outer", "get_item").write(unspool)
        assert convert_stacks(unspool, "--frames", "language") == {"outer get_item": 1}


def test_embedded_runtime_is_recognized_by_function_name(unspool):
    create_trace().sample("main", "_PyEval_Vector", "outer", "draw").write(unspool)
    assert convert_stacks(unspool, "--frames", "language") == {"main outer draw": 1}


def test_user_drops_only_kernel_frames(unspool):
    trace = create_trace().sample(*STARTUP, "outer", "read", "vfs_read_[k]", "copy_[k]")
    trace.sample("[truncated]", "read", "vfs_read_[k]", status=2)
    trace.sample("main", "[truncated]", "copy_[k]", status=15)
    trace.sample("kthread_[k]", status=1).write(unspool)
    assert convert_stacks(unspool, "--frames", "USER") == {
        "start_thread run_main outer read": 1,
        "[truncated] read": 1,
        "main": 1,
        "[kernel]": 1,
    }
    assert run_json(unspool, "report", "--frames", "user")["truncated"] == 1
    assert convert_stacks(unspool, "--frames", "all") == convert_stacks(unspool)


def test_filters_match_frames_that_are_not_shown(unspool):
    create_trace().sample("outer", "get_item").sample("inner").write(unspool)
    report = run_json(unspool, "report", "--frames", "language", "--focus", "get_item")
    assert get_self_ms(report) == {"outer": 1}


def test_converted_trace_keeps_folded_stacks_after_tables_are_cleared(unspool):
    trace = create_trace().sample("outer", "get_item").clear().sample("inner", "read")
    trace.write(unspool)
    unspool("convert", "--frames", "language", "-o", "folded.pftrace")
    assert get_self_ms(run_json(unspool, "report", "folded.pftrace")) == {"outer": 1, "read": 1}


def test_diff_attributes_internals_to_language_frames(unspool):
    create_trace().sample("outer", "get_item", count=2).write(unspool, "before.pftrace")
    create_trace().sample("outer", "mark", count=5).write(unspool, "after.pftrace")
    result = run_json(unspool, "diff", "before.pftrace", "after.pftrace", "--frames", "language")
    rows = index_rows("function", result["functions"])
    assert set(rows) == {"outer"} and rows["outer"]["self_change"] == 3 * MS


@pytest.mark.parametrize("command", ["report", "diff", "convert", "top"])
def test_unknown_frame_set_is_rejected(unspool, command):
    message = run_failing(unspool, command, "--frames", "python")
    assert "--frames: expected all, user or language, got 'python'" in message
