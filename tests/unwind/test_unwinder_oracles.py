"""Compares the unwinder with libdw's rows, compilers' CFI, and a shadow call stack."""

import json
import platform
import re
from pathlib import Path

import pytest
from harness import run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
LIBC = {
    "x86-64": LIBRARIES / "libc.so.6",
    "x86-32": Path("/usr/lib32/libc.so.6"),
    "arm64": Path("/usr/aarch64-linux-gnu/lib/libc.so.6"),
}

# Slightly above the shares that every 41st function of Debian 12's libc gives.
MAX_WRONG_SHARE = {
    "x86-64": {"leaves": 0.004, "returns": 0.011},
    "x86-32": {"leaves": 0.001, "returns": 0.024},
    "arm64": {"leaves": 0.001, "returns": 0.004},
}
MIN_RIGHT_SHARE = 0.96
THROW_CHAIN = ("catch_exception", "forward_call", "run_cleanup", "throw_exception")


def run_tool(unspool, tool, *arguments):
    result = run(unspool.tool(tool), *arguments)
    return json.loads(result.stdout), result.stderr[:2000]


def count_fdes(path):
    return len(re.findall(" FDE ", run("readelf", "-wNf", path).stdout))


def assert_rows_agree(unspool, path, functions):
    counts, differences = run_tool(unspool, "unwind_rows", path)
    assert counts["differences"] == 0, differences
    assert counts["functions"] == functions


@pytest.mark.parametrize("path", [*LIBC.values(), LIBRARIES / "libstdc++.so.6"], ids=str)
def test_every_row_agrees_with_libdw(unspool, path):
    assert_rows_agree(unspool, path, count_fdes(path))


def test_rows_of_large_library_match_libdw(plain_unspool):
    library = LIBRARIES / "libLLVM-22.so"
    counts, differences = run_tool(plain_unspool, "unwind_rows", library)
    assert counts["differences"] == 0, differences
    assert counts["functions"] > 50_000


def test_rows_without_search_table_match_libdw(unspool, compile_program):
    program = compile_program("unwind_tour.c", "-static")
    assert "GNU_EH_FRAME" not in run("readelf", "-l", program).stdout
    assert_rows_agree(unspool, program, count_fdes(program))


def test_rows_without_section_headers_match_libdw(unspool, tmp_path):
    stripped = tmp_path / "libc.so"
    run("llvm-objcopy", "--strip-sections", LIBC["x86-64"], stripped)
    assert_rows_agree(unspool, stripped, count_fdes(LIBC["x86-64"]))


@pytest.mark.parametrize("arch", LIBC)
def test_inferred_rows_match_compiler_cfi(plain_unspool, arch):
    """Measures rows in isolation. In a real walk, an uncertain row's caller is also checked."""
    counts, _ = run_tool(plain_unspool, "unwind_inference", LIBC[arch], 41)
    for kind, sites in counts.items():
        compared = sites["right"] + sites["wrong"] + sites["none"]
        assert compared > 200
        assert sites["wrong_unchecked"] == 0, counts
        assert sites["wrong"] / compared <= MAX_WRONG_SHARE[arch][kind], counts
        assert sites["right"] / compared >= MIN_RIGHT_SHARE, counts


def check_steps(unspool, program, threads=2, falsely_complete=0):
    counts, faults = run_tool(unspool, "unwind_stepper", program)
    assert (counts["status"], counts["threads"]) == (0, threads)
    assert counts["wrong"] == 0, faults
    assert counts["falsely_complete"] <= falsely_complete, faults
    assert counts["truncated"] == 0, faults
    assert counts["in_transit"] < counts["steps"] / 200


@pytest.mark.parametrize(
    "flags",
    [
        "-static-pie",
        "-fuse-ld=lld -Wl,-z,lazy",
        "-fuse-ld=mold -Wl,-z,lazy -fno-asynchronous-unwind-tables",
    ],
)
def test_each_step_unwinds_with_glibc(plain_unspool, compile_program, flags):
    check_steps(plain_unspool, compile_program("unwind_tour.c", *flags.split()))


def test_each_step_unwinds_in_clang_code_without_cfi(plain_unspool, compile_program):
    flags = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    check_steps(plain_unspool, compile_program("unwind_tour.c", *flags, compiler="clang-22"))


def test_each_step_unwinds_in_32_bit_program(plain_unspool, compile_program):
    # The CFI of _start also covers a helper of two instructions that it calls.
    check_steps(plain_unspool, compile_program("unwind_tour.c", "-m32"), falsely_complete=2)


def test_each_step_unwinds_with_dynamic_musl(plain_unspool, compile_program):
    check_steps(plain_unspool, compile_program("unwind_tour.c", compiler="musl-gcc"))


def test_each_step_unwinds_with_static_musl(unspool, compile_program):
    check_steps(unspool, compile_program("unwind_tour.c", "-static", compiler="musl-gcc"))


def test_each_step_unwinds_during_exception(plain_unspool, compile_program):
    check_steps(plain_unspool, compile_program("unwind_throw.cc", "-static-pie"), threads=1)


@pytest.mark.records
def test_stacks_are_correct_while_exceptions_are_thrown(plain_unspool, compile_program):
    program = compile_program("unwind_throw_loop.cc")
    stacks = plain_unspool.profile("--no-inline", "--no-kernel", "-F", 5000, "--", program)
    throwing = stacks.where(lambda stack: any(name.startswith("_Unwind_") for name in stack))
    assert throwing.total() > 500, stacks
    for stack in throwing:
        assert stack[1] == "_start", stack
        callers = tuple(name for name in stack if name in THROW_CHAIN)
        assert callers and callers == THROW_CHAIN[: len(callers)], stack
