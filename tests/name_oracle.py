"""Compares unspool's symbolization of addresses with llvm-symbolizer's, and builds test files."""

import contextlib
import functools
import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, run


@dataclass
class Names:
    """Runs the `names` tool of one build."""

    tool: Path

    def run_tool(self, *arguments, lines) -> list[str]:
        responses = run(self.tool, *arguments, input="".join(f"{line}\n" for line in lines))
        return responses.stdout.split("\n")[:-1]

    def demangle(self, *symbols) -> list[str]:
        return self.run_tool("demangle", lines=symbols)

    def resolve_symbols(self, file, addresses, *directories) -> list[str]:
        return self.run_tool("symbols", file, *directories, lines=(f"{a:x}" for a in addresses))

    def resolve_calls(self, file, addresses, *directories) -> list[list[tuple]]:
        """Returns, for each address, (function, file, line) from the outermost call inwards."""
        responses = self.run_tool("lines", file, *directories, lines=(f"{a:x}" for a in addresses))
        rows = (response.split("\t") for response in responses)
        return [
            [(row[i], normalize_path(row[i + 1]), int(row[i + 2])) for i in range(0, len(row), 3)]
            for row in rows
        ]


def normalize_path(path: str) -> str:
    return path and os.path.normpath(path)


def list_functions(file) -> dict[str, range]:
    """Returns the address range of each function that has a size."""
    rows = (
        line.split() for line in run("llvm-nm-22", "-S", "--defined-only", file).stdout.split("\n")
    )
    return {
        row[3]: range(int(row[0], 16), int(row[0], 16) + int(row[1], 16))
        for row in rows
        if len(row) == 4 and row[2] in "tTwW" and int(row[1], 16)
    }


def run_llvm_symbolizer(file, addresses) -> list[list[tuple]]:
    """Like Names.resolve_calls(), but uses llvm-symbolizer and does not demangle."""
    lines = "".join(f"{address:#x}\n" for address in addresses)
    options = ["--no-demangle", "--output-style=JSON", f"--obj={file}"]
    responses = run("llvm-symbolizer-22", *options, input=lines, timeout=900)
    return [
        [
            (call["FunctionName"], normalize_path(call["FileName"]), call["Line"])
            for call in reversed(json.loads(response)["Symbol"])
        ]
        for response in responses.stdout.splitlines()
    ]


def is_qualified(actual: str, plain: str) -> bool:
    """Without a mangled name in DWARF, LLVM prints `plain` and unspool qualifies it."""
    last = re.escape(re.split(r" ?<(?![<=]?$)", plain)[0] or plain)
    return re.search(rf"(^|::){last}($|[(< ])", actual) is not None


def split_folded_names(name: str) -> list[str]:
    """Returns each function that "a [or b or c]" or "a [or another]" names."""
    first, _, others = name.partition(" [or ")
    return [first, *(others[:-1].split(" or ") if others not in ("", "another]") else ())]


def find_mismatches(names: Names, file, addresses, actual=None, reference=None) -> list[tuple]:
    """Returns (address, actual, expected) for each address whose inline chains differ."""
    actual = actual or names.resolve_calls(file, addresses)
    expected = run_llvm_symbolizer(reference or file, addresses)
    symbols = list_functions(reference or file)
    mangled = sorted({call[0] for chain in expected for call in chain} | set(symbols))
    demangled = dict(zip(mangled, names.demangle(*mangled), strict=True))
    aliases = {(demangled[name], address_range) for name, address_range in symbols.items()}

    def is_same_call(actual_call, expected_call, is_outermost):
        if is_outermost:
            address_range = symbols.get(expected_call[0])
            names_match = all(
                (name, address_range) in aliases for name in split_folded_names(actual_call[0])
            )
        else:
            names_match = demangled[expected_call[0]] == expected_call[0] and is_qualified(
                actual_call[0], expected_call[0]
            )
        # Without a line, LLVM prints the symbol table's file.
        locations_match = (
            actual_call[1:] == expected_call[1:] or actual_call[2] == expected_call[2] == 0
        )
        return locations_match and (names_match or actual_call[0] == demangled[expected_call[0]])

    return [
        (hex(address), actual_chain, expected_chain)
        for address, actual_chain, expected_chain in zip(addresses, actual, expected, strict=True)
        if len(actual_chain) != len(expected_chain)
        or not all(
            is_same_call(*pair, i == 0)
            for i, pair in enumerate(zip(actual_chain, expected_chain, strict=True))
        )
    ]


def read_build_id(file) -> str:
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", file).stdout)[1]


def split_debug_info(program: Path, directory: Path, link=True) -> tuple[Path, Path]:
    """Creates a stripped copy in `directory`/bin and its debug file in `directory`."""
    stripped, debug = directory / "bin" / program.name, directory / f"{program.name}.debug"
    stripped.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "-S", *[f"--add-gnu-debuglink={debug}"] * link, program, stripped)
    return stripped, debug


def move_file(file: Path, destination: Path) -> Path:
    destination.parent.mkdir(parents=True, exist_ok=True)
    return file.rename(destination)


def build_hanging_program(directory: Path) -> Path:
    """Builds a program on which the DWARF reader hangs: its .dwo file is a FIFO."""
    source = PROGRAMS / "inline_chain.c"
    run("gcc", "-O1", "-g", "-gsplit-dwarf", "-c", source, "-o", "trap.o", cwd=directory)
    run("gcc", "trap.o", "-Wl,--build-id", "-o", "trap", cwd=directory)
    (directory / "trap.dwo").unlink()
    os.mkfifo(directory / "trap.dwo", 0o644)
    return directory / "trap"


def wait_for_reader(parent: int, file: Path, excluded_pids=()) -> int:
    """Waits until a DWARF reader of `parent` has mapped `file`, and returns its pid."""
    for _ in range(3000):
        for pid in run("pgrep", "-P", parent, "-x", "unspool-dwarf", check=False).stdout.split():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if (
                    int(pid) not in excluded_pids
                    and str(file) in Path(f"/proc/{pid}/maps").read_text()
                ):
                    return int(pid)
        time.sleep(0.02)
    raise TimeoutError(f"no DWARF reader opened {file}")


@functools.cache
def build_many_functions(directory: Path) -> Path:
    """Builds an object file with the functions f0 to f499999, of 4 bytes each."""
    source = "".join(f".type f{i},%function\nf{i}:.long 0\n.size f{i},4\n" for i in range(500_000))
    run("as", "--noexecstack", "-o", directory / "many.o", input=source)
    return directory / "many.o"
