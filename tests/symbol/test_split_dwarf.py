"""Split DWARF in .dwo files and .dwp packages, and the message when debug data is unusable."""

import shutil
from pathlib import Path

import pytest
from harness import MULTILIB_GCC, PROGRAMS, run
from name_oracle import list_functions, move_file, split_debug_info

CHAIN = ("work", "middle", "inner")
# It precedes the unit under test, so that no base or contribution of that unit is 0.
FIRST_UNIT = """
volatile int state;
static inline void update(int value) { if (value & 1) state += value; }
void first(int count) { while (count--) update(state); }
void second(int count) { update(count); first(count); update(state); }
"""


def build_program(directory: Path, command: str, source="inline_chain.c") -> Path:
    directory.mkdir(exist_ok=True)
    (directory / "first.c").write_text(FIRST_UNIT)
    compiler = [*command.split(), "-O2", "-w"]
    run(*compiler, "-c", "-xc", "first.c", cwd=directory)
    run(*compiler, "-c", PROGRAMS / source, "-o", "main.o", cwd=directory)
    run(*compiler, "first.o", "main.o", "-o", "app", cwd=directory)
    return directory / "app"


def create_package(program: Path, tool="llvm-dwp-22") -> Path:
    """Replaces the .dwo files of program with a package. llvm-dwp 22 hangs on GCC's DWARF 5."""
    units = sorted(program.parent.glob("*.dwo"))
    run(tool, *units, "-o", f"{program}.dwp")
    for unit in units:
        unit.unlink()
    return Path(f"{program}.dwp")


def get_chains(names, program: Path, *directories, reference=None) -> tuple[set, str]:
    """Returns the chains of function names in `work`, and the diagnostics."""
    addresses = "".join(
        f"{address:x}\n" for address in list_functions(reference or program)["work"]
    )
    result = run(names.tool, "lines", program, *directories, input=addresses)
    return {tuple(row.split("\t")[::3]) for row in result.stdout.splitlines()}, result.stderr


@pytest.mark.parametrize(
    "command, package_tool",
    [
        ("gcc -g -gz=zstd", None),
        ("gcc -g -gz=zlib-gnu", None),
        ("gcc -g -gdwarf64", None),
        ("gcc -g -ffunction-sections", None),
        ("gcc -gdwarf-4", "dwp"),
        ("gcc -gdwarf-4 -ffunction-sections", "llvm-dwp-22"),
        (f"{MULTILIB_GCC} -gdwarf-4 -m32", "dwp"),
        (f"{MULTILIB_GCC} -g -m32", None),
        ("clang-22 -g -gz=zstd", None),
        ("clang-22 -g -ffunction-sections", "llvm-dwp-22"),
        ("clang-22 -gdwarf-4 -fsplit-dwarf-inlining", "llvm-dwp-22"),
        ("g++ -g -fdebug-types-section", None),
        ("clang++-22 -g", "llvm-dwp-22"),
    ],
)
def test_split_dwarf_equals_unsplit_dwarf(names, public_directory, command, package_tool):
    source = "inlined.cc" if "++" in command else "inline_chain.c"
    reference = build_program(public_directory, command, source)
    addresses = sorted({address for body in list_functions(reference).values() for address in body})
    expected = names.resolve_calls(reference, addresses)
    program = build_program(public_directory, f"{command} -gsplit-dwarf", source)
    assert (public_directory / "main.dwo").exists()
    if package_tool:
        create_package(program, package_tool)
    assert max(map(len, expected)) >= len(CHAIN)
    assert names.resolve_calls(program, addresses) == expected


def test_compressed_package_of_stripped_program_in_debug_directory(names, tmp_path):
    program = build_program(tmp_path / "build", "clang-22 -g -gsplit-dwarf")
    stripped, debug = split_debug_info(program, tmp_path)
    move_file(debug, tmp_path / "debug" / debug.name)
    package = move_file(create_package(program), tmp_path / "debug" / "app.dwp")
    run("llvm-objcopy-22", "--compress-debug-sections=zstd", package)
    assert CHAIN in get_chains(names, stripped, package.parent, reference=program)[0]


def test_dwo_files_moved_with_the_program(names, public_directory):
    build_program(public_directory / "build", "gcc -g -gsplit-dwarf")
    moved = move_file(public_directory / "build", public_directory / "moved")
    assert CHAIN in get_chains(names, moved / "app")[0]


@pytest.mark.parametrize(
    "fault, expected_message",
    [
        ("absent", "main.dwo: cannot open it: No such file"),
        ("stale", "main.dwo: it is from another build"),
        ("stale package", "the .dwp package (it has no unit with id 0x"),
    ],
)
def test_unusable_split_unit_is_reported(names, public_directory, fault, expected_message):
    program = build_program(public_directory, "gcc -g -gsplit-dwarf")
    other = build_program(public_directory / "other", "clang-22 -g -gsplit-dwarf -Dinner=other")
    (public_directory / "main.dwo").unlink()
    if fault == "stale":
        shutil.copy(other.parent / "main.dwo", public_directory)
    elif fault == "stale package":
        shutil.copy(create_package(other), public_directory)
    chains, messages = get_chains(names, program)
    assert chains == {("work",)}
    assert "inlined calls or lines of the file are missing" in messages
    assert expected_message in messages


def test_corrupt_section_is_reported(names, tmp_path):
    program = build_program(tmp_path, "gcc -g -Wl,--compress-debug-sections=zstd")
    zstd_magic = bytes.fromhex("28b52ffd")
    program.write_bytes(program.read_bytes().replace(zstd_magic, bytes(4)))
    chains, messages = get_chains(names, program)
    assert chains == {("work",)} and "are missing: cannot read .debug_" in messages


def test_absent_dwz_supplement_is_reported(names, tmp_path):
    program = build_program(tmp_path, "gcc -g")
    shutil.copy(program, tmp_path / "copy")
    run("dwz", "-m", "shared", "app", "copy", cwd=tmp_path)
    (tmp_path / "shared").unlink()
    assert "found no dwz supplement with build id" in get_chains(names, program)[1]
