"""Builds perf.data files, and the small programs that their samples refer to."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path

from harness import run

IP, TID, TIME, READ, CALLCHAIN, PERIOD = 1, 2, 4, 16, 32, 256
REGS_USER, STACK_USER, IDENTIFIER = 1 << 12, 1 << 13, 1 << 16
KERNEL_MODE, USER_MODE, MISC_EXEC, MISC_BUILD_ID = 1, 2, 1 << 13, 1 << 14
KERNEL_CONTEXT, USER_CONTEXT, DEFERRED_CONTEXT = (2**64 - number for number in (128, 512, 640))
SAMPLE_ID_ALL, GROUP_WITH_IDS = 1 << 18, 12
SOFTWARE, CPU_CLOCK, PAGE_FAULTS, DUMMY = 1, 0, 2, 9
PERIOD_NS = 1_000_000
LOAD_ADDRESS, STACK_ADDRESS = 0x5555_0000_0000, 0x7FFF_0000_0000
KERNEL_ADDRESS, KERNEL_BUILD_ID = 0xFFFF_FFFF_9A00_0000, bytes(range(20))

# The mask of sampled registers, and the positions of fp, sp, pc and the link register in a sample.
REGISTERS = {"x86_64": (0xFF0FFF, 6, 7, 8, 0), "aarch64": (2**33 - 1, 29, 31, 32, 30)}

# _start calls outer, which has a frame pointer and calls leaf, which has no frame.
ASSEMBLY = {
    "x86_64": {
        "_start": ".cfi_undefined rip; call outer; in_start: nop",
        "outer": "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp;"
        ".cfi_def_cfa_register rbp; call leaf; in_outer: nop; pop %rbp; .cfi_def_cfa rsp, 8;"
        "in_epilogue: ret",
        "leaf": "nop; in_leaf: ret",
    },
    "aarch64": {
        "_start": ".cfi_undefined x30; bl outer; in_start: nop",
        "outer": "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16;"
        ".cfi_offset x30, -8; mov x29, sp; bl leaf; in_outer: nop; ldp x29, x30, [sp], 16; ret",
        "leaf": "nop; in_leaf: ret",
    },
}


@dataclass
class Program:
    path: Path
    machine: str
    build_id: bytes
    addresses: dict[str, int]

    @classmethod
    def build(cls, path: Path, machine="x86_64", build_id=b"\1" * 20) -> "Program":
        source = "".join(
            f".globl {name}; .type {name}, %function; {name}: .cfi_startproc; {code};"
            f".cfi_endproc; .size {name}, . - {name}\n"
            for name, code in ASSEMBLY[machine].items()
        )
        flags = [f"--target={machine}-linux-gnu", "-nostdlib", "-static-pie", "-fuse-ld=lld"]
        flags += [f"-Wl,--build-id=0x{build_id.hex()},--no-rosegment"]
        run("clang-22", *flags, "-x", "assembler", "-", "-o", path, input=source)
        symbols = (line.split() for line in run("llvm-nm", path).stdout.splitlines())
        addresses = {name: LOAD_ADDRESS + int(address, 16) for address, _, name in symbols}
        os.utime(path, (1, 1))
        return cls(path, machine, build_id, addresses)


def pack_words(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}Q", *words)


def pad_string(text: str) -> bytes:
    return text.encode() + bytes(8 - len(text.encode()) % 8)


def pack_string(text: str) -> bytes:
    return struct.pack("<I", len(pad_string(text))) + pad_string(text)


def pack_record(record_type: int, body=b"", misc=0) -> bytes:
    return struct.pack("<IHH", record_type, misc, 8 + len(body)) + body


def compress_records(records: bytes, has_sizes: bool) -> bytes:
    """One zstd frame of uncompressed blocks, divided without regard to the records in it."""
    chunks = [records[start : start + 999] for start in range(0, len(records), 999)]
    blocks = [(len(chunk) << 3).to_bytes(3, "little") + chunk for chunk in chunks]
    blocks[0] = b"\x28\xb5\x2f\xfd\x00\x58" + blocks[0]
    if has_sizes:
        return b"".join(
            pack_record(83, pack_words(len(b)) + b + bytes(-len(b) % 8)) for b in blocks
        )
    return b"".join(pack_record(81, block) for block in blocks)


class PerfData:
    """Each record is 1 ms after the previous one, unless `time` is set. Event i has id i + 1."""

    def __init__(self, program: Program, events=((CPU_CLOCK, "cpu-clock:u"),), is_group=False):
        self.program, self.events, self.is_group = program, events, is_group
        self.records: list[bytes] = []
        self.build_ids: dict[str, bytes] = {}
        self.time = 10**9
        self.pid = self.tid = 100

    def advance_time(self) -> int:
        self.time += PERIOD_NS
        return self.time

    def add(self, record_type: int, body: bytes, misc=USER_MODE) -> "PerfData":
        trailer = struct.pack("<IIQQ", self.pid, self.tid, self.advance_time(), 1)
        self.records.append(pack_record(record_type, body + trailer, misc))
        return self

    def add_comm(self, name: str, misc=MISC_EXEC) -> "PerfData":
        return self.add(3, struct.pack("<II", self.pid, self.tid) + pad_string(name), misc)

    def add_fork(self, pid: int, tid: int) -> "PerfData":
        body = struct.pack("<IIIIQ", pid, self.pid, tid, self.tid, 0)
        self.pid, self.tid = pid, tid
        return self.add(7, body)

    def add_exit(self) -> "PerfData":
        return self.add(4, struct.pack("<IIIIQ", self.pid, 1, self.tid, 1, 0))

    def add_mapping(self, identity="mapping", path=None, start=LOAD_ADDRESS) -> "PerfData":
        """`identity` says where the build id is: "mapping", "table" or "none"."""
        path, status = str(path or self.program.path), self.program.path.stat()
        device = os.major(status.st_dev), os.minor(status.st_dev)
        key, misc = struct.pack("<IIQQ", *device, status.st_ino, 0), USER_MODE
        if identity == "mapping":
            key, misc = struct.pack("<I20s", 20, self.program.build_id), misc | MISC_BUILD_ID
        elif identity == "table":
            self.build_ids[path] = self.program.build_id
        fields = struct.pack("<IIQQQ", self.pid, self.tid, start, 0x1000, 0)
        return self.add(10, fields + key + struct.pack("<II", 5, 2) + pad_string(path), misc)

    def add_kernel(self) -> "PerfData":
        self.build_ids["[kernel.kallsyms]"] = KERNEL_BUILD_ID
        fields = struct.pack("<iIQQQ", -1, 0, KERNEL_ADDRESS, 0x1000, KERNEL_ADDRESS)
        return self.add(1, fields + pad_string("[kernel.kallsyms]_text"), KERNEL_MODE)

    def add_program(self, name="app", identity="mapping") -> "PerfData":
        return self.add_comm(name).add_mapping(identity)

    def pack_chain(self, chain) -> bytes:
        return pack_words(len(chain), *(self.program.addresses.get(item, item) for item in chain))

    def add_sample(self, chain=(), state=bytes(16), event=0, counters=()) -> "PerfData":
        """`chain` has addresses and labels. `state` is the user's registers and stack."""
        body = struct.pack(
            "<QQIIQQ", event + 1, 0, self.pid, self.tid, self.advance_time(), PERIOD_NS
        )
        if self.is_group:
            body += pack_words(len(counters))
            body += b"".join(pack_words(value, i + 1) for i, value in enumerate(counters))
        misc = KERNEL_MODE if KERNEL_CONTEXT in chain else USER_MODE
        self.records.append(pack_record(9, body + self.pack_chain(chain) + state, misc))
        return self

    def pack_state(self, pc: str, stack: list, fp=0, link="in_outer") -> bytes:
        mask, *positions = REGISTERS[self.program.machine]
        registers = [0] * mask.bit_count()
        for position, value in zip(positions, [fp, STACK_ADDRESS, pc, link], strict=True):
            registers[position] = self.program.addresses.get(value, value)
        content = self.pack_chain(stack)[8:]
        stack_dump = pack_words(64) + content.ljust(64, b"\0") + pack_words(len(content))
        return pack_words(2, *registers) + (stack_dump if stack else pack_words(0))

    def add_stack_sample(self, word_count=3, **options) -> "PerfData":
        """A sample in leaf. With a `word_count` of 1, the copy ends inside outer's frame."""
        pushed = ["in_outer"] if self.program.machine == "x86_64" else []
        stack = [*pushed, 0, "in_start"][:word_count]
        state = self.pack_state("in_leaf", stack, fp=STACK_ADDRESS + 8 * len(pushed))
        return self.add_sample(state=state, **options)

    def end_round(self) -> "PerfData":
        self.records.append(pack_record(68))
        return self

    def pack_attributes(self, config: int) -> bytes:
        fields = IDENTIFIER | IP | TID | TIME | PERIOD | CALLCHAIN | REGS_USER | STACK_USER
        attributes = struct.pack("<IIQQ", SOFTWARE, 128, config, PERIOD_NS)
        attributes += pack_words(fields | READ * self.is_group, GROUP_WITH_IDS, SAMPLE_ID_ALL)
        attributes = attributes.ljust(80, b"\0") + pack_words(REGISTERS[self.program.machine][0])
        return attributes.ljust(128, b"\0")

    def pack_features(self) -> dict[int, bytes]:
        build_ids = (
            pack_record(67, struct.pack("<i24s", -1, build_id) + pad_string(path), USER_MODE)
            for path, build_id in self.build_ids.items()
        )
        names = (
            self.pack_attributes(config) + bytes(4) + pack_string(name)
            for config, name in self.events
        )
        return {
            2: b"".join(build_ids),
            3: pack_string("elsewhere"),
            6: pack_string(self.program.machine),
            12: struct.pack("<II", len(self.events), 128) + b"".join(names),
            21: pack_words(10**9, self.time),
            29: pack_words(1, 1_700_000_000 * 10**9, 0),
        }

    def encode(self, is_pipe=False, compression=None) -> bytes:
        """`compression` is None, "old" or "sized"."""
        records, features = b"".join(self.records), self.pack_features()
        attributes = [self.pack_attributes(config) for config, _ in self.events]
        if compression:
            records = compress_records(records, compression == "sized")
        if is_pipe:
            header = [
                pack_record(64, entry + pack_words(i + 1)) for i, entry in enumerate(attributes)
            ]
            header += [pack_record(80, pack_words(key) + value) for key, value in features.items()]
            return b"PERFILE2" + pack_words(16) + b"".join(header) + records
        ids = pack_words(*range(1, len(attributes) + 1))
        table = b"".join(entry + pack_words(104 + 8 * i, 8) for i, entry in enumerate(attributes))
        start = 104 + len(ids) + len(table)
        header = pack_words(104, 144, 104 + len(ids), len(table), start, len(records), 0, 0)
        header += pack_words(sum(1 << key for key in features), 0, 0, 0)
        offset, sections = start + len(records) + 16 * len(features), b""
        for content in features.values():
            sections += pack_words(offset, len(content))
            offset += len(content)
        return b"PERFILE2" + header + ids + table + records + sections + b"".join(features.values())

    def write(self, unspool, name="perf.data", **options) -> str:
        (unspool.directory / name).write_bytes(self.encode(**options))
        return name
