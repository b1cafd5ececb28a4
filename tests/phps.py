"""The PHPs that tests run, the known stacks of their program, and a FastCGI client."""

import platform
import re
import socket
import struct
from pathlib import Path

from harness import PROGRAMS, ROOT, Stacks

VERSIONS = ["8.2", "8.4", "8.5"]
CASES = PROGRAMS / "php" / "cases.php"
MODES = {
    "interpreter": ["opcache.enable_cli=0"],
    "tracing": ["opcache.enable_cli=1", "opcache.jit=tracing", "opcache.jit_buffer_size=32M"],
    "function": ["opcache.enable_cli=1", "opcache.jit=function", "opcache.jit_buffer_size=32M"],
}
HASH = ("hash_text", "md5")
# The PHP frames below {main} and the case's function. The first chain of a case is its usual one.
CHAINS = {
    "mixed": [("Shop\\Cart::sort", "usort", "{closure}", *HASH)],
    "loop": [("add_numbers",)],
    "generators": [("delegate", "relay", "produce", *HASH)],
    "resumptions": [
        ("resume_far", "resume_inner", "Generator::next", "count_up"),
        ("resume_near", "Generator::next", "count_up"),
        ("count_up",),
    ],
    "fibers": [("Fiber::start", "{fiber}", "work_in_fiber", *HASH), ("Fiber::__construct",)],
    "calls": [
        ("array_map", "call_left", "left_leaf"),
        ("call_left", "left_leaf"),
        ("call_right", "right_leaf"),
    ],
    "destructors": [("array_map", "Guard::__destruct", *HASH), ("array_map", "hold_guard")],
    "exceptions": [("array_map", "fail", *HASH), ("array_map", "fail", "Exception::__construct")],
    "anonymous": [("class@anonymous::run", *HASH)],
    "evaluated": [("{eval}", *HASH)],
    "deep": [(*["descend"] * 500, *HASH)],
}
DRIVER_CHAINS = [("get_cpu_seconds",), ("file_put_contents",)]


def get_command(version: str, mode="interpreter") -> list:
    """Returns the command that runs PHP `version` without any configuration file."""
    prefix = ROOT / f"build/tools/php-{version}"
    settings = [f"-d{setting}" for setting in [*MODES[mode], "opcache.file_update_protection=0"]]
    if version == "8.2":
        return [Path("/usr/bin/php8.2"), "-n", "-dzend_extension=opcache", *settings]
    if version == "8.5":
        return [prefix / "bin/php", "-n", *settings]
    libraries = prefix / f"usr/lib/{platform.machine()}-linux-gnu"
    linker = next(libraries.glob("ld-linux-*"), libraries / "ld.so")
    opcache = f"-dzend_extension={prefix}/usr/lib/php/20240924/opcache.so"
    return [
        linker,
        "--library-path",
        libraries,
        prefix / "usr/bin/php8.4",
        "-n",
        opcache,
        *settings,
    ]


def select_php_frames(stack: tuple) -> tuple:
    """Returns the frames of `stack` that are PHP's, with one name for all closures."""
    frames = [re.sub(r"^\{closure:.*", "{closure}", frame) for frame in stack[1:]]
    return tuple(frame for frame in frames if frame in KNOWN_NAMES or frame[0] == "{")


def list_valid_chains(case: str) -> list[tuple]:
    chains = [(case, *chain) for chain in CHAINS[case]] + DRIVER_CHAINS
    # hash_text() builds its text on its first call.
    chains += [(*chain[:-1], "str_repeat") for chain in chains if chain[-1] == "md5"]
    return [("{main}", *chain) for chain in chains]


KNOWN_NAMES = {name for case in CHAINS for chain in list_valid_chains(case) for name in chain}


def classify_stacks(stacks: Stacks) -> tuple[Stacks, Stacks]:
    """Returns the stacks of the cases that are right, and those with calls that never happen."""
    right, wrong = Stacks(), Stacks()
    for stack, weight in stacks.where(lambda stack: stack[0] in CHAINS).items():
        frames = select_php_frames(stack)
        chains = list_valid_chains(stack[0])
        if "[unknown PHP code]" in stack:
            continue
        if "[truncated]" in stack:
            starts = [(chain, start) for chain in chains for start in range(len(chain))]
            if not any(chain[start : start + len(frames)] == frames for chain, start in starts):
                wrong[stack] = weight
        elif frames and any(chain[: len(frames)] == frames for chain in chains):
            right[stack] = weight
        else:
            wrong[stack] = weight
    return right, wrong


def encode_record(kind: int, content: bytes) -> bytes:
    return struct.pack(">BBHHH", 1, kind, 1, len(content), 0) + content


def send_request(socket_path: Path, script: Path) -> bytes:
    """Runs `script` in the FastCGI server at `socket_path`, and returns the raw response."""
    begin_request, parameters, standard_input, responder_role = 1, 4, 5, 1
    values = {b"SCRIPT_FILENAME": bytes(script), b"REQUEST_METHOD": b"GET"}
    pairs = b"".join(
        struct.pack(">BI", len(name), len(value) | 1 << 31) + name + value
        for name, value in values.items()
    )
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(socket_path))
        connection.sendall(
            encode_record(begin_request, struct.pack(">H6x", responder_role))
            + encode_record(parameters, pairs)
            + encode_record(parameters, b"")
            + encode_record(standard_input, b"")
        )
        return connection.makefile("rb").read()
