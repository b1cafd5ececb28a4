"""Known call chains, recorded from programs without frame pointers."""

import platform
import shutil

import pytest
from harness import run

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")

TRUNCATED = "[truncated]"
PLAIN = ("main", "plain", "middle", "spin")


@pytest.fixture
def record(compile_program):
    def record(unspool, case, *flags, options=(), compiler=None):
        program = compile_program("unwind_cases.c", *flags, compiler=compiler)
        return unspool.profile("--no-inline", *options, "--", program, case)

    return record


def get_samples_in(stacks, function):
    """Returns the samples that contain `function`, and asserts that they are the majority."""
    found = stacks.containing(function)
    assert found.total() > max(50, stacks.total() / 2), stacks
    return found


def assert_complete_stacks(stacks, *chain, root="_start"):
    """Asserts that every sample containing `chain[-1]` has all of `chain`, and `root`."""
    found = get_samples_in(stacks, chain[-1])
    assert found.containing(*chain) == found, found
    assert not found.containing(TRUNCATED), found
    assert not root or all(stack[1] == root for stack in found), found


@pytest.mark.parametrize(
    ("case", "frames"),
    [
        ("wide", ["wide_frame"] * 20),
        ("deep", ["small_frame"] * 5000),
        ("huge", []),
        ("holes", []),
        ("ends_in_call", ["spin_and_exit"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_large_and_unusual_stacks_are_complete(unspool, record, case, frames):
    assert_complete_stacks(record(unspool, case), "main", case, *frames, "spin")


def test_stack_above_size_limit_is_marked_truncated(plain_unspool, record):
    stacks = record(plain_unspool, "wide", options=["--max-stack-size", "16K"])
    for stack in get_samples_in(stacks, "spin"):
        assert stack[1:3] == (TRUNCATED, "wide_frame")
        assert "main" not in stack


BUILDS = {
    "glibc": ((), None),
    "static": (("-static",), None),
    "static-pie": (("-static-pie",), None),
    "musl": ((), "musl-gcc"),
    "static-musl": (("-static",), "musl-gcc"),
    "32-bit": (("-m32",), None),
    "no-cfi": (("-fno-asynchronous-unwind-tables", "-fno-unwind-tables"), None),
}


def parametrize_builds(*names):
    marked = [pytest.param(*BUILDS[n], id=n, marks=[x86_only] * (n == "32-bit")) for n in names]
    return pytest.mark.parametrize(("flags", "compiler"), marked)


def get_main_root(compiler):
    """On arm64, musl's _start only jumps, and so leaves no frame."""
    return None if compiler and platform.machine() != "x86_64" else "_start"


@parametrize_builds(*BUILDS)
def test_main_thread_stack_is_complete(plain_unspool, record, flags, compiler):
    stacks = record(plain_unspool, "plain", *flags, compiler=compiler)
    assert_complete_stacks(stacks, *PLAIN, root=get_main_root(compiler))


@parametrize_builds("glibc", "musl", "static-musl", "32-bit")
def test_secondary_thread_stack_is_complete(plain_unspool, record, flags, compiler):
    stacks = record(plain_unspool, "threaded", *flags, compiler=compiler)
    assert_complete_stacks(stacks, "thread_main", *PLAIN[1:], root=None)
    # clone, and the C library's start of a thread
    assert {stack.index("thread_main") for stack in stacks.containing("spin")} == {3}, stacks


@parametrize_builds("glibc", "musl", "32-bit")
@pytest.mark.parametrize(
    ("case", "callers"),
    [
        ("interrupted", ("main",)),
        ("alternate", ("main", "alternate")),
        ("alternate_in_thread", ("thread_main", "alternate")),
    ],
    ids=["same-stack", "alternate-stack", "alternate-stack-in-thread"],
)
def test_signal_handler_keeps_callers(plain_unspool, record, case, callers, flags, compiler):
    stacks = record(plain_unspool, case, *flags, compiler=compiler)
    assert_complete_stacks(stacks, "handler", "spin", root=None)
    handling = stacks.containing("spin")
    assert handling.containing(*callers, "interrupted") == handling, handling


@parametrize_builds("glibc", "32-bit")
def test_fiber_stack_starts_at_fiber_root(plain_unspool, record, flags, compiler):
    stacks = record(plain_unspool, "fiber", *flags)
    assert_complete_stacks(stacks, *PLAIN[1:], root=None)
    assert {stack.index("plain") for stack in stacks.containing("spin")} == {2}, stacks


@x86_only
def test_fiber_without_root_has_no_caller(plain_unspool, record):
    for stack in get_samples_in(record(plain_unspool, "bare_fiber"), "spin"):
        assert stack[1:5] == (TRUNCATED, "ends_in_call", "spin_and_exit", "spin")


@x86_only
def test_fiber_that_returns_to_an_exit_call_is_complete(unspool, record):
    stacks = record(unspool, "exiting_fiber")
    assert_complete_stacks(stacks, "start_exiting_fiber", *PLAIN[1:], root="start_exiting_fiber")


LINKED_CHAIN = ("linked", "call_on_stack", "on_heap_stack", "call_on_stack", "on_system_stack")
SEGMENTED_CHAIN = ("segmented", "call_on_segment", "middle")


@x86_only
@pytest.mark.parametrize(
    ("case", "chain"),
    [
        ("linked", ("main", *LINKED_CHAIN)),
        ("linked_in_thread", ("thread_main", *LINKED_CHAIN)),
        ("segmented", ("main", *SEGMENTED_CHAIN)),
        ("segmented_in_thread", ("thread_main", *SEGMENTED_CHAIN)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_cfi_is_followed_to_another_stack(unspool, compile_program, case, chain):
    """Samples are truncated only until the first one has been unwound."""
    stacks = unspool.profile("--no-inline", "--", compile_program("unwind_cases.c"), case, 1200)
    spinning = get_samples_in(stacks, "spin")
    complete = spinning.where(lambda stack: TRUNCATED not in stack)
    assert complete.total() > spinning.total() / 2, spinning
    assert complete.containing(*chain, "spin") == complete, complete


@x86_only
def test_assembly_with_unusual_or_missing_cfi_is_unwound(unspool, record):
    stacks = record(unspool, "assembly")
    assert_complete_stacks(stacks, "main", "assembly")
    for chain in (["cfa_in_r11"], ["cfa_in_expression"], ["bare_caller", "bare_leaf"]):
        found = stacks.containing(chain[-1])
        assert found.total() > 10, stacks
        assert found.containing("main", "assembly", *chain) == found, found


@x86_only
def test_generated_code_between_native_frames_is_unwound(plain_unspool, record):
    stacks = record(plain_unspool, "generated")
    assert_complete_stacks(stacks, "middle", "spin")
    for stack in stacks.containing("spin"):
        assert stack[stack.index("middle") - 3 :][:2] == ("main", "generated")


@pytest.mark.parametrize(
    "flags",
    [
        "-Wl,-z,lazy",
        pytest.param("-Wl,-z,now,-z,ibtplt -fcf-protection", marks=x86_only),
        "-fuse-ld=lld",
        "-fuse-ld=mold",
    ],
)
def test_plt_stack_is_complete(plain_unspool, record, flags):
    stacks = record(plain_unspool, "call_library", *flags.split())
    assert_complete_stacks(stacks, "main", "call_library")
    in_library = stacks.where(lambda stack: any("pthread_attr_destroy" in name for name in stack))
    assert in_library and in_library.containing("main", "call_library") == in_library, in_library
    assert stacks.containing(TRUNCATED).total() <= 1, stacks


@parametrize_builds("glibc", "musl", "32-bit")
def test_vdso_stack_is_complete(plain_unspool, record, flags, compiler):
    stacks = record(plain_unspool, "read_clock", *flags, compiler=compiler)
    assert_complete_stacks(stacks, "main", "read_clock", root=get_main_root(compiler))
    assert stacks.containing(TRUNCATED).total() <= 1, stacks


@x86_only
@pytest.mark.parametrize("location", ["own", "compressed", "separate"])
def test_debug_frame_is_used(unspool, compile_program, tmp_path, location):
    """The CFA of this leaf cannot be inferred from its code, so only .debug_frame gives it."""
    flags = ("-g", "-fno-asynchronous-unwind-tables")
    program = shutil.copy(compile_program("unwind_cases.c", *flags), tmp_path / "program")
    if location == "compressed":
        run("objcopy", "--compress-debug-sections=zlib", program)
    if location == "separate":
        run("objcopy", "--only-keep-debug", program, tmp_path / "program.debug")
        run("objcopy", "-g", f"--add-gnu-debuglink={tmp_path / 'program.debug'}", program)
    stacks = unspool.profile("--no-inline", "--", program, "assembly")
    found = stacks.containing("cfa_in_expression")
    assert found.total() > 10, stacks
    assert found.containing("main", "assembly", "cfa_in_expression") == found, found
