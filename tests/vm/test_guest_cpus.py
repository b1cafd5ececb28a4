"""A guest with 32 CPUs, which share more than one ring, and go offline and come back.
Two are online at first, since each online CPU slows the emulator.

The guest uses the host's clock, so a busy host lowers the sample count. No test depends on it.
"""

import shutil

import pytest
from e2e.test_unwinding import PLAIN, TRUNCATED
from guest import Guest

CPUS = 32


@pytest.fixture(scope="module")
def guest(kernel, tmp_path_factory):
    with Guest(kernel, tmp_path_factory.getbasetemp(), cpus=CPUS) as guest:
        yield guest


@pytest.fixture
def spin_on(tmp_path, compile_program):
    """Returns a function that builds a script to spin on `cpu`, in a process named onCPU."""
    program = compile_program("unwind_cases.c", "-static")

    def spin_on(cpu):
        copy = shutil.copy(program, tmp_path / f"on{cpu}")
        return f"taskset -c {cpu} {copy} plain\n"

    return spin_on


def set_online(cpu, is_online):
    return f"echo {int(is_online)} >/sys/devices/system/cpu/cpu{cpu}/online\n"


def assert_sampled(unspool, script, cpus, *options):
    result = unspool("record", *options, "--no-inline", "-F", 99, "--", "sh", "-ec", script)
    stacks = unspool.stacks()
    assert "none lost" in result.stderr
    assert {stack[0] for stack in stacks.containing(*PLAIN)} == {f"on{cpu}" for cpu in cpus}
    assert not stacks.containing("spin").containing(TRUNCATED), stacks


def test_cpu_that_is_offline_at_the_start(unspool, spin_on):
    script = spin_on(0) + set_online(20, True) + spin_on(20) + set_online(20, False)
    assert_sampled(unspool, script, [0, 20])


@pytest.mark.short
def test_cpu_hotplug(unspool, spin_on):
    script = set_online(1, False) + spin_on(0) + set_online(1, True) + spin_on(1)
    assert_sampled(unspool, script, [0, 1])
    while_offline = unspool.stacks().where(lambda stack: stack[0] == "on0")
    assert not while_offline.containing(TRUNCATED), while_offline


def test_system_wide_recording_during_cpu_hotplug(unspool, spin_on):
    script = (set_online(1, False) + set_online(1, True)) * 3 + spin_on(1)
    assert_sampled(unspool, script, [1], "-a")


def test_waits_after_attaching_cpu_goes_offline(guest, unspool):
    script = set_online(1, False) + "/usr/bin/sleep 1\n" + set_online(1, True)
    record = ["unspool", "record", "--wall", "--no-inline", "-F", 99, "--", "sh", "-ec", script]
    assert "none lost" in guest.run("taskset", "-c", 1, *record, cwd=unspool.directory).stderr
    waits = unspool.stacks("unspool.pftrace", "--measure", "off-cpu")
    assert waits.containing("hrtimer_nanosleep_[k]").total() > 900_000, waits


def test_first_and_last_cpu_of_each_ring_with_all_online(unspool, spin_on):
    for cpu in range(2, CPUS):
        unspool.shell(set_online(cpu, True))
    cpus = [0, 15, 16, 31]
    assert_sampled(unspool, "".join(f"({spin_on(cpu)}) &\n" for cpu in cpus) + "wait", cpus)
