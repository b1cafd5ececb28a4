"""Sparse and compressed files that exceed the limits of docs/faults.md, under a memory limit."""

import lzma
import os
import platform
import random
import struct
import sys
import zlib
from pathlib import Path

import pytest
from harness import run
from recording import (
    LIBRARY,
    PIPES,
    attach,
    content,
    finish,
    get_correctly_named_share,
    parse_count,
    read_peak_megabytes,
    recording,
    start_paused,
    wait_for_thread_samples,
    wrap_in_mount_namespace,
)
from trace_packets import END, REJECTED_PACKETS, SEGMENT, encode_header

MIB = 1 << 20
MEMORY_LIMIT = ("prlimit", f"--data={512 * MIB}")
LOW_MEMORY_LIMIT = ("prlimit", f"--data={200 * MIB}")
SHF_COMPRESSED = 0x800


class ElfFile:
    """A 64-bit ELF file with editors for the parts that the dynamic loader ignores."""

    def __init__(self, path: Path):
        self.path, self.image = path, bytearray(path.read_bytes())
        self.size = 0
        self.segments, self.sections = struct.unpack_from("<QQ", self.image, 32)

    def find_section_header(self, name: str) -> int:
        count, names = struct.unpack_from("<HH", self.image, 60)
        names_offset = struct.unpack_from("<Q", self.image, self.sections + 64 * names + 24)[0]
        return next(
            header_offset
            for header_offset in range(self.sections, self.sections + 64 * count, 64)
            if self.image.startswith(
                f"{name}\0".encode(),
                names_offset + struct.unpack_from("<I", self.image, header_offset)[0],
            )
        )

    def replace_section(self, name: str, size=0, data=b"", flags=0):
        """Moves section `name` to the end of the file. Bytes after `data` are a hole."""
        header_offset, size = self.find_section_header(name), size or len(data)
        struct.pack_into("<QQQQ", self.image, header_offset + 8, flags, 0, len(self.image), size)
        self.size = len(self.image) + size
        self.image += data

    def set_inflated_size(self, size: int):
        header = struct.pack("<QQQ", 1, size, 1)
        self.replace_section(
            ".debug_frame", data=header + zlib.compress(bytes(MIB)), flags=SHF_COMPRESSED
        )

    def set_section_count(self, count: int):
        struct.pack_into("<H", self.image, 60, 0)
        struct.pack_into("<Q", self.image, self.sections + 32, count)
        self.size = self.sections + 64 * count

    def pad_segments(self, count: int):
        table = self.image[self.segments : self.segments + 56 * self.image[56]]
        self.image += bytes(-len(self.image) % 8)
        struct.pack_into("<Q", self.image, 32, len(self.image))
        struct.pack_into("<H", self.image, 56, count)
        self.image += table.ljust(56 * count, b"\0")

    def pack_symbols(self, size: int):
        packed, stripped = self.path.with_suffix(".xz"), self.path.with_suffix(".stripped")
        packed.write_bytes(lzma.compress(bytes(size), preset=0, check=lzma.CHECK_NONE))
        run("objcopy", "-S", f"--add-section=.gnu_debugdata={packed}", self.path, stripped)
        self.image = stripped.read_bytes()

    def lengthen_names(self):
        """Points each symbol header_offset a different suffix of one long name."""
        offset, size = struct.unpack_from(
            "<QQ", self.image, self.find_section_header(".symtab") + 24
        )
        for number in range(size // 24):
            struct.pack_into("<I", self.image, offset + 24 * number, number)
        self.replace_section(".strtab", data=random.Random(1).randbytes(size // 40).hex().encode())

    def write(self, path: Path) -> Path:
        path.write_bytes(self.image)
        os.truncate(path, max(self.size, len(self.image)))
        return path


@pytest.fixture
def variant_a(compile_program) -> ElfFile:
    return ElfFile(
        compile_program("binary_variant.c", "-g", "-fno-asynchronous-unwind-tables", *LIBRARY)
    )


def record_script(unspool, script: str, under=MEMORY_LIMIT) -> tuple[str, float]:
    """Returns unspool's stderr, and its peak memory in MiB after it has processed `script`."""
    marker = "printf end_marker >/proc/self/comm; while [ $((n += 1)) -lt 50000 ]; do :; done"
    command = ("sh", "-ec", f"{script}; {marker}; cat")
    with recording(unspool, "--", *command, under=under, **PIPES) as recorder:
        wait_for_thread_samples(unspool, "end_marker")
        peak = read_peak_megabytes(recorder.pid)
        return finish(recorder), peak


def build_call_script(mappings: Path, *libraries: Path) -> str:
    return "; ".join(f"{mappings} alternate_files library keep 1 30 {path}" for path in libraries)


LIMIT_VIOLATIONS = {
    "symbols": (lambda elf: elf.replace_section(".symtab", 193 * MIB), "over 192 MiB"),
    "names": (lambda elf: elf.replace_section(".strtab", 513 * MIB), "names over 512"),
    "section": (lambda elf: elf.replace_section(".debug_frame", 1025 * MIB), "larger than 1 GiB"),
    "inflation": (lambda elf: elf.set_inflated_size(1025 * MIB), "larger than 1 GiB"),
    "mini": (lambda elf: elf.pack_symbols(129 * MIB), "larger than 128 MiB"),
    "sections": (lambda elf: elf.set_section_count(2_000_000), "over a million sections"),
    "section names": (lambda elf: elf.replace_section(".shstrtab", 65 * MIB), "over 64 MiB"),
    "segments": (lambda elf: elf.pad_segments(257), "over 256 segments"),
    "section over the memory limit": (
        lambda elf: elf.replace_section(".debug_frame", 1000 * MIB),
        "within 256 MiB",
    ),
    "inflation over the memory limit": (
        lambda elf: elf.set_inflated_size(1000 * MIB),
        "within 256 MiB",
    ),
}


@pytest.mark.parametrize("violation", LIMIT_VIOLATIONS)
def test_file_over_limit_does_not_affect_other_files(
    plain_unspool, mappings, variant_a, variant_b, violation
):
    change, reason = LIMIT_VIOLATIONS[violation]
    change(variant_a)
    hostile = variant_a.write(plain_unspool.directory / "hostile")
    messages, _ = record_script(plain_unspool, build_call_script(mappings, hostile, variant_b))
    assert reason in messages
    assert get_correctly_named_share(plain_unspool.stacks(), "variant_b") > 0.9


def wrap_in_memory_cgroup(size: int, version="v2") -> tuple:
    """Returns a command prefix that fakes a memory limit of `size` on the parent cgroup."""
    lines, limit = {
        "v1": ("4:memory:/pod/app\\n0::/", "memory/pod/memory.limit_in_bytes"),
        "v2": ("0::/pod/app", "pod/memory.max"),
    }[version]
    return wrap_in_mount_namespace(f"""printf '{lines}\\n' >groups
        mount --bind groups /proc/$$/cgroup
        top=/sys/fs/cgroup; mount -t tmpfs none $top; mkdir -p $top/pod/app $top/memory/pod
        echo max >$top/pod/app/memory.max; echo {size} >$top/{limit}""")


@pytest.mark.parametrize(
    "under",
    [MEMORY_LIMIT, wrap_in_memory_cgroup(512 * MIB, "v1"), wrap_in_memory_cgroup(512 * MIB)],
    ids=["rlimit", "cgroup v1", "cgroup v2"],
)
def test_many_files_each_within_the_limits(plain_unspool, mappings, variant_a, variant_b, under):
    variant_a.replace_section(".strtab", 60 * MIB)
    files = [variant_a.write(plain_unspool.directory / f"hostile{number}") for number in range(12)]
    messages, peak = record_script(
        plain_unspool, build_call_script(mappings, *files, variant_b), under
    )
    assert "left unread, to keep within" in messages and peak < 300
    assert get_correctly_named_share(plain_unspool.stacks(), "variant_b") > 0.9


def test_many_perf_maps_each_within_the_limits(plain_unspool, compile_program):
    """Each parsed map needs 30 times its file size in memory."""
    jit = f"cp flood /tmp/perf-$$.map; echo $$ >>pids; exec {compile_program('toy_jit.c')} none 30"
    (plain_unspool.directory / "flood").write_text("1 1 a\n" * 250_000)
    script = f"for _ in $(seq 12); do sh -c '{jit}' & done; wait"
    try:
        messages, peak = record_script(plain_unspool, script, wrap_in_memory_cgroup(128 * MIB))
    finally:
        for pid in (plain_unspool.directory / "pids").read_text().split():
            Path(f"/tmp/perf-{pid}.map").unlink()
    assert "left unread, to keep within" in messages and peak < 250


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is x86-64 assembly")
def test_long_names_fit_memory_limit(plain_unspool, compile_program):
    program = ElfFile(compile_program("many_frames.c"))
    program.lengthen_names()
    program.write(plain_unspool.directory / "hostile").chmod(0o755)
    result = run(
        *LOW_MEMORY_LIMIT, plain_unspool.path, "record", "./hostile", cwd=plain_unspool.directory
    )
    assert parse_count(result.stderr, "samples in") > 100 and "100% of frames" in result.stderr


DEEP_MAPPER = """
import ctypes, os, shutil, sys
for _ in range(100):
    os.mkdir("d" * 255)
    os.chdir("d" * 255)
shutil.copy(sys.argv[1], "variant.so")
library = ctypes.CDLL(f"/proc/self/fd/{os.open('variant.so', os.O_RDONLY)}")
print(0, flush=True)
sys.stdin.read()
library.enter(ctypes.c_double(60))
"""


def test_overlong_path_is_truncated(unspool, variant_b):
    with start_paused(
        sys.executable, "-c", DEEP_MAPPER, variant_b, cwd=unspool.directory
    ) as target:
        stacks = attach(unspool, target)
    run("rm", "-r", unspool.directory / ("d" * 255))
    assert stacks.share("enter", "variant_b") > 0.5
    assert b"d/variant.so" in content(unspool) and (b"/" + b"d" * 255) * 16 not in content(unspool)


def test_traces_over_limit_are_rejected(plain_unspool):
    for reason, build_packets in REJECTED_PACKETS.items():
        (plain_unspool.directory / "in").write_bytes(
            encode_header() + SEGMENT + build_packets() + END
        )
        command = (plain_unspool.path, "convert", "in", "-o", "out.folded")
        assert (
            reason in run(*MEMORY_LIMIT, *command, cwd=plain_unspool.directory, check=False).stderr
        )
