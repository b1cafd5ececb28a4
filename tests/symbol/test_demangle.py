"""Demangling of current compilers' symbols and of malicious ones, and folded functions."""

import re

import pytest
from harness import PROGRAMS, run

RUST_ESCAPES = dict(zip(["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"], "@*&<>(),", strict=True))


def list_mangled_symbols(file) -> list[str]:
    return re.findall(r"^\w+ [tTW] (_[ZR]\S+)$", run("nm", file).stdout, re.M)


@pytest.mark.parametrize("compiler", ["g++", "clang++-22"])
def test_current_cxx_is_demangled(names, compile_program, compiler):
    # clang uses Debian's libstdc++, which has no <format>.
    flags = ["-DWITH_LIBRARY"] * (compiler == "g++")
    program = compile_program(
        "current_cxx.cc", "-std=c++26", "-O0", "-c", *flags, compiler=compiler
    )
    demangled = names.demangle(*list_mangled_symbols(program))
    assert [name for name in demangled if name.startswith("_Z")] == []
    assert {re.sub(r"\(.*", "", name) for name in demangled} >= {
        "Counter::advance",
        "Counter::forward<Counter&>",
        "Holder<int>::member",
        "Holder<int>::befriended",
        "with_concept<int>",
        "with_clause<int>",
        "with_pack_index<int>",
    }
    assert any(re.match(r"main::.*::operator\(\)<int>\(", name) for name in demangled)


def test_pack_index_keeps_later_substitutions(names):
    symbols = ["_Z1fIJicEEvDyT_Lm1E1aS2_", "_Z1fIJicELm1EEvDyT_T0_"]
    assert names.demangle(*symbols) == [
        "f<int, char>(T ...[1], a, a)",
        "f<int, char, 1ul>(T ...[N])",
    ]


def decode_legacy_rust(name: str) -> str:
    """llvm-cxxfilt prints a legacy symbol as a C++ name, with its hash and its escapes."""
    name = re.sub(r"::h[0-9a-f]{16}$", "", name).replace("..", "::")
    name = re.sub(r"(^|::)_\$", r"\1$", name)
    return re.sub(r"\$(\w+)\$", lambda m: RUST_ESCAPES.get(m[1]) or chr(int(m[1][1:], 16)), name)


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust_names_equal_llvm_cxxfilt(names, tmp_path, flags):
    run("rustc", *flags, PROGRAMS / "inlined.rs", "-o", tmp_path / "program")
    symbols = [
        re.sub(r"(\.llvm)?\.\d+$", "", s) for s in list_mangled_symbols(tmp_path / "program")
    ]
    reference = run("llvm-cxxfilt-22", input="\n".join(symbols)).stdout.splitlines()
    expected = [
        decode_legacy_rust(name) if symbol.startswith("_Z") else name
        for symbol, name in zip(symbols, reference, strict=True)
    ]
    assert len(symbols) > 100
    assert names.demangle(*symbols) == expected


def make_exponential_symbol(name: str) -> str:
    """Each parameter doubles the previous one. The constraint makes libiberty reject it."""
    parameters = "".join(
        f"S1_IS{digit}_S{digit}_E" for digit in "23456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    )
    return f"_Z{len(name)}{name}ITk1CiEvT_1aIiiE{parameters}"


def test_valid_names_follow_hostile_names(names):
    hostile = [make_exponential_symbol(f"f{i}") for i in range(20)]
    unbounded_loop = ["_RNvMINtC1a1bFGzzzzzzzzzz_EuEu1c"] * 20
    valid = ["_Z1fi", "_ZNH1A1fERS_i"] * 1000
    demangled = names.demangle(*hostile, *unbounded_loop, *valid)
    assert demangled == [*hostile, *unbounded_loop, *["f(int)", "A::f(this A&, int)"] * 1000]


@pytest.mark.parametrize("has_dwarf", [False, True])
@pytest.mark.records
def test_undemanglable_symbol_is_named_only_by_dwarf(unspool, tmp_path, has_dwarf):
    symbol = make_exponential_symbol("f")
    source = f"""void spin(void) __asm__("{symbol}");
void spin(void) {{ for (volatile int i = 0; i < 200000000; i++); }}
int main(void) {{ spin(); }}
"""
    run("gcc", *["-g"] * has_dwarf, "-xc", "-", "-o", tmp_path / "app", input=source)
    summary = unspool("record", "--no-kernel", "--", tmp_path / "app").stderr
    expected = "spin" if has_dwarf else symbol
    stacks = unspool.stacks()
    assert stacks.where(lambda stack: stack[-1] == expected).total() > stacks.total() / 2
    assert bool(re.search(r"most others are in \S*/app\b", summary)) != has_dwarf


@pytest.mark.parametrize(
    ("compiler", "linker", "suffix"),
    [("clang-22", "lld", ""), ("clang++-22", "lld", "(unsigned long)"), ("gcc", "mold", "")],
)
@pytest.mark.records
def test_folded_function_name_lists_alternatives(
    unspool, compile_program, compiler, linker, suffix
):
    flags = ["-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all"]
    program = compile_program("folded.c", *flags, compiler=compiler)
    leaves = {stack[-1] for stack in unspool.profile("--no-kernel", "--", program)}
    # mold makes a weak symbol that is not exported local, so nothing marks it as an alias.
    aliased = "allocate [or allocate64]" if linker == "mold" else "allocate"
    assert {f"idle{suffix} [or working{suffix}]", aliased} <= leaves
    assert "[or working" in unspool("report", "--focus", "working").stdout


def test_aliases_in_libc_and_constructor_variants_have_one_name(names, tmp_path):
    libc = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
    source = 'struct A { A(); ~A(); }; A::A() { asm("nop"); } A::~A() {}'
    library = tmp_path / "library"
    run(
        "g++", "-O2", "-shared", "-fPIC", "-fuse-ld=mold", "-xc++", "-", "-o", library, input=source
    )
    for file, expected in (libc, "malloc"), (library, "A::A()"):
        addresses = re.findall(r"^(\w+) [TW] ", run("nm", "-D", file).stdout, re.M)
        found = names.resolve_symbols(file, [int(address, 16) for address in addresses])
        assert expected in found
        assert [name for name in found if "[or" in name] == []
