"""PHP's frames among native ones, in each version."""

import contextlib
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import Stacks, Unspool, start_process, wait_until
from phps import (
    CASES,
    CHAINS,
    VERSIONS,
    classify_stacks,
    get_command,
    select_php_frames,
    send_request,
)
from recording import PID_NAMESPACE_PREFIX, TRACE, finish, recording
from view.viewing import run_json

SECONDS = 0.05
SAMPLING = ("-F", "2999", "--no-inline")
FPM_CONFIGURATION = """
[global]
error_log = /dev/null
[www]
listen = {socket}
pm = static
pm.max_children = 2
pm.max_requests = 25
"""
# Each variant has names of the same lengths, so it reuses the addresses of the previous request.
PAGE = """<?php
class Page_{0} {{ function render_{0}() {{ return find_{0}(range(1, 1500)); }} }}
function find_{0}($ids) {{ foreach ($ids as $id) {{ in_array($id, $ids); }} return "done"; }}
echo (new Page_{0})->render_{0}();
"""


def require_php(version: str, mode="interpreter") -> list:
    command = get_command(version, mode)
    if not command[0].exists():
        pytest.skip(f"PHP {version} is not installed; run `make deps test`")
    return command


def has_sampled(unspool: Unspool, function: str) -> bool:
    arguments = ("convert", TRACE, "--format", "folded", "-o", "-")
    return f";{function}" in unspool(*arguments, check=False).stdout


def record_cases(unspool: Unspool, php: list, cases, *options) -> Stacks:
    """Starts the cases once the recording has PHP frames."""
    start_file = unspool.directory / "start"
    command = (*php, CASES, start_file, SECONDS, *cases)
    with recording(unspool, *SAMPLING, *options, "--", *command) as recorder:
        wait_until(lambda: has_sampled(unspool, "warm_up"))
        start_file.touch()
        finish(recorder)
    return unspool.stacks()


def check_chains(stacks: Stacks):
    right, wrong = classify_stacks(stacks)
    assert not wrong
    total = stacks.where(lambda stack: stack[0] in CHAINS).total()
    assert right.total() >= 0.98 * total, stacks - right
    assert {stack[0] for stack in right} == set(CHAINS)
    # Native frames lie between the PHP frames that they connect.
    in_md5 = right.where(lambda stack: stack[0] == "mixed" and "md5" in stack)
    order = ["zend_execute", "usort", "zend_call_function", "hash_text", "md5"]
    assert in_md5
    for stack in in_md5:
        assert [frame for frame in stack if frame in order] == order


def get_hottest_line(unspool: Unspool, function: str) -> str:
    rows = run_json(unspool, "report", "--lines", function)["lines"]
    row = max(rows, key=lambda row: row["total"])
    assert row["file"] == str(CASES)
    return CASES.read_text().splitlines()[row["line"] - 1]


@pytest.mark.parametrize("version", VERSIONS)
def test_interpreted_chains_and_lines(plain_unspool, version):
    stacks = record_cases(plain_unspool, require_php(version), [*CHAINS, "too_deep"])
    check_chains(stacks)
    assert get_hottest_line(plain_unspool, "hash_text").endswith("line of md5")
    assert get_hottest_line(plain_unspool, "add_numbers").endswith("line of loop")
    too_deep = stacks.where(lambda stack: stack[0] == "too_deep" and stack.count("descend") > 1000)
    assert too_deep.where(lambda stack: stack[1] == "[truncated]")


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_jit_chains(plain_unspool, version):
    check_chains(record_cases(plain_unspool, require_php(version, "tracing"), CHAINS))


def test_jit_chains_and_waits_in_a_container(unspool):
    php = [*PID_NAMESPACE_PREFIX, *require_php("8.2", "tracing")]
    stacks = record_cases(unspool, php, [*CHAINS, "sleeping"], "--wall")
    assert stacks.containing("{main}", "sleeping", "usleep")
    check_chains(unspool.stacks(TRACE, "--measure", "cpu"))


@contextlib.contextmanager
def start_fpm(directory: Path, *settings: str):
    """Yields the master process, and the path of its socket."""
    socket_path = directory / "socket"
    configuration = directory / "fpm.conf"
    configuration.write_text(FPM_CONFIGURATION.format(socket=socket_path))
    command = ("/usr/sbin/php-fpm8.2", "-nFR", "-y", configuration, *settings)
    with start_process(*command, stderr=subprocess.DEVNULL) as master:
        try:
            wait_until(socket_path.exists)
            yield master, socket_path
        finally:
            master.terminate()
            master.wait()


@pytest.mark.parametrize("uses_opcache", [False, True], ids=["plain", "opcache"])
def test_fpm_requests_keep_their_own_names(plain_unspool, public_directory, uses_opcache):
    pages = {variant: public_directory / f"{variant}.php" for variant in "abc"}
    for variant, path in pages.items():
        path.write_text(PAGE.format(variant))
    settings = ["-dzend_extension=opcache", "-dopcache.file_update_protection=0"] * uses_opcache
    with (
        start_fpm(public_directory, *settings) as (master, socket_path),
        recording(plain_unspool, *SAMPLING, "-p", master.pid) as recorder,
    ):

        def request_pages(variants: str) -> bool:
            return all(b"done" in send_request(socket_path, pages[name]) for name in variants)

        wait_until(lambda: request_pages("c" * 10) and has_sampled(plain_unspool, "find_c"))
        assert request_pages("ab" * 75)
        finish(recorder, signal.SIGINT)
    stacks = plain_unspool.stacks(TRACE, "--frames", "language")
    for stack in stacks:
        variants = re.findall(r"\b(?:Page|render|find)_(\w)\b", " ".join(stack))
        assert len(set(variants)) <= 1, stack
    for variant in "ab":
        chain = ("{main}", f"Page_{variant}::render_{variant}", f"find_{variant}", "in_array")
        assert stacks.containing(*chain), stacks
    rows = run_json(plain_unspool, "report")["functions"]
    files = {row["function"]: row["module"] for row in rows if row["module"]}
    assert (files["find_a"], files["find_b"]) == ("a.php", "b.php")


def test_unknown_build_keeps_native_frames(plain_unspool):
    program = plain_unspool.directory / "php"
    image = Path("/usr/bin/php8.2").read_bytes()
    program.write_bytes(image.replace(b"API20220829,NTS", b"API20990101,NTS"))
    program.chmod(0o755)
    script = "for ($index = 0; $index < 5000000; $index++);"
    messages = plain_unspool("record", *SAMPLING, "--", program, "-n", "-r", script).stderr
    assert messages.count("PHP build API20990101,NTS kept its native frames") == 1
    stacks = plain_unspool.stacks()
    assert stacks.containing("execute_ex") and not any(map(select_php_frames, stacks))
