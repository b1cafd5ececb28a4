"""Go programs: known chains across the runtime's stack switches, and names from its own table."""

import functools
import os
import re
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOT, Stacks, run

SOURCES = PROGRAMS / "go"
RECENT = sorted(str(path) for path in ROOT.glob("build/tools/go-*/bin/go"))
NO_RECENT = pytest.mark.skip(reason="conda-forge's Go is missing: `make deps` needs micromamba")
TOOLCHAINS = [pytest.param("/usr/bin/go", id="debian")] + (
    [pytest.param(path, id=Path(path).parts[-3]) for path in RECENT]
    or [pytest.param(None, id="conda-forge", marks=NO_RECENT)]
)
STRIPPED = "-ldflags=-s -w"
MAIN = ("runtime.goexit", "runtime.main", "main.main")
INTO_C = ("main.viaC", "main._Cfunc_c_leaf", "runtime.cgocall", "runtime.asmcgocall", "c_leaf")
INTO_GO = ("c_calls_back", "goCallback", "crosscall2", "runtime.cgocallback")
ROOTS = re.compile(
    r"runtime\.(goexit|mstart|rt0_go|mcall|morestack|clone)|_rt0_.*|_start|clone3?|thread_start|ld-.*"
)


@pytest.fixture(scope="session", params=TOOLCHAINS)
def build_go(request, tmp_path_factory):
    return make_go_builder(request.param, tmp_path_factory)


def make_go_builder(go, tmp_path_factory, **settings):
    usual = {"PATH": os.environ["PATH"], "GOCACHE": str(ROOT / "build" / "go-cache"), "CC": "gcc"}
    usual |= {"CGO_ENABLED": "1", "GOTOOLCHAIN": "local", "GOPATH": str(ROOT / "build" / "go-path")}

    @functools.cache
    def build(package, *flags):
        program = tmp_path_factory.mktemp("go") / package
        command = [go, "build", "-buildvcs=false", *flags, "-o", program, f"./{package}"]
        run(*command, cwd=SOURCES, env=usual | settings, timeout=600)
        return program

    return build


def record(unspool, program, case, *options, milliseconds=150, under=()) -> Stacks:
    """The program's user frames, without the thread's name and inlined functions."""
    stacks = Stacks()
    recorded = unspool.profile("-F", "4999", *options, "--", *under, program, case, milliseconds)
    ours = recorded.where(lambda stack: stack[0] not in under)
    for stack, weight in ours.without_inlines().items():
        if frames := [frame for frame in stack[1:] if not frame.endswith("_[k]")]:
            stacks[tuple(frames)] += weight
    return stacks


def filter_truncated_at(stacks: Stacks, function: str) -> Stacks:
    return stacks.where(lambda stack: stack[:2] == ("[truncated]", function))


def has_in_order(stack, *chains) -> bool:
    """Returns whether `stack` contains each chain contiguously, the first at the root."""
    pattern = "(;.*)?;".join(re.escape(";".join(chain)) for chain in chains)
    return bool(re.match(pattern + "(;|$)", ";".join(stack)))


def assert_chain(stacks: Stacks, marker_pattern: str, *chains):
    """Asserts that nearly all stacks are complete, and `marker_pattern` implies `chains`."""
    complete = stacks.where(lambda stack: ROOTS.fullmatch(stack[0]))
    assert complete.total() >= 0.99 * stacks.total() - 1, stacks - complete
    seen = stacks.where(lambda stack: re.search(marker_pattern, ";".join(stack)))
    right = seen.where(lambda stack: has_in_order(stack, *chains))
    assert seen.total() >= 5, stacks
    assert right.total() >= 0.99 * seen.total(), Stacks(seen - right)


PURE_CASES = {
    "plain": ("main.leaf", (*MAIN, "main.repeat", "main.plain", "main.leaf")),
    "clock": ("time.now;|main.clock;.*nanotime1;", (*MAIN, "main.repeat", "main.clock")),
    "callers": (
        "^(?!.*mProf_Malloc).*runtime.callers.func1",  # not the heap profiler's
        (*MAIN, "main.repeat", "main.callers"),
        ("runtime.callers", "runtime.systemstack", "runtime.callers.func1"),
    ),
    "grow": (
        "^(?!runtime.goexit;(?!main.grow)).*copystack",  # not another goroutine's
        ("runtime.goexit",),
        ("main.growing", "main.recurse"),
        ("main.recurse", "runtime.morestack", "runtime.newstack"),
    ),
    "fault": (
        "main.leaf",
        (*MAIN, "main.repeat", "main.fault", "main.load", "runtime.sigpanic"),
        ("main.fault.func1", "main.plain", "main.leaf"),
    ),
}

MIXED_CASES = {
    "call": [(*MAIN, *INTO_C)],
    "callback": [MAIN, INTO_GO, ("main.goCallback",), INTO_GO, ("main.goCallback", *INTO_C)],
}


@pytest.mark.parametrize("case", PURE_CASES)
def test_chains_in_a_stripped_program(unspool, build_go, case):
    assert_chain(record(unspool, build_go("chains", STRIPPED), case), *PURE_CASES[case])


def test_signal_handler(unspool, build_go):
    """The runtime sends no signals of its own here: they could come under any other chain."""
    quiet = ("env", "GODEBUG=asyncpreemptoff=1")
    stacks = record(unspool, build_go("chains", STRIPPED), "signal", milliseconds=500, under=quiet)
    assert_chain(stacks, "sigtrampgo", (*MAIN, "main.repeat", "main.signalSelf"))


def test_system_stack_switch_unwinds_at_every_instruction(plain_unspool, build_go):
    stacks = record(plain_unspool, build_go("chains", STRIPPED), "switches", milliseconds=2000)
    assert stacks.where(lambda stack: stack[-1] == "runtime.systemstack").total() >= 5
    assert not filter_truncated_at(stacks, "runtime.systemstack")


