"""Capabilities in place of root, and how `unspool doctor` reports them."""

import re

import pytest
from e2e.test_unwinding import PLAIN, assert_complete_stacks

REQUIRED_CAPABILITIES = ["bpf", "perfmon"]
ALL_CAPABILITIES = [*REQUIRED_CAPABILITIES, "sys_ptrace", "dac_read_search", "checkpoint_restore"]


def build_setpriv_prefix(user, capabilities=()):
    names = ",".join(f"+{name}" for name in capabilities) or "-all"
    ids = f"--reuid={user} --regid={user} --clear-groups"
    return f"/usr/bin/setpriv {ids} --inh-caps={names} --ambient-caps={names}"


@pytest.fixture
def shell(guest, unspool, compile_program):
    """Runs a script in a world-writable directory of the guest, and fetches its trace."""
    directory = guest.shell("mktemp -d").stdout.strip()
    guest.run("cp", guest.arch.build / "unspool", compile_program("unwind_cases.c"), directory)
    guest.run("chmod", "777", directory)

    def shell(script, **options):
        result = guest.shell(script, cwd=directory, **options)
        guest.shell(f"cp *.pftrace {unspool.directory}", cwd=directory, check=False)
        return result

    with guest.sysctl("kernel.perf_event_paranoid", 2):
        yield shell


@pytest.mark.short
def test_doctor_as_root(guest, unspool):
    report = unspool("doctor").stdout
    version = re.search(r"Debian (\d+\.\d+\.\d+)", guest.run("uname", "-v").stdout)[1]
    assert report.startswith(f"Linux {version} (")
    assert set(re.findall(r"^(?:no|FAIL) +(.*?):", report, re.M)) <= {"hardware counters"}


@pytest.mark.short
def test_required_capabilities_suffice(shell, unspool):
    prefix = build_setpriv_prefix(1000, REQUIRED_CAPABILITIES)
    shell(f"{prefix} ./unspool record -- ./unwind_cases plain")
    assert_complete_stacks(unspool.stacks(), *PLAIN)
    assert any(frame.endswith("_[k]") for stack in unspool.stacks() for frame in stack)


@pytest.mark.parametrize("missing", REQUIRED_CAPABILITIES)
def test_each_required_capability_is_needed(shell, missing):
    result = shell(
        f"{build_setpriv_prefix(1000, set(ALL_CAPABILITIES) - {missing})} ./unspool doctor",
        check=False,
    )
    assert result.returncode == 1
    assert re.search(f"^FAIL +privilege: .*CAP_{missing.upper()}", result.stdout, re.M)


def test_debian_paranoid_level_3_needs_sys_admin(guest, shell):
    with guest.sysctl("kernel.perf_event_paranoid", 3):
        result = shell(
            f"{build_setpriv_prefix(1000, REQUIRED_CAPABILITIES)} ./unspool doctor", check=False
        )
        shell(f"{build_setpriv_prefix(1000, ['sys_admin'])} ./unspool record --no-inline -- true")
    assert result.returncode == 1
    assert re.search("^FAIL .*perf_event_paranoid", result.stdout, re.M), result.stdout


@pytest.mark.parametrize("missing", [None, *ALL_CAPABILITIES[len(REQUIRED_CAPABILITIES) :]])
def test_optional_capabilities_enable_cross_user_attach(shell, unspool, missing):
    """Attaches to another user's process, whose program is private and deleted."""
    privileged = build_setpriv_prefix(1000, set(ALL_CAPABILITIES) - {missing})
    result = shell(f"""
        cp /usr/bin/sha512sum private
        chown 2000 private
        chmod 700 private
        {build_setpriv_prefix(2000)} ./private /dev/zero &
        until ls -l /proc/$!/fd | grep -q /dev/zero; do kill -0 $!; sleep 0.1; done
        rm private
        {privileged} ./unspool record --no-inline -p $! -d 300ms
        kill $!
        {privileged} ./unspool doctor
    """)
    stacks = unspool.stacks()
    suggested = re.findall(r"add CAP_(\w+)", result.stdout)
    assert suggested == ([missing.upper()] if missing else [])
    if missing:
        assert stacks.share("[truncated]") > 0.9, stacks
    else:
        assert stacks.share("__libc_start_main") > 0.9, stacks
