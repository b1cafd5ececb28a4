"""Function names from symbol tables, and their demangled form."""

import lzma
import re

import pytest
from harness import run
from name_oracle import build_many_functions

LIBRARY = ("-shared", "-fPIC")
X86 = ("-m64", "-m32")


def find_address(file, name: str) -> int:
    return int(re.search(rf"^(\w+) . {name}$", run("nm", file).stdout, re.M)[1], 16)


@pytest.mark.parametrize("bits", X86)
def test_nested_unsized_and_aliased_symbols_are_resolved(names, compile_program, bits):
    library = compile_program("odd_symbols.c", *LIBRARY, bits)
    outer = find_address(library, "outer")
    assert names.resolve_symbols(library, range(outer + 15, outer + 112, 16)) == [
        *("outer", "outer", "nested", "outer"),
        *("?", "unsized", "after_unsized"),
    ]
    addresses = [find_address(library, name) for name in ("__internal_name", "chosen")]
    assert names.resolve_symbols(library, [*addresses, 0, 2**64 - 1]) == [
        "public_name",
        "pick",
        "?",
        "?",
    ]


@pytest.mark.parametrize("bits", X86)
@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
@pytest.mark.parametrize("strip", ["--strip-all", "--strip-sections", "--discard-all"])
def test_stripped_function_does_not_get_adjacent_name(
    names, compile_program, tmp_path, bits, hash_style, strip
):
    library = compile_program("odd_symbols.c", *LIBRARY, bits, f"-Wl,--hash-style={hash_style}")
    run("llvm-objcopy-22", strip, library, tmp_path / "stripped")
    known = ["public_name", "outer", "caller"]
    addresses = [
        find_address(library, name) for name in [*known, "private_function", "after_unsized"]
    ]
    assert names.resolve_symbols(tmp_path / "stripped", addresses) == [*known, "?", "?"]


def test_mini_debug_info_names_private_functions(names, compile_program, tmp_path):
    library = compile_program("odd_symbols.c", *LIBRARY, "-m64")
    mini, stripped = tmp_path / "mini", tmp_path / "stripped"
    run("objcopy", "--only-keep-debug", library, mini)
    run("objcopy", "-S", "--keep-symbol=private_function", mini)
    compressed = lzma.compress(mini.read_bytes())
    addresses = [find_address(library, name) for name in ("private_function", "caller")]
    for content, private in (compressed, "private_function"), (compressed[:-40], "?"):
        mini.write_bytes(content)
        run("objcopy", "-S", f"--add-section=.gnu_debugdata={mini}", library, stripped)
        assert names.resolve_symbols(stripped, addresses) == [private, "caller"]


def test_vdso_jump_target_gets_exported_name(names, tmp_path):
    body = ".cfi_startproc\n.fill 32\n.cfi_endproc\n"
    export = ".globl now\n.type now,%function\nnow: .byte 0xe9\n.long work - . - 4\n.size now,5\n"
    source, vdso = f"work:\n{body}other:\n{body}{export}", tmp_path / "vdso"
    run("gcc", *LIBRARY, "-nostdlib", "-s", "-xassembler", "-", "-o", vdso, input=source)
    found = names.run_tool(
        "image", vdso, lines=(f"{0x1000 + offset:x}" for offset in (0, 31, 32, 64))
    )
    assert found == ["now", "now", "?", "now"]


def list_call_targets(file, function: str) -> list[int]:
    output = run("llvm-objdump-22", f"--disassemble-symbols={function}", file).stdout
    calls = re.findall(r"\t(?:call.?|bl)\t0x(\w+) <(?!__x86.get_pc|call_imports)", output)
    return [int(address, 16) for address in calls]


X86_LINKS = [
    (bits, f"-fuse-ld={linker}", *extra_flags)
    for bits in X86
    for linker in ("bfd", "lld", "mold")
    for extra_flags in ([], ["-Wl,-z,now"], ["-fcf-protection", "-nostdlib"])
]
ARM64 = ("--target=aarch64-linux-gnu", "-fuse-ld=lld", "-nostdlib")


@pytest.mark.parametrize(
    "flags", [*X86_LINKS, ARM64, (*ARM64, "-Wl,-z,force-bti,-z,pac-plt")], ids=" ".join
)
def test_plt_stubs_are_named(names, compile_program, flags):
    compiler = "clang-22" if ARM64[0] in flags else None
    library = compile_program("plt_calls.c", *LIBRARY, *flags, compiler=compiler)
    stubs = list_call_targets(library, "call_imports")
    expected = ["first_import@plt", "second_import@plt", "address_taken@plt"]
    assert names.resolve_symbols(library, stubs + [stub + 5 for stub in stubs]) == expected * 2


@pytest.mark.parametrize("bits", X86)
@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_ifunc_stub_is_named(names, compile_program, bits, linker):
    library = compile_program("odd_symbols.c", *LIBRARY, bits, f"-fuse-ld={linker}")
    assert (
        names.resolve_symbols(library, list_call_targets(library, "private_function"))[-1]
        == "chosen@plt"
    )


def test_stripped_library_with_aliased_resolver_is_resolved(names, tmp_path):
    source = """static int work(void) { return 1; }
void *pick(void) { return work; }
void *select_one(void) __attribute__((alias("pick")));
__attribute__((visibility("hidden"), ifunc("pick"))) int chosen(void);
int caller(void) { return chosen() + 1; }
"""
    library, stripped = tmp_path / "library", tmp_path / "stripped"
    run("gcc", *LIBRARY, "-xc", "-", "-o", library, input=source)
    run("strip", library, "-o", stripped)
    assert names.resolve_symbols(stripped, [find_address(library, "caller")]) == ["caller"]