def test_deep_goroutine(plain_unspool, build_go):
    stacks = record(plain_unspool, build_go("chains", STRIPPED), "deep", "-F", "999")
    assert_chain(stacks, "main.leaf", (*MAIN, *["main.recurse"] * 3001), ("main.leaf",))


@pytest.mark.parametrize("case", MIXED_CASES)
def test_chains_through_c(unspool, build_go, case):
    assert_chain(record(unspool, build_go("mixed"), case), "qsort", *MIXED_CASES[case])


def test_thread_created_by_c(plain_unspool, build_go):
    stacks = record(plain_unspool, build_go("mixed"), "thread")
    root = stacks.containing("c_thread").most_common(1)[0][0][:1]
    assert_chain(stacks, "qsort", root, ("c_thread", *INTO_GO), ("main.goCallback", *INTO_C))


def test_c_threads_entering_go(plain_unspool, build_go):
    """A C thread acquires and releases an m, and has no g during part of that."""
    stacks = record(plain_unspool, build_go("mixed"), "threads", milliseconds=300)
    root = stacks.containing("c_thread").most_common(1)[0][0][:1]
    assert_chain(stacks, "runtime.needm", root, ("c_thread", *INTO_GO))
    assert not filter_truncated_at(stacks, "runtime.cgocallback")


@pytest.mark.parametrize(
    "flags",
    [
        ("-buildmode=pie", "-ldflags=-w"),
        ("-buildmode=pie", "-ldflags=-w -extldflags=-fuse-ld=lld"),
        ("-tags=tls",),
    ],
    ids=["pie", "lld", "tls"],
)
def test_link_modes(plain_unspool, build_go, flags):
    stacks = record(plain_unspool, build_go("mixed", *flags), "call")
    assert_chain(stacks, "qsort", *MIXED_CASES["call"])


def test_library(plain_unspool, build_go, compile_program):
    library = build_go("mixed", "-buildmode=c-shared")
    stacks = record(plain_unspool, compile_program("go_host.c"), library)
    entry = ("main", "Run", "crosscall2", "runtime.cgocallback")
    assert_chain(stacks, "qsort", ("_start",), entry, ("main.Run", *INTO_C))


def test_library_on_a_thread_with_its_own_signal_stack(plain_unspool, build_go, compile_program):
    """BPF detects this thread only by the TLS offset decoded from the library."""
    library = build_go("mixed", "-buildmode=c-shared")
    host = compile_program("go_host.c", "-DWITH_SIGNAL_STACK")
    plain_unspool("record", "--", host, library, 1000)
    stacks = plain_unspool.stacks("unspool.pftrace", "--from=700ms").without_inlines()
    assert stacks.containing("c_leaf").share("main.Run", *INTO_C) == 1


def test_blocked_thread(plain_unspool, build_go):
    stacks = record(plain_unspool, build_go("mixed"), "thread", "--wall")
    chain = ("runtime.cgocall", "runtime.asmcgocall", "c_starts_thread")
    waiting = stacks.containing("c_starts_thread")
    assert waiting and all(has_in_order(stack, MAIN, chain) for stack in waiting), waiting


def test_short_lived_programs(plain_unspool, build_go):
    script = 'for i in $(seq 30); do "$0" callers 3; done'
    program = build_go("chains", STRIPPED)
    stacks = plain_unspool.profile("-F", "4999", "--", "sh", "-c", script, program)
    switched = stacks.containing("runtime.systemstack", "runtime.callers.func1")
    assert switched.total() >= 20 and switched.share(*MAIN) == 1, switched


@pytest.mark.parametrize("flags", [(STRIPPED,), ()], ids=["stripped", "dwarf"])
def test_lines_and_inlines(plain_unspool, build_go, flags):
    source = (SOURCES / "chains" / "main.go").read_text().splitlines()
    program = build_go("chains", *flags)
    stacks = plain_unspool.profile("--", program, "plain", 100).containing("main.leaf")
    assert stacks.share("main.plain", "main.inlined_[i]", "main.leaf") == 1
    for function, mark in (("main.plain", "outer call"), ("main.inlined", "inner call")):
        line = next(number for number, text in enumerate(source, 1) if mark in text)
        report = plain_unspool("report", "unspool.pftrace", "--lines", function).stdout
        assert re.search(rf"main\.go:{line}\b", report), report


def test_pprof_labels(unspool, build_go):
    unspool("record", "--", build_go("labels", STRIPPED), 25)
    unspool("convert", "unspool.pftrace", "--format", "pprof", "-o", "out.pb.gz")
    command = ("/usr/bin/go", "tool", "pprof", "-symbolize=none", "-traces", "out.pb.gz")
    traces = run(*command, cwd=unspool.directory).stdout
    outer = {"tenant": "größe"}
    nested = outer | {"route": "/a", "long": "x" * 256}
    expected = {"main.outer": outer, "main.nested": nested, "main.inherited": nested}
    expected["main.unlabeled"] = {}
    seen = set()
    for sample in traces.split("-+-"):
        labels = dict(re.findall(r"(tenant|route|long):  (.*)", sample))
        for function in expected.keys() & set(sample.split()):
            # The first samples precede the process's settings.
            assert labels in (expected[function], {})
            if labels == expected[function]:
                seen.add(function)
    assert seen == expected.keys()


def test_no_inline(plain_unspool, build_go):
    stacks = plain_unspool.profile("--no-inline", "--", build_go("chains", STRIPPED), "plain", 100)
    assert stacks.containing("main.leaf").share("main.plain", "main.leaf") == 1
