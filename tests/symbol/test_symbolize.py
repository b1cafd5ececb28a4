"""unspool symbolize, on traces whose frames are unnamed."""

import contextlib
import functools
import http.server
import os
import select
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from harness import run, start_process
from name_oracle import (
    build_hanging_program,
    list_functions,
    move_file,
    read_build_id,
    split_debug_info,
    wait_for_reader,
)
from traces import Trace

CHAIN = ("work", "middle_[i]", "inner_[i]")
BUILD_ARGUMENTS = ("inline_chain.c", "-g", "-Wl,--build-id")


@pytest.fixture
def program(compile_program):
    return compile_program(*BUILD_ARGUMENTS)


def make_unnamed_trace(*programs, path="/elsewhere/app", segments=1) -> Trace:
    """Returns a trace with a sample at each byte of `work`."""
    trace = Trace().process(7, "app")
    for segment in range(segments):
        for n, program in enumerate(programs):
            trace.module(
                f"m{n}", f"{path}{n or ''}", build_id=bytes.fromhex(read_build_id(program))
            )
            for address in list_functions(program)["work"][segment::segments]:
                frame = f"f{n}.{address}"
                trace.frame(frame, "unknown", module=f"m{n}", address=address, unnamed=1)
                trace.sample(frame)
        trace.clear()
    return trace


def run_symbolize(unspool, *options, trace="unspool.pftrace", **settings):
    result = unspool("symbolize", trace, "-o", "named.pftrace", *options, **settings)
    return unspool.stacks("named.pftrace"), result.stderr


@pytest.mark.parametrize("encoding", ["perfetto", "perfetto-streaming"])
def test_debug_file_is_found_by_build_id_under_any_name(unspool, program, tmp_path, encoding):
    make_unnamed_trace(program, segments=3).write(unspool, format=encoding)
    move_file(split_debug_info(program, tmp_path)[1], tmp_path / "dir" / "deep" / "anything")
    stacks, summary = run_symbolize(unspool, "--debug-dir", "dir/")
    size = len(list_functions(program)["work"])
    assert stacks.total() == stacks.containing("work").total() == size
    assert stacks.containing(*CHAIN)
    assert f"added names to {size} addresses and source lines to {size}" in summary


def test_lines_are_added_after_symbols(unspool, program, tmp_path):
    make_unnamed_trace(program).write(unspool)
    (tmp_path / "dir").mkdir()
    run("objcopy", "--strip-debug", program, tmp_path / "dir" / "app")
    assert list(run_symbolize(unspool, "--debug-dir=dir")[0]) == [("app", "work")]
    with_dwarf = f"--debug-dir={program.parent}"
    assert list(run_symbolize(unspool, with_dwarf, "--no-inline")[0]) == [("app", "work")]
    assert run_symbolize(unspool, with_dwarf, trace="named.pftrace")[0].containing(*CHAIN)
    assert run_symbolize(unspool, "--debug-dir=dir", trace="named.pftrace")[0].containing(*CHAIN)


def test_mangled_name_is_not_counted_as_named(unspool, program, tmp_path):
    make_unnamed_trace(program).write(unspool)
    (tmp_path / "dir").mkdir()
    options = ["--strip-debug", "--redefine-sym=work=_Z9invalid"]
    run("objcopy", *options, program, tmp_path / "dir" / "app")
    size = len(list_functions(program)["work"])
    stacks, summary = run_symbolize(unspool, "--debug-dir=dir")
    assert list(stacks) == [("app", "_Z9invalid")]
    assert "added names to 0 addresses" in summary
    assert f"{size} addresses in /elsewhere/app have no name" in summary
    stacks, summary = run_symbolize(unspool, f"--debug-dir={program.parent}", trace="named.pftrace")
    assert stacks.containing(*CHAIN) and f"added names to {size} addresses" in summary


def test_inlines_are_added_to_existing_lines(unspool, program, tmp_path):
    make_unnamed_trace(program).write(unspool)
    for copy in "one", "two":
        shutil.copy(program, tmp_path / copy)
    run("dwz", "-m", "shared", "one", "two", cwd=tmp_path)
    move_file(tmp_path / "one", tmp_path / "dir" / "app")
    assert list(run_symbolize(unspool, "--debug-dir=dir")[0]) == [("app", "work")]
    move_file(tmp_path / "shared", tmp_path / "dir" / "shared")
    assert run_symbolize(unspool, "--debug-dir=dir", trace="named.pftrace")[0].containing(*CHAIN)


def test_recorded_path_is_used_only_for_same_build(unspool, program, compile_program, tmp_path):
    make_unnamed_trace(program, path=str(tmp_path / "app")).write(unspool)
    shutil.copy(program, tmp_path / "app")
    assert run_symbolize(unspool)[0].containing(*CHAIN)
    shutil.copy(compile_program(*BUILD_ARGUMENTS, "-Dinner=other"), tmp_path / "app")
    stacks, summary = run_symbolize(unspool, "--debug-dir=.")
    assert list(stacks) == [("app", "unknown")]
    assert read_build_id(program) in summary


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--debug-dir=absent", "-o", "out"], "cannot search absent"),
        (["--debuginfod", "-o", "out"], "DEBUGINFOD_URLS"),
        (["absent.pftrace", "-o", "out"], "absent.pftrace"),
        ([], "-o FILE"),
    ],
)
def test_invalid_arguments_are_rejected(unspool, arguments, cause):
    result = unspool("symbolize", *arguments, check=False, env={})
    assert result.returncode and cause in result.stderr
    assert not (unspool.directory / "out").exists()