def test_public_alias_is_preferred_in_libc(names, tmp_path):
    libc = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
    output = run("nm", "-D", libc).stdout
    public = ["malloc", "free", "read", "write", "mmap", "puts", "lseek", "pthread_mutex_lock"]
    addresses = [int(re.search(rf"^(\w+) . {name}@@", output, re.M)[1], 16) for name in public]
    assert names.resolve_symbols(libc, addresses) == public
    run("objcopy", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", libc, tmp_path / "libc")
    assert names.resolve_symbols(tmp_path / "libc", addresses) == public


def test_large_symbol_table_is_resolved(names, tmp_path_factory, tmp_path):
    run(
        "ld",
        "-shared",
        build_many_functions(tmp_path_factory.getbasetemp()),
        "-o",
        tmp_path / "many",
        "-Ttext=0x10000",
    )
    chosen = range(0, 500_000, 997)
    found = names.resolve_symbols(tmp_path / "many", [0x10003 + 4 * i for i in chosen])
    assert found == [f"f{i}" for i in chosen]


DEMANGLED_NAMES = {
    "read@@GLIBC_2.2.5": "read",
    "_Z3fooi@plt": "foo(int)@plt",
    "_Z3food": "foo(double)",
    "_Z3fooi.isra.0.cold": "foo(int)",
    "parse.constprop.0.part.12": "parse",
    "parse.llvm.1234": "parse",
    "parse.colder": "parse.colder",
    "main.init.0": "main.init.0",
    "main.cold": "main.cold",
    "example.org/a@v2.cold": "example.org/a@v2.cold",
    "_Z3maxIiET_S0_": "max<int>(int)",
    "_Z1fSt6vectorIS_IiSaIiEESaIS1_EE": "f(std::vector<std::vector<int> >)",
    "_Z1f1aIiSaIcEE": "f(a<int, std::allocator<char> >)",
    "_Z1fB5cxx11St6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS5_EE": (
        "f(std::vector<std::string>)"
    ),
    "_Z1fIJicEEvDpT_": "f<int, char>(int, char)",
    "_Z2000" + "x" * 2000 + "v": "x" * 2000 + "()",
    "_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE.llvm.77": (
        "core::ptr::drop_in_place<u8>"
    ),
    "_RINvC1a1fKnn80000000000000000000000000000000_E": (
        "a::f::<-0x80000000000000000000000000000000>"
    ),
    "_RNvCs1xDGV85I1S7_5crate3run": "crate::run",
    # libiberty rejects these; their spelling must match that of the others.
    "_ZNH1A1fERS_i": "A::f(this A&, int)",
    "_Z1fITkSt8integraliEPKcT_": "f<int>(int)",
    "_Z1fITkSt8integraliEPFvcET_": "f<int>(int)",
    "_Z1fITkSt8integraliEvT_.7": "f<int>(int) [clone .7]",
    "_Z1fIiQgtstT_Li1EEvT_": "f<int>(int)",
    "_ZNK1AIiE1fEvQ1CIT_E": "A<int>::f() const",
    "_ZN1AIiEF1fES0_Q1CIT_E": "A<int>::f(A<int>)",
    "_ZltITkSt8integraliEbT_1A": "operator< <int>(int, A)",
    "_ZlsITkSt8integraliEbT_1A": "operator<< <int>(int, A)",
    "_ZN1AnwITkSt8integraliEEPvmT_": "A::operator new<int>(unsigned long, int)",
    "_Z1fITk1CSt6vectorIiSaIiEEEv1aI1bIiEE": "f<std::vector<int> >(a<b<int> >)",
    "_ZZ4mainENKUlvE0_clITk1CiEEDav": "main::{lambda()#2}::operator()<int>() const",
    "_ZZ1fIiEvvQ1CIT_EENKUliE_clEi": "f<int>()::{lambda(int)#1}::operator()(int) const",
    "_ZThn8_N1AIiE1fEvQ1CIT_E": "non-virtual thunk to A<int>::f() requires C<T>",
    "_Znot_mangled": "_Znot_mangled",
    "": "",
}


def test_symbols_are_demangled(names):
    assert (
        dict(zip(DEMANGLED_NAMES, names.demangle(*DEMANGLED_NAMES), strict=True)) == DEMANGLED_NAMES
    )


def test_malicious_symbols_have_bounded_output(names):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    doubling = "1aIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits)
    hostile = [
        f"_Z1f{doubling}",
        f"_Z1fDp1bI{doubling.replace('S_', 'S0_')}E",
        "_Z1f" + "P" * 8000 + "i",
        "_Z1f" + "1aI" * 2000 + "i" + "E" * 2000,
        "_Z1fIiEv" + "1aIRT_E" * 1100,
        "_RNvMINtC1a1bFGzzzzzzzzzz_EuEu1c",
        "_Z1fITk1CiEv" + "P" * 32000 + "i",
        "_Z1fITk1CiEv" + "1aI" * 8000 + "i" + "E" * 8000,
        "_RNvB_1a",
        "_RINvNpNtC4core4sl7lu5drift3rntB_",  # truncated inside Punycode
        "x" * 100_000,
    ]
    assert all(0 < len(name) < 4200 for name in names.demangle(*hostile))
