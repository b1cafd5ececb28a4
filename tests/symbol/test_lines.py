"""Inlined calls and source lines, and finding the debug files that hold them."""

import random
import shutil

import pytest
from harness import MULTILIB_GCC, PROGRAMS, run
from name_oracle import (
    find_mismatches,
    list_functions,
    move_file,
    read_build_id,
    split_debug_info,
)


def sample_addresses(program, count=600) -> list[int]:
    code = [address for body in set(list_functions(program).values()) for address in body]
    return random.Random(1).sample(sorted(code), min(count, len(code)))


@pytest.fixture(scope="session")
def chain_program(compile_program):
    return compile_program("inline_chain.c", "-g", "-Wl,--build-id")


def get_chains(names, file, reference, *directories) -> set[tuple]:
    """Returns the distinct inline chains of function names in `work`."""
    chains = names.resolve_calls(file, list_functions(reference)["work"], *directories)
    return {tuple(call[0] for call in chain) for chain in chains}


CHAIN = ("work", "middle", "inner")


@pytest.mark.parametrize("compiler", ["g++", "clang++-22"])
def test_cxx_agrees_with_llvm(names, compile_program, compiler):
    program = compile_program("inlined.cc", "-g", "-std=c++17", compiler=compiler)
    addresses = sample_addresses(program)
    actual = names.resolve_calls(program, addresses)
    assert find_mismatches(names, program, addresses, actual) == []
    assert max(map(len, actual)) > 8
    assert find_mismatches(names, program, addresses, actual[::-1]), "the comparison can fail"
    assert any(call[0].startswith("(anonymous namespace)::Mixer::next") for call in sum(actual, []))


@pytest.fixture(scope="session")
def rust_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("rust") / "inlined"
    run("rustc", "-Copt-level=1", "-g", PROGRAMS / "inlined.rs", "-o", program)
    return program


def test_rust_agrees_with_llvm(names, rust_program):
    addresses = sample_addresses(rust_program)
    actual = names.resolve_calls(rust_program, addresses)
    assert find_mismatches(names, rust_program, addresses, actual) == []
    start = next(
        body[0] for name, body in list_functions(rust_program).items() if "count_w" in name
    )
    assert names.resolve_symbols(rust_program, [start]) == ["inlined::count_words"]


@pytest.mark.parametrize(
    "flags",
    [
        "gcc -gdwarf-2",
        "gcc -gdwarf-4",
        "gcc -g -gdwarf64",
        f"{MULTILIB_GCC} -g -m32",
        "gcc -g -flto",
        "gcc -g -gz",
        "gcc -g -gz=zlib-gnu",
        "gcc -g -Wl,--compress-debug-sections=zstd",
        "gcc -g -ffunction-sections -Wl,--gc-sections -DWITH_DEAD_CODE",
        "clang-22 -gdwarf-4 -fuse-ld=lld -ffunction-sections -Wl,--gc-sections -DWITH_DEAD_CODE",
        "clang-22 -gline-tables-only -fuse-ld=mold",
        "gcc -g -gsplit-dwarf",
        "gcc -gdwarf-4 -gsplit-dwarf",
        "clang-22 -g -gsplit-dwarf",
    ],
)
def test_dwarf_variant_yields_inline_chain(names, public_directory, flags):
    source, program = PROGRAMS / "inline_chain.c", public_directory / "program"
    run(*flags.split(), "-O2", "-c", source, "-o", "program.o", "-w", cwd=public_directory)
    run(*flags.split(), "-O2", "program.o", "-o", program, cwd=public_directory)
    hot_lines = [
        n for n, line in enumerate(source.read_text().split("\n"), 1) if "/* hot */" in line
    ]
    expected = [(name, str(source), n) for name, n in zip(CHAIN, hot_lines[::-1], strict=True)]
    chains = names.resolve_calls(program, list_functions(program)["work"])
    assert expected in chains
    assert all(chain[0][2] >= hot_lines[-1] - 4 or not chain[0][2] for chain in chains)


DEBUG_FILE_PATHS = {
    "beside": "bin/{name}.debug",
    "hidden directory": "bin/.debug/{name}.debug",
    "flat": "dir/{name}.debug",
    "mirror": "dir/{bin}/{name}.debug",
    "unstripped copy": "dir/{name}",
    "build-id tree": "dir/.build-id/{id_start}/{id_rest}.debug",
    "unpacked package": "dir/usr/lib/debug/.build-id/{id_start}/{id_rest}.debug",
    "debuginfod cache": "dir/{id_start}{id_rest}/debuginfo",
}


@pytest.mark.parametrize("location", DEBUG_FILE_PATHS)
def test_debug_file_is_found(names, chain_program, tmp_path, location):
    stripped, debug = split_debug_info(chain_program, tmp_path)
    assert get_chains(names, stripped, chain_program, tmp_path / "dir") == {("?",)}
    hex_id = read_build_id(chain_program)
    parts = {"name": chain_program.name, "bin": stripped.parent, "id_start": hex_id[:2]}
    move_file(debug, tmp_path / DEBUG_FILE_PATHS[location].format(**parts, id_rest=hex_id[2:]))
    assert CHAIN in get_chains(names, stripped, chain_program, f"{tmp_path}/dir/")


@pytest.mark.parametrize("id_kind", ["sha1", "none"])
def test_debug_file_of_another_build_is_rejected(names, compile_program, tmp_path, id_kind):
    flags = ("inline_chain.c", "-g", f"-Wl,--build-id={id_kind}")
    program = compile_program(*flags)
    stripped, debug = split_debug_info(program, tmp_path)
    debug = move_file(debug, stripped.parent / debug.name)
    assert CHAIN in get_chains(names, stripped, program)
    shutil.copy(compile_program(*flags, "-Dinner=other"), debug)
    assert get_chains(names, stripped, program) == {("?",)}


def test_only_matching_dwz_supplement_is_used(names, chain_program, tmp_path):
    for copy in "one", "two":
        shutil.copy(chain_program, tmp_path / copy)
    run("dwz", "-m", "shared", "one", "two", cwd=tmp_path)
    assert CHAIN in get_chains(names, tmp_path / "one", chain_program)
    shutil.copy(chain_program, tmp_path / "shared")
    assert get_chains(names, tmp_path / "one", chain_program) == {("work",)}


def test_function_without_symbol_is_named_from_dwarf(names, chain_program, tmp_path):
    run("objcopy", "--strip-symbol=work", chain_program, tmp_path / "program")
    assert CHAIN in get_chains(names, tmp_path / "program", chain_program)