@contextlib.contextmanager
def serve_debuginfod(directory, cache):
    """Serves `directory`. Yields the client's environment and the list of requested paths."""
    requested_paths = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    cache.chmod(0o777)
    handler = functools.partial(Handler, directory=directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(cache)}, requested_paths
        finally:
            server.shutdown()


def test_debuginfod_is_used_only_with_option(unspool, program, tmp_path, public_directory):
    make_unnamed_trace(program).write(unspool)
    for copy in "one", "two":
        shutil.copy(program, tmp_path / copy)
    run("dwz", "-m", "shared", "one", "two", cwd=tmp_path)
    for file in tmp_path / "one", tmp_path / "shared":
        move_file(file, tmp_path / "served" / "buildid" / read_build_id(file) / "debuginfo")
    with serve_debuginfod(tmp_path / "served", public_directory) as (env, requested_paths):
        assert not run_symbolize(unspool, env=env)[0].containing("work") and not requested_paths
        assert run_symbolize(unspool, "--debuginfod", env=env)[0].containing(*CHAIN)
        assert len(requested_paths) == 2
    assert run_symbolize(unspool, "--debuginfod", env=env)[0].containing(*CHAIN), "from the cache"
    owner = (public_directory / read_build_id(program) / "debuginfo").stat().st_uid
    assert owner == (os.geteuid() or 65534)


def test_debuginfod_file_of_another_build_is_rejected(
    unspool, program, compile_program, public_directory
):
    make_unnamed_trace(program).write(unspool)
    served = unspool.directory / "buildid" / read_build_id(program)
    served.mkdir(parents=True)
    shutil.copy(
        compile_program(*BUILD_ARGUMENTS, "-Dinner=other"),
        served / "debuginfo",
    )
    with serve_debuginfod(unspool.directory, public_directory) as (env, requested_paths):
        assert list(run_symbolize(unspool, "--debuginfod", env=env)[0]) == [("app", "unknown")]
        assert requested_paths


def test_reader_crash_does_not_affect_other_files(unspool, program, public_directory):
    hanging_program = build_hanging_program(public_directory)
    make_unnamed_trace(hanging_program, program).write(unspool)
    debug_options = [f"--debug-dir={directory}" for directory in (public_directory, program.parent)]
    command = [unspool.path, "symbolize", "-o", "named.pftrace", *debug_options]
    with start_process(
        *command, cwd=unspool.directory, stderr=subprocess.PIPE, text=True
    ) as process:
        killed = []
        for _ in range(2):
            killed.append(wait_for_reader(process.pid, hanging_program, excluded_pids=killed))
            os.kill(killed[-1], signal.SIGKILL)
        summary = process.communicate(timeout=60)[1]
    assert process.returncode == 0
    assert "crashed or ran out of memory on /elsewhere/app\n" in summary
    assert unspool.stacks("named.pftrace").containing(*CHAIN)


def test_reader_is_sandboxed_and_exits_with_parent(unspool, public_directory):
    hanging_program = build_hanging_program(public_directory)
    make_unnamed_trace(hanging_program).write(unspool)
    command = [unspool.path, "symbolize", "-o", "out", f"--debug-dir={public_directory}"]
    with start_process(*command, cwd=unspool.directory, env={"SECRET": "1"}) as process:
        pid = wait_for_reader(process.pid, hanging_program)
        reader = Path(f"/proc/{pid}")
        status = dict(line.split(":\t") for line in (reader / "status").read_text().splitlines())
        assert set(status["Uid"].split()) == {"65534"} and not status["Groups"].strip()
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
        assert os.getpgid(pid) != os.getpgid(process.pid)
        assert not (reader / "environ").read_bytes()
        opened = {os.readlink(fd).split(":")[0] for fd in (reader / "fd").iterdir()}
        assert opened == {"/dev/null", "socket", "pipe", str(hanging_program)}
        handle = os.pidfd_open(pid)
    assert select.select([handle], [], [], 30)[0]
    os.close(handle)


def test_root_downloads_use_separate_cache(unspool, program, tmp_path):
    make_unnamed_trace(program).write(unspool)
    served = tmp_path / "buildid" / read_build_id(program)
    served.mkdir(parents=True)
    shutil.copy(program, served / "debuginfo")
    script = f"""mount -t tmpfs -o mode=755 none /var/cache &&
        {unspool.path} symbolize --debuginfod -o named.pftrace &&
        stat -c '%u %a' /var/cache/unspool"""
    with serve_debuginfod(tmp_path, served) as (env, _):
        env = {"DEBUGINFOD_URLS": env["DEBUGINFOD_URLS"], "PATH": os.environ["PATH"]}
        assert (
            run("unshare", "-m", "sh", "-c", script, cwd=tmp_path, env=env).stdout == "65534 700\n"
        )
    assert unspool.stacks("named.pftrace").containing(*CHAIN)


def test_symbolize_needs_no_privileges(unspool, program, public_directory):
    for file in make_unnamed_trace(program).write(unspool), unspool.path, program:
        os.chmod(shutil.copy(file, public_directory), 0o755)
    command = ["./unspool", "symbolize", "--debug-dir=.", "--format=folded", "-o", "-"]
    assert ";".join(CHAIN) in run(*command, cwd=public_directory, user=12345, group=12345).stdout
