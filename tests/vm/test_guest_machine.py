"""System-wide recording and settings, which can be tested only in a guest."""

import json
import re

import pytest
from e2e.test_unwinding import PLAIN, assert_complete_stacks

COPY_ZEROS = "dd if=/dev/zero of=/dev/null bs=64k count=2000"
LOAD_OVERLAY = "grep -q overlay /proc/modules || insmod /modules/overlay.ko"


@pytest.fixture
def program(compile_program):
    return compile_program("unwind_cases.c")


@pytest.mark.short
def test_system_wide_recording(unspool, program):
    unspool.shell(f"""
        /usr/bin/sha512sum /dev/zero &
        until ls -l /proc/$!/fd | grep -q /dev/zero; do kill -0 $!; sleep 0.1; done
        unspool record -a --no-inline -- sh -c '{program} plain; kill '$!'
            while [ -e /proc/'$!'/exe ]; do sleep 0.01; done'
    """)
    stacks = unspool.stacks()
    assert_complete_stacks(stacks.where(lambda stack: stack[0] == program.name), *PLAIN)
    earlier = stacks.where(lambda stack: stack[0] == "sha512sum")
    assert earlier.total() > 100 and earlier.share("__libc_start_main") > 0.95, earlier
    assert not stacks.where(lambda stack: stack[0].startswith("swapper")), stacks


def test_kernel_threads_have_only_kernel_frames(unspool):
    # The sleep is the sampled interval, in which kworkers destroy the network namespaces.
    script = "for i in $(seq 10); do unshare -n true; done; sleep 0.5"
    stacks = unspool.profile("-a", "--no-inline", "--", "sh", "-c", script)
    workers = stacks.where(lambda stack: stack[0].startswith("kworker"))
    assert workers.containing("kthread_[k]", "worker_thread_[k]"), stacks
    assert all(frame.endswith("_[k]") for stack in workers for frame in stack[1:]), workers


@pytest.mark.short
def test_kernel_names_with_hidden_addresses(guest, unspool):
    with guest.sysctl("kernel.kptr_restrict", 2):
        assert guest.run("head", "-1", "/proc/kallsyms").stdout.startswith("0" * 16)
        stacks = unspool.profile("--no-inline", "--", *COPY_ZEROS.split())
    assert stacks.share("ksys_read_[k]", "vfs_read_[k]") > 0.5, stacks


def test_late_module(unspool):
    unspool.shell("! grep -q overlay /proc/modules || rmmod overlay")
    script = f"""{COPY_ZEROS}; {LOAD_OVERLAY}; cd $(mktemp -d); mkdir a b merged
        mount -t overlay -o lowerdir=a:b overlay merged
        seq 3000 | sed s,^,merged/, | xargs ls 2>/dev/null; umount merged"""
    stacks = unspool.profile("--no-inline", "--", "sh", "-c", script)
    assert stacks.containing("ovl_lookup_[k]"), stacks


@pytest.mark.short
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_programs_on_overlayfs(unspool, compile_program, build_id):
    """Some kernels report the overlay's path and inode for a mapping, and some the layer's."""
    program = compile_program("unwind_cases.c", f"-Wl,--build-id={build_id}")
    unspool.shell(f"""
        {LOAD_OVERLAY}
        top=$(mktemp -d)
        mkdir $top/lower $top/upper $top/work $top/merged
        cp {program} $top/lower/below
        unspool record --no-inline -- unshare -m sh -ec "cd $top
            mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay merged
            cp {program} merged/above; merged/below plain; merged/above plain"
    """)
    stacks = unspool.stacks()
    for name in ("below", "above"):
        assert_complete_stacks(stacks.where(lambda stack, name=name: stack[0] == name), *PLAIN)


def test_file_server_whose_clock_is_ahead(unspool, compile_program):
    program = compile_program("unwind_cases.c", "-Wl,--build-id=none")
    unspool.shell(f"""
        now=$(date +%s)
        date -s 2020-01-01
        unspool record --no-inline -- {program} plain
        date -s @$((now + 60))
    """)
    assert_complete_stacks(unspool.stacks(), *PLAIN)


CGROUP_MOUNTS = {
    "v2": "mount -t cgroup2 cgroup /sys/fs/cgroup; top=/sys/fs/cgroup",
    "v1": """mount -t tmpfs cgroups /sys/fs/cgroup; top=/sys/fs/cgroup/cpu,cpuacct; mkdir $top
        mount -t cgroup -o cpu,cpuacct cgroup $top""",
}


@pytest.mark.short
@pytest.mark.parametrize("version", CGROUP_MOUNTS)
def test_single_cgroup_hierarchy(unspool, program, version):
    (unspool.directory / "script").write_text(f"""
        umount /sys/fs/cgroup
        {CGROUP_MOUNTS[version]}
        mkdir $top/service
        cp {program} /run/non_target
        unspool record --no-inline -G service -- sh -ec "
            /run/non_target plain &
            mkdir $top/service/later
            echo 0 >$top/service/later/cgroup.procs
            {program} plain
            wait"
        rmdir $top/service/later $top/service
    """)
    unspool.shell("unshare -m sh -e script")
    stacks = unspool.stacks()
    assert_complete_stacks(stacks, *PLAIN)
    assert "non_target" not in {stack[0] for stack in stacks}
    assert "/service/later" in unspool("report", "--by", "cgroup").stdout


def test_lowered_sample_rate(guest, unspool, program):
    with guest.sysctl("kernel.perf_event_max_sample_rate", 500):
        refused = unspool("record", "-F", 999, "--", "true", check=False)
        lowered = unspool("record", "--no-inline", "--", program, "plain")
    assert refused.returncode and "perf_event_max_sample_rate" in refused.stderr
    rate = int(re.search(r"sampling at (\d+) Hz", lowered.stderr)[1])
    assert 200 < rate <= 500
    assert unspool.stacks().containing(*PLAIN).total() == pytest.approx(rate * 0.2, rel=0.1)


def test_sample_rate_lowered_during_the_recording(guest, unspool, program):
    """The program's CPU time keeps its weight, with fewer samples."""
    script = f"""sysctl kernel.perf_event_max_sample_rate=500
        for try in $(seq 600); do grep -q "sampling at" /run/stderr && break; sleep 0.1; done
        {program} plain"""
    with guest.sysctl("kernel.perf_event_max_sample_rate", 100_000):
        result = unspool("record", "--no-inline", "--", "sh", "-c", script)
    assert 200 < int(re.search(r"sampling at (\d+) Hz", result.stderr)[1]) <= 500
    functions = json.loads(unspool("report", "--json").stdout)["functions"]
    spin = next(row for row in functions if row["function"] == "spin")
    assert spin["total"] == pytest.approx(200e6, rel=0.1)
