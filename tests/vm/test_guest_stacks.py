"""Known call chains on each kernel and architecture."""

import pytest
from e2e.test_unwinding import PLAIN, TRUNCATED, assert_complete_stacks

SIGNING = ["none", "pac-ret+leaf", "pac-ret+b-key"]


@pytest.fixture
def record(unspool, compile_program):
    def record(case, *flags, options=()):
        program = compile_program("kernel_cases.c", *flags)
        return unspool.profile("--no-inline", *options, "--", program, case)

    return record


def assert_callers(stacks, *chain):
    """Asserts that every sample in the last function of `chain` has all of `chain`."""
    found = stacks.containing(chain[-1])
    assert found and found == found.containing(*chain), found or stacks


@pytest.mark.short
def test_known_chains(unspool, compile_program):
    """One recording, since loading takes most of the time under emulation."""
    program = compile_program("unwind_cases.c")
    cases = "plain alternate_in_thread read_clock call_library"
    script = f"for case in {cases}; do {program} $case; done"
    stacks = unspool.profile("--no-inline", "--", "sh", "-c", script)

    # At a thread's exit, its stack is unmapped while the kernel splits the huge page that holds it.
    program_stacks = stacks.where(
        lambda stack: stack[0] == program.name and "__split_huge_pmd_[k]" not in stack
    )
    assert not program_stacks.containing(TRUNCATED), program_stacks.containing(TRUNCATED)
    handling = program_stacks.containing("handler", "spin")
    assert handling == handling.containing("thread_main", "alternate", "interrupted"), handling
    for chain in (PLAIN, ("handler", "spin"), ("main", "read_clock"), ("main", "call_library")):
        assert 150 < program_stacks.containing(*chain).total() < 250, program_stacks


def check_short_calls(stacks):
    chain = ("main", "short_calls", "with_sized_frame", "with_frame", "leaf")
    assert not stacks.containing(TRUNCATED), stacks.containing(TRUNCATED)
    assert_complete_stacks(stacks, *chain[:2])
    for depth in range(3, len(chain) + 1):
        assert_callers(stacks, *chain[:depth])


@pytest.mark.short
def test_prologues_and_leaves(record):
    check_short_calls(record("short_calls"))


@pytest.mark.arm64_only
@pytest.mark.parametrize("cfi", ["-fasynchronous-unwind-tables", "-fno-asynchronous-unwind-tables"])
@pytest.mark.parametrize("signing", SIGNING)
def test_signed_return_addresses(record, signing, cfi):
    flags = (f"-mbranch-protection={signing}", "-fno-unwind-tables", cfi)
    check_short_calls(record("short_calls", *flags))


@pytest.mark.short
def test_system_calls_and_faults(record):
    stacks = record("system_calls")
    assert_complete_stacks(stacks, "main", "system_calls", "map_and_touch")
    in_kernel = stacks.containing("system_calls").where(lambda stack: stack[-1].endswith("_[k]"))
    assert in_kernel.total() > stacks.total() / 2, stacks
    faults = in_kernel.containing("handle_mm_fault_[k]")
    assert faults and faults == faults.containing("map_and_touch", "touch"), faults
    unmapping = in_kernel.containing("__vm_munmap_[k]")
    assert unmapping and unmapping == unmapping.containing("map_and_touch", "munmap"), unmapping


def test_entering_and_leaving_signal_handlers(record):
    stacks = record("signals", options=["-F", 4999])
    assert_complete_stacks(stacks, "main", "signals")
    # For a few instructions, the kernel has replaced only some of the registers.
    assert stacks.share(TRUNCATED) < 0.02, stacks.containing(TRUNCATED)


def test_forked_child(record):
    assert_complete_stacks(
        record("forked"), "main", "forked", "fork_under_wide_frame", "short_calls"
    )


def assert_nearly_all_complete(stacks):
    assert stacks.total() > 300, stacks
    assert stacks.share(TRUNCATED) < 0.002, stacks.containing(TRUNCATED)


def test_short_processes(unspool):
    script = "for i in $(seq 40); do /usr/bin/sort /proc/self/maps >/dev/null; done"
    stacks = unspool.profile("--no-inline", "--", "sh", "-c", script)
    assert_nearly_all_complete(stacks.where(lambda stack: stack[0] == "sort"))


def test_distribution_program_has_complete_stacks(unspool):
    script = "import re\nfor i in range(150): re.compile(f'(a|b{i})*[c-x]+' * 3)"
    assert_nearly_all_complete(
        unspool.profile("--no-inline", "--", "/usr/bin/python3", "-c", script)
    )


@pytest.mark.arm64_only
@pytest.mark.parametrize("format", ["folded", "html", "svg"])
def test_conversion_is_identical_on_both_architectures(unspool, record, format):
    record("system_calls")
    unspool.guest.run("unspool", "convert", "-o", f"guest.{format}", cwd=unspool.directory)
    unspool("convert", "-o", f"host.{format}")
    guest, host = (unspool.directory / f"{side}.{format}" for side in ("guest", "host"))
    assert guest.read_text() == host.read_text()
