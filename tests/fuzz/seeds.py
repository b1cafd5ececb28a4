"""The seed corpus of each fuzzer, generated from the test programs and tools."""

import gzip
import itertools
import lzma
import random
import re
import struct
import zlib
from collections.abc import Iterator

from harness import PROGRAMS, ROOT, Compiler, Unspool, run
from traces import MS, Trace

LIBRARY = ["-shared", "-fPIC", "-nostdlib", "-Wl,-z,max-page-size=16,-z,noseparate-code"]


class Seeds:
    """Has a method named after each fuzzer whose input is structured."""

    def __init__(self, unspool: Unspool, compile_program: Compiler):
        self.unspool = unspool
        self.compile = compile_program

    def generate_corpus(self, fuzzer: str) -> list[bytes]:
        generator = random.Random(1)
        noise = [generator.randbytes(8 << (index % 8)) for index in range(32)]
        return [*noise, *getattr(self, fuzzer.removesuffix("_fuzzer"), list)()]

    def _build_libraries(self) -> Iterator[bytes]:
        for source, *flags in [
            ("odd_symbols.c", "-Wl,--hash-style=sysv"),
            ("odd_symbols.c", "-s"),
            ("plt_calls.c", "-fcf-protection"),
            ("plt_calls.c", "-g", "-gz"),
        ]:
            yield self.compile(source, *LIBRARY, *flags).read_bytes()

    def _extract_section(self, name: str, *flags, source="unwind_tour.c", linking=("-c",)) -> bytes:
        path = self.unspool.directory / "section"
        program = self.compile(source, *linking, *flags)
        run("objcopy", f"--dump-section={name}={path}", program, "/dev/null")
        return path.read_bytes()

    def cfi(self) -> Iterator[bytes]:
        for table in [
            self._extract_section(".eh_frame"),
            self._extract_section(".debug_frame", "-g", "-fno-asynchronous-unwind-tables"),
        ]:
            yield from (bytes([choices]) + table for choices in range(8))

    def unwind(self) -> Iterator[bytes]:
        """Each seed is a chunk of compiled code, and a stack of return addresses into it."""
        code = self._extract_section(".text")
        for start in range(0, len(code), 128):
            chunk = code[start : start + 255]
            head = bytes([start // 128, 2, 0, 1, 0, 0, len(chunk)])
            yield head + chunk + bytes([0, 1, 8, 2, 5, 0, 0, 2, 0]) + bytes([2, 17, 1, 32]) * 64
        # A JIT's prologue and epilogue, with the sample at each byte of them.
        jit = bytes.fromhex("55 4889e5 4883ec20 89842400c0feff 4883c420 5d 493b67f8 7701 c3")
        for start in range(len(jit)):
            chunk = (bytes(8) + jit)[start:]
            yield bytes([0, 3, 16, 1, 0, 0, len(chunk)]) + chunk + bytes(9) + bytes([3, 17]) * 128
        # Each of Go's ways to switch stacks, from on and off the goroutine's.
        roles = ["systemstack", "morestack", "mcall", "cgocallback", "asyncPreempt", "gopreempt_m"]
        names = [*(f"runtime.{role}" for role in roles), "gogo", "crosscall2"]
        stack = bytes(byte for word in range(128) for byte in (2, word * 32 % 256 + 9))
        stacks = bytes([1, 8, 1, 64, 1, 255, 1, 96, 2, 40, 2, 72])
        for arch, function, sp in itertools.product([0, 2], range(len(names)), [0, 80]):
            head = bytes([arch, 2, function * 32 + 8, 1, sp, 0, 0, 0, 1, 8, 2, 5, 0, 0, 2, 0])
            yield head + stack + stacks + build_go_tables(1 | arch, names)

    elf_file = _build_libraries

    def symtab(self) -> Iterator[bytes]:
        """The last seed has MiniDebugInfo, and a link to a dwz supplement."""
        for image in self._build_libraries():
            for machine in [62, 3, 183]:  # x86-64, i386, arm64: each has its own stubs
                yield image[:18] + bytes([machine]) + image[19:]
        library, path = self.compile("odd_symbols.c", *LIBRARY), self.unspool.directory / "mini"
        packed, link = path.with_suffix(".xz"), path.with_suffix(".link")
        packed.write_bytes(lzma.compress(library.read_bytes(), check=lzma.CHECK_NONE, preset=0))
        link.write_bytes(b"../.dwz/common\0" + bytes(range(20)))
        sections = [f".gnu_debugdata={packed}", f".gnu_debugaltlink={link}"]
        run("objcopy", "-S", *(f"--add-section={section}" for section in sections), library, path)
        yield path.read_bytes()

    def dwarf(self) -> Iterator[bytes]:
        """Line programs of two versions, and a reply with every kind of record."""
        linking = (*LIBRARY, "-Wl,--section-start=.text=0x1000")
        for version in ["-gdwarf-3", "-gdwarf-5"]:
            yield b"\0" + self._extract_section(
                ".debug_line", version, source="binary_variant.c", linking=linking
            )
        response = struct.pack("<B7I", 2, 2, 1, 2, 10, 0, 2, 20)
        yield b"\1" + b"\0main\0\0a.c\0" + response + b"\1" + response + b"\3message\0"

    def split_dwarf(self) -> Iterator[bytes]:
        """Yields a valid index of one unit and a range list, for each value of the options."""
        pairs = struct.pack("<4Q", 0x1000, 0x1010, 0, 0)
        for options in range(16):
            version = 5 if options & 1 else 2
            entries = struct.pack("<IBQ6B", 4, 5, 0x1000, 4, 0, 8, 3, 0, 8)
            tables = bytes(12) + entries + bytes(1) if version == 5 else pairs
            index = struct.pack("<4IQI", version, 3, 1, 1, 7, 1)
            index += struct.pack("<9I", 1, 3, 8, 0, 0, 0, 64, 16, len(tables))
            yield bytes([options]) + bytes(16) + bytes([len(index)]) + index + tables

    def process(self) -> Iterator[bytes]:
        yield b"7f00-7f80 r-xp 00001000 fe:01 4711      /usr/lib/a b.so (deleted)\n"
        yield b"f7f00000-f7f02000 r-xp 00000000 00:00 0  [vdso]\n"

    def hotspot(self) -> Iterator[bytes]:
        yield build_hotspot_tables()
        yield from (build_hotspot_code_cache(mode) for mode in range(0, 32, 2))

    def python(self) -> Iterator[bytes]:
        yield from (bytes([0, 0]) + library for library in self._build_libraries())
        for version in ["Py_NewRef", "Py_Version"]:
            names = ["_PyEval_EvalFrameDefault", "PyCode_Type", version]
            symbols = [f"-Wl,--defsym={name}=8" for name in names]
            yield bytes([0, 0]) + self.compile("plt_calls.c", *LIBRARY, *symbols).read_bytes()
        native = bytes([0x83, *range(0, 256, 8), 3, 35, 67, 99])
        yield from (bytes([2, version]) + native + build_python_sample() for version in range(9))
        # The groups for a thread, a frame, a code object, a str and a generator.
        offsets = [0x030E00F0, *[0] * 8, 832, 0, 8, 16, 72, 152, 160, 88, 8, 0, 56, 80, 74, 64, 0]
        offsets += [216, 112, 120, 128, 136, 68, 52, 96, 104, 208, 0, 64, 32, 16, 40]
        offsets += [160, 24, 72, 67]
        table = struct.pack(f"<8s{len(offsets)}Q", b"xdebugpy", *offsets).ljust(1024, b"\0")
        yield from (bytes([mode, 0]) + table + native + build_python_sample() for mode in (17, 18))

    def php(self) -> Iterator[bytes]:
        names = ["execute_ex", "zend_execute", "executor_globals"]
        symbols = [f"-Wl,--defsym={name}=8" for name in names]
        yield bytes([0]) + self.compile("plt_calls.c", *LIBRARY, *symbols).read_bytes()
        # A method, its class entry at word 24, and a permanent string at word 26.
        string = 0xFF << 56 | 26
        words = [2, string, 0xFF << 56 | 24, *[0] * 18, string, 0, 0, 0, string, 0x146 << 32, 0, 1]
        yield bytes([1]) + struct.pack("<30Q", *words, ord("f"))
        for flags in itertools.product([0, 1, 2, 16, 32, 64], repeat=2):
            frames = [
                struct.pack("<28xH4xHI", 64, 16, flag) + b"__destruct" for flag in (*flags, 1)
            ]
            native = bytes([0x87, 3, 0, 2, 0, 2, 0, 1, 9])
            yield bytes([2]) + native + bytes(8) + b"".join(frame + bytes(6) for frame in frames)

    def ruby(self) -> Iterator[bytes]:
        names = ["ruby_version", "ruby_init", "rb_iseq_eval", "rb_during_gc"]
        symbols = [f"-Wl,--defsym={name}=8" for name in names]
        yield bytes([0]) + self.compile("plt_calls.c", *LIBRARY, *symbols).read_bytes()
        yield bytes([1, 0, 0, 1, 0, 2, 1, 0, 3, 0x84, 0x85, 0xA2, 0x85])
        yield from (bytes([mode]) for mode in range(20) if mode % 4 >= 2)

    def perf_map(self) -> Iterator[bytes]:
        yield b"10 20 JS:*hot /app.js:3:14\n0x18 0x8 int A.f(int)\r\n10 40 py::f:/a.py\n40 8 cut"

    def jitdump(self) -> Iterator[bytes]:
        def pack_record(kind: int, time: int, body: bytes) -> bytes:
            return struct.pack("<IIQ", kind, 16 + len(body), time) + body

        lines = struct.pack("<QQQII5sQII2s", 16, 2, 80, 1, 0, b"a.js", 88, 2, 0, b"\xff")
        load = struct.pack("<16xQQQ", 16, 32, 1) + b"JS:*hot a.js:1:2\0" + bytes(32)
        move = struct.pack("<16xQQQQ", 16, 64, 32, 1)
        records = pack_record(2, 1, lines) + pack_record(0, 2, load) + pack_record(1, 9, move)
        header = struct.pack("<III28x", 0x4A695444, 1, 40)
        for data in [records, header + records]:
            yield from (data, data + b"\0")

    def go_table(self) -> Iterator[bytes]:
        """Each seed starts with the code that finds a thread's goroutine, for one architecture."""
        arm64 = struct.pack("<3I", 0xD53BD040, 0x9000001B, 0xF940077B)
        for version in [0, 1]:
            yield build_go_tables(version, ["setg_gcc", "main.main"], b"\x48\x8b\x05")
            yield build_go_tables(version | 2, ["runtime.load_g", "main.main"], arm64)

    def demangle(self) -> Iterator[bytes]:
        objects = [self.compile("inlined.cc", "-c", "-O0")]
        for version in ["legacy", "v0"]:
            objects.append(self.unspool.directory / f"{version}.o")
            mangling = ["-Csymbol-mangling-version=v0"] * (version == "v0")
            run("rustc", "--emit=obj", *mangling, PROGRAMS / "inlined.rs", "-o", objects[-1])
        for path in objects:
            yield from run("nm", "-j", path, text=False).stdout.split()[::8]

    def _build_trace(self) -> Trace:
        trace = Trace().label("key", "value").type("heap", "bytes").begin(waits=1)
        trace.process(7, "app", cmdline=["app", "-v"])
        trace.module(1, "/app", build_id="12345678").frame("f", "work", module=1, address=64)
        trace.sample("main", "f", count=3, phase="running", activities={1: "busy"})
        trace.thread(8, "worker").sample("main", "read_[k]", wait="disk", weight=5 * MS)
        trace.sample("f", type="heap", labels={"a": "b", "size": (8, "bytes")}, related=["main"])
        trace.lines("f", (None, "a.c", 1), ("inner", "a.h", 2)).loss(2).system("load", 1).exit()
        return trace

    def imports(self) -> Iterator[bytes]:
        trace = self._build_trace()
        folded = trace.write(self.unspool, "folded", "folded").read_text()
        yield from (folded.encode(encoding) for encoding in ["utf-8-sig", "utf-16"])
        yield gzip.decompress(trace.write(self.unspool, "pprof", "pprof").read_bytes())

    def trace_reader(self) -> Iterator[bytes]:
        """Complete files, and the packets inside their blocks."""
        trace = self._build_trace()
        generated = [trace.write(self.unspool, f, f) for f in ["perfetto", "perfetto-streaming"]]
        for path in [*generated, *sorted((ROOT / "tests" / "traces").glob("*.pftrace"))]:
            data = path.read_bytes()
            yield data
            yield from inflate_zlib_streams(data)


def build_go_tables(choices: int, functions: list[str], code=b"") -> bytes:
    """For go_tables.h: functions of 32 bytes, each with two nested inlined calls."""
    since_1_20, unit = choices & 1, 4 if choices & 2 else 1
    names = "".join(f"{name}\0" for name in ["main.inner", *functions]).encode()
    function_size, call_size = 32 // unit, 8 // unit
    # At 1, frame sizes and lines; at 4, files; at 7, inline indexes 1, 0 and none.
    programs = bytes(
        [
            0,
            34,
            function_size,
            0,
            2,
            function_size,
            0,
            4,
            call_size,
            1,
            call_size,
            1,
            2 * call_size,
            0,
        ]
    )
    index, records = b"", b""
    for number, name in enumerate(functions):
        index += struct.pack("<II", 32 * number, 8 * (len(functions) + 1) + len(records))
        records += struct.pack("<4xI8x5I", names.index(name.encode()), 1, 4, 1, 3, 0)
        records += bytes(4 * since_1_20) + struct.pack("<xBxB8xI3iI", 4, 4, 7, -1, -1, -1, 16)
    index += struct.pack("<II", 32 * len(functions), 0)
    parts = [names, bytes(4), b"main.go\0", programs, index + records]
    tree = b"".join(struct.pack("<8xI4x" if since_1_20 else "<16xI", call) for call in [20, 10])
    head = struct.pack("<B5HB", choices, *map(len, parts), len(functions) + 1)
    return head + b"".join(parts) + code.ljust(16, b"\0") + tree


def build_python_sample() -> bytes:
    """Two runs of frames, and copies of a static code object and of one on the heap."""
    text = struct.pack("<16xQ8xQ", 8, 4 | 32 | 64) + b"function" * 2
    lines = bytes(32) + bytes([0x80, 1, 0xE8, 4, 0xD8, 0, 0, 0])
    parts = b"".join(struct.pack("<Q", len(p)) + p for p in [bytes(144), text, text, lines])
    static, on_heap = (struct.pack("<QII", code, 0, 2) for code in [0x2002, 1 << 63])
    entry, thread, caller, awaiter, task = (
        struct.pack("<Q", 0x1020 << 8 | marker << 1 | 1) for marker in (0, 2, 3, 4, 5)
    )
    task_root = struct.pack("<QII", 0x2004, 0, 2)
    frames = thread + static + entry + on_heap + task_root + caller + static + entry
    frames += awaiter + static + task + static
    head = struct.pack("<QQI12x", 0, 0x1020, 32 + len(frames))
    return head + frames + static + parts + on_heap + parts


def build_hotspot_tables() -> bytes:
    """HotSpot's exported symbols, and tables with one field and one type."""
    symbols = struct.pack("<12Q", 1, 0x100, 40, 0, 8, 16, 24, 32, 0x180, 16, 0, 8)
    fields = struct.pack("<5Q", 0x200, 0x209, 0, 8, 0)
    types = struct.pack("<2Q", 0x20F, 16)
    parts = [symbols.ljust(0x100, b"\0"), fields.ljust(0x80, b"\0"), types.ljust(0x80, b"\0")]
    return b"".join(parts) + b"CodeBlob\0_name\0nmethod\0"


def build_hotspot_code_cache(mode: int) -> bytes:
    """An nmethod with an inlined call and an interpreted caller, in hotspot_fuzzer.c's layout."""
    header = (ROOT / "user/runtime/hotspot/layout.h").read_text()
    body = header.split("enum hotspot_field")[1].split("};")[0]
    names = re.findall(r"^\t(?!FIRST_OPTIONAL)([A-Z_]+)", body, re.MULTILINE)
    offsets = {name: 2 * index for index, name in enumerate(names)}
    memory = bytearray([mode]).ljust(0x1000, b"\0")

    def put_fields(address: int, **fields: int):
        for name, value in fields.items():
            struct.pack_into("<H", memory, address + offsets[name], value)

    blob, method, text, stack = 0x802 + offsets["BLOCK_IS_USED"], 0x400, 0x600, 0x200
    code, scopes, positions, metadata = 0x900, 0xA00, 0xA20, 0xA40
    put_fields(0x800, BLOCK_IS_USED=1)
    put_fields(blob, BLOB_NAME=0x700, BLOB_SIZE=0x300, BLOB_FRAME_SIZE=4, BLOB_FRAME_COMPLETE=5)
    put_fields(blob, BLOB_CODE_BEGIN=code, BLOB_CODE_OFFSET=code - blob, NMETHOD_METHOD=method)
    put_fields(blob, NMETHOD_SCOPES_BEGIN=scopes, NMETHOD_PCS_OFFSET=positions - blob)
    put_fields(blob, NMETHOD_PCS_END_OFFSET=metadata - blob, NMETHOD_STUB_OFFSET=scopes - blob)
    put_fields(blob, NMETHOD_METADATA_OFFSET=metadata - blob)
    # One structure is the Method, its ConstMethod, its ConstantPool and its class.
    put_fields(method, METHOD_CONST=method, CONST_POOL=method, POOL_HOLDER=method, KLASS_NAME=text)
    put_fields(method, CONST_NAME_INDEX=8, CONST_CODE_SIZE=4, CONST_FLAGS=1, CONST_WORD_COUNT=16)
    put_fields(text, SYMBOL_LENGTH=16)
    for address, data in {
        0x700: b"nmethod",
        text + offsets["SYMBOL_BODY"]: b"a/B$$Lambda+0x1f",
        method + offsets["SIZEOF_POOL"] + 64: struct.pack("<Q", text),
        method + offsets["SIZEOF_CONST"] + 4: bytes([9, 0xFF, 4, 6]),
        code: bytes.fromhex("55 4883ec10 eb00 4883c410 5d c3"),
        scopes: bytes([0, 0, 1, 1, 1, 1, 1, 2, 1]),
        positions: struct.pack("<4I", 8, 1, 10, 5),
        metadata: struct.pack("<Q", method),
        stack + 16: struct.pack("<2Q", stack + 0x80, 0x3F10),
        stack + 0x68: struct.pack("<3Q", method, 0, stack + 0x90),
        0x300 + 2 * 7: struct.pack("<H", stack),
        0x300 + 2 * 16: struct.pack("<H", code + 5),
        0x300 + 2 * 31: struct.pack("<2H", stack, code + 8),
    }.items():
        memory[address : address + len(data)] = data
    return bytes(memory)


def inflate_zlib_streams(data: bytes) -> Iterator[bytes]:
    for start in (index for index, byte in enumerate(data) if byte == 0x78):
        try:
            yield zlib.decompress(data[start:])
        except zlib.error:
            continue
