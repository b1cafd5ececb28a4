"""Target selection, for each state that a process can be in when the recording starts."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from cgroups import find_cgroup_mount, remove_when_empty, wrap_in_cgroup
from harness import Stacks, run, start_process, wait_until
from recording import (
    attach,
    content,
    finish,
    is_complete,
    read_process_stat,
    recording,
    start_paused,
    wait_for_cpu_time,
)

PROCESS_TREE_FUNCTIONS = {"in_main", "in_thread", "in_child", "in_grandchild", "in_late_child"}
MS = 60
BPF_PROGRAM = re.compile(r"bpf_prog_[0-9a-f]{16}_")


def find_sampled_functions(stacks: Stacks) -> set[str]:
    """Returns the workload functions with over a third of `MS` samples on complete stacks."""
    return {
        name
        for name in PROCESS_TREE_FUNCTIONS
        if stacks.where(is_complete).containing(name).total() > MS / 3
    }


@pytest.fixture
def unrelated_process(compile_program):
    """A busy process that keeps starting programs, all of whose names contain `non_target`."""
    program = compile_program("binary_variant.c", "-DNAME=non_target")
    loop = f"while :; do {program} 5; done"
    with start_process("sh", "-c", loop, "non_target", start_new_session=True) as shell:
        yield shell
        os.killpg(shell.pid, signal.SIGKILL)


def assert_only_target_recorded(unspool):
    assert b"lives" in content(unspool)
    assert b"non_target" not in content(unspool) and b"binary_variant" not in content(unspool)


def test_command_and_descendants_are_recorded(unspool, lives, unrelated_process):
    unspool("record", "--", lives, "process_tree", MS, input="")
    assert find_sampled_functions(unspool.stacks()) == PROCESS_TREE_FUNCTIONS
    assert_only_target_recorded(unspool)


def test_pid_includes_existing_and_new_descendants(unspool, lives, unrelated_process):
    with start_paused(lives, "process_tree", MS) as target:
        assert find_sampled_functions(attach(unspool, target)) == PROCESS_TREE_FUNCTIONS
    assert_only_target_recorded(unspool)


def test_tid_selects_one_thread(unspool, lives):
    with start_paused(lives, "process_tree", MS) as target:
        stacks = attach(unspool, target, "-t", target.number)
    assert find_sampled_functions(stacks) == {"in_thread"} and not stacks.containing("main")


def test_tid_given_as_pid_selects_process(unspool, lives):
    with start_paused(lives, "process_tree", MS) as target:
        assert (
            find_sampled_functions(attach(unspool, target, "-p", target.number))
            == PROCESS_TREE_FUNCTIONS
        )


@pytest.mark.parametrize(
    "arguments", ["-p|{},{}", "-p|{}, {} ", "-p|{}\n{}", "-p|{}|{}", "-p{}|-p{}"]
)
def test_recording_ends_when_last_pid_exits(plain_unspool, compile_program, arguments):
    programs = [
        compile_program("binary_variant.c", f"-DNAME={name}") for name in ("variant_a", "variant_b")
    ]
    with (
        start_paused(programs[0], MS, "wait") as first,
        start_paused(programs[1], MS, "wait") as second,
        recording(plain_unspool, *arguments.format(first.pid, second.pid).split("|")) as recorder,
    ):
        for target in first, second:
            target.release()
            target.wait()
        finish(recorder)
    stacks = plain_unspool.stacks()
    assert stacks.share("enter", "variant_a") > 0.25 and stacks.share("enter", "variant_b") > 0.25


def test_zombie_is_rejected(unspool):
    with start_process("true") as target:
        wait_until(lambda: read_process_stat(target.pid)[0] == "Z")
        assert "already exited" in unspool("record", "-p", target.pid, check=False).stderr


def test_recording_parent_shell_excludes_recorder(unspool):
    script = f"{unspool.path} record -F 5000 -p $$ -d 1 & while [ -e /proc/$!/fd/2 ]; do :; done"
    run("sh", "-c", script, cwd=unspool.directory)
    assert {stack[0] for stack in unspool.stacks()} == {"sh"}


@pytest.fixture(params=["v1", "v2"])
def cgroup(request):
    mount = find_cgroup_mount(request.param) or pytest.skip(
        f"cgroup {request.param} is not mounted"
    )
    directory = mount / f"unspool-test-{os.getpid()}"
    directory.mkdir()
    yield directory
    remove_when_empty(directory)


@pytest.mark.parametrize("path_format", ["{0}/a", "{0}/a/", "{0.name}/a", "/{0.name}/a"])
def test_cgroup_includes_subtree(plain_unspool, lives, cgroup, unrelated_process, path_format):
    (cgroup / "ab").mkdir()
    (cgroup / "ab" / "cgroup.procs").write_text(str(unrelated_process.pid))
    with start_paused(*wrap_in_cgroup(cgroup / "a" / "b"), lives, "process_tree", MS) as target:
        assert (
            find_sampled_functions(attach(plain_unspool, target, "-G", path_format.format(cgroup)))
            == PROCESS_TREE_FUNCTIONS
        )
    assert_only_target_recorded(plain_unspool)
    assert f"/{cgroup.name}/a/b".encode() in content(plain_unspool)


def test_joining_and_leaving_a_cgroup(unspool, lives, compile_program, cgroup, unrelated_process):
    program = compile_program("binary_variant.c", "-DNAME=non_target")
    with (
        start_paused(lives, "main_exits", MS) as joining_process,
        start_paused(*wrap_in_cgroup(cgroup), program, MS, "wait") as leaving_process,
        recording(unspool, "--cgroup", cgroup) as recorder,
    ):
        run(*wrap_in_cgroup(cgroup / "late"), lives, "spin", MS)
        (cgroup / "cgroup.procs").write_text(str(joining_process.pid))
        (cgroup.parent / "cgroup.procs").write_text(str(leaving_process.pid))
        for target in joining_process, leaving_process:
            target.release()
            target.wait()
        finish(recorder, signal.SIGINT)
    assert find_sampled_functions(unspool.stacks()) == {"in_main", "in_thread"}
    assert b"non_target" not in content(unspool)


def test_recreated_cgroup_is_followed(unspool, lives, compile_program, cgroup):
    service = cgroup / "a.slice" / "b.service"
    service.mkdir(parents=True)
    same_suffix = cgroup / "nested" / service.relative_to(cgroup.parent)
    non_target = compile_program("binary_variant.c", "-DNAME=non_target")
    with recording(unspool, "-G", service) as recorder:
        remove_when_empty(service.parent)
        service.mkdir(parents=True)
        run(*wrap_in_cgroup(same_suffix), non_target, MS)
        run(*wrap_in_cgroup(service.with_name("c.service")), non_target, MS)
        run(*wrap_in_cgroup(service), lives, "spin", MS)
        finish(recorder, signal.SIGINT)
    assert find_sampled_functions(unspool.stacks()) == {"in_main"}
    assert b"non_target" not in content(unspool)


def test_cgroup_by_proc_line(plain_unspool, lives, cgroup):
    with start_paused(*wrap_in_cgroup(cgroup), lives, "process_tree", MS) as target:
        lines = Path(f"/proc/{target.pid}/cgroup").read_text().splitlines()
        (line,) = (line for line in lines if line.endswith(cgroup.name))
        assert (
            find_sampled_functions(attach(plain_unspool, target, "-G", line))
            == PROCESS_TREE_FUNCTIONS
        )


def test_cgroup_by_unit_name(unspool, lives, cgroup):
    unit = f"{cgroup.name}.service"
    assert "while it is active" in unspool("record", "-G", unit, check=False).stderr
    with start_paused(*wrap_in_cgroup(cgroup / "a" / unit), lives, "process_tree", MS) as target:
        assert find_sampled_functions(attach(unspool, target, "-G", unit)) == PROCESS_TREE_FUNCTIONS
    (cgroup / "b" / unit).mkdir(parents=True)
    message = unspool("record", "-G", unit, check=False).stderr
    assert f"/a/{unit}" in message and f"/b/{unit}" in message


def test_waits_of_all_threads_that_join_a_cgroup(unspool, lives, cgroup):
    with (
        start_paused(lives, "process_tree", MS) as target,
        recording(unspool, "--wall", "-G", cgroup) as recorder,
    ):
        (cgroup / "cgroup.procs").write_text(str(target.pid))

        def has_both_threads() -> bool:
            report = unspool("report", "--json", "--idle", check=False)
            threads = [] if report.returncode else json.loads(report.stdout)["threads"]
            return {thread["tid"] for thread in threads} == {target.pid, target.number}

        wait_until(has_both_threads)
        finish(recorder, signal.SIGINT)
        target.release()
        target.wait()
    assert unspool.stacks().containing("run_blocked_thread")


def test_main_thread_has_exited(unspool, lives):
    with start_paused(lives, "main_exits", MS) as target:
        assert find_sampled_functions(attach(unspool, target)) == {"in_thread"}


def test_attach_to_short_lived_threads(unspool, lives):
    with start_process(lives, "relay") as target:
        wait_until(lambda: read_process_stat(target.pid)[0] == "Z")
        with recording(unspool, "-p", target.pid) as recorder:
            wait_for_cpu_time(target.pid, 500)
            finish(recorder, signal.SIGINT)
    stacks = unspool.stacks()
    assert stacks.share("start_successor", "in_thread") > 0.4
    assert stacks.share("[truncated]") < 0.2


def test_stopped(unspool, lives):
    with start_process(lives, "spin", 300) as target:
        target.send_signal(signal.SIGSTOP)
        with recording(unspool, "-p", target.pid) as recorder:
            target.send_signal(signal.SIGCONT)
            finish(recorder)
    assert find_sampled_functions(unspool.stacks()) == {"in_main"}


def test_attach_during_vfork(unspool, lives):
    with start_paused(lives, "in_vfork", MS) as target:
        assert find_sampled_functions(attach(unspool, target)) == {"in_child", "in_main"}


def test_exec_from_a_thread(unspool, lives, compile_program):
    with start_paused(
        lives, "exec_from_thread", compile_program("binary_variant.c"), 100
    ) as target:
        assert (
            attach(unspool, target).where(is_complete).containing("enter", "variant_a").total() > 50
        )


def test_attach_during_exec(unspool, lives):
    with start_process(lives, "exec_loop", 10**8) as target:
        for _ in range(3):
            with recording(unspool, "-F", 4999, "-p", target.pid) as recorder:
                wait_for_cpu_time(target.pid, 150)
                finish(recorder, signal.SIGINT)
            assert unspool.stacks().share("[truncated]") < 0.01


def is_kernel_only(stack: tuple) -> bool:
    return all(frame.endswith("_[k]") for frame in stack[1:])


def test_loader_exec_and_exit_stacks_are_complete(unspool, lives):
    stacks = unspool.profile("-F", 4999, "--", lives, "exec_loop", 600).without_inlines()
    assert stacks.share("[truncated]") < 0.002
    assert stacks.where(is_complete).share("_dl_start") > 0.1
    in_exec = stacks.containing("load_elf_binary_[k]")
    assert in_exec.where(is_kernel_only).total() > 10
    assert not in_exec.where(lambda stack: not is_kernel_only(stack) and "execve" not in stack)


def test_freeing_memory_at_exit_is_counted(unspool, lives):
    stacks = unspool.profile("-F", 4999, "--", "sh", "-c", f"{lives} large_exit 200; true")
    freeing = stacks.containing("exit_mmap_[k]")
    assert freeing.where(lambda stack: stack[0] == "lives").total() > 5
    assert not freeing.containing("[truncated]")


def test_io_uring_workers_have_no_user_stack(unspool, lives):
    stacks = unspool.profile("--", lives, "polled_ring", 100)
    polling = stacks.where(lambda stack: stack[0].startswith("iou-sqp"))
    assert polling.containing("io_sq_thread_[k]").total() > 30
    assert polling.where(is_kernel_only) == polling


def test_freed_bpf_programs_keep_their_names(unspool, lives):
    with start_paused("sh", "-c", f"echo 0; read go; exec {lives} socket_filters 100") as target:
        attach(unspool, target)
    stacks = unspool.stacks()
    named = stacks.containing("run_filter").where(lambda stack: BPF_PROGRAM.match(stack[-1]))
    assert named.where(lambda stack: stack[-1].endswith(f"_{stack[0]}_[k]")) == named
    assert named.total() > 3 * stacks.containing("[unknown]_[k]").total()
