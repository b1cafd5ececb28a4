"""packaging/unspool.service under a real systemd, recording the whole guest."""

import json

import pytest
from harness import ROOT

UNITS = {
    "sysinit.target": "",
    "basic.target": "",
    "check.service": "[Service]\nType=oneshot\nExecStart=/bin/sh -e /check\n"
    "StandardOutput=append:/out/log\n[Unit]\nSuccessAction=exit-force\nFailureAction=exit-force\n",
    "unspool.service.d/log.conf": "[Service]\nStandardOutput=append:/out/log\n",
}

# The target is another user's, and its program is private and deleted.
CHECK = """
chown 2000 /server && chmod 700 /server
setpriv --reuid=2000 --regid=2000 --clear-groups /server 50 &
until grep -q server /proc/$!/comm; do sleep 0.1; done
rm /server
busybox ip link set lo up
echo 'UNSPOOL_OPTIONS=--all --interval 1s --push http://127.0.0.1:4040' >/etc/default/unspool
systemctl start unspool
grep -E '^(Uid|Seccomp):' /proc/$(systemctl show -P MainPID unspool)/status
for try in $(seq 60); do grep -qE 'be retried|files pushed' /out/log && break; sleep 0.5; done
systemctl stop unspool
systemctl show -p Result unspool
cp /var/lib/unspool/*.pftrace /out
"""

BOOT = """
mkdir root && mount -t tmpfs root root && cd root
mkdir -p usr proc sys dev run tmp var/tmp var/lib etc/default out opt
ln -s usr/bin usr/sbin usr/lib usr/lib64 .
for name in usr sys dev; do mount --rbind /$name $name; done
mount --bind {output} out
cp -r out/units out/check . && cp {program} opt/ && cp {load} server
echo 0123456789abcdef0123456789abcdef >etc/machine-id
mount --move . /
/usr/sbin/chroot . /usr/bin/unshare --pid --fork --mount-proc /usr/bin/env container=test \
    SYSTEMD_UNIT_PATH=/units /usr/lib/systemd/systemd --unit=check.service --log-target=console
"""


@pytest.mark.parametrize("paranoid", [3, 2])
def test_the_unit_records_another_users_program(guest, unspool, compile_program, paranoid):
    unit = (ROOT / "packaging/unspool.service").read_text().replace("/usr/bin/", "/opt/")
    if paranoid == 2:
        unit = "\n".join(line for line in unit.splitlines() if "=CAP_SYS_ADMIN" not in line)
    for name, text in (UNITS | {"unspool.service": unit}).items():
        (unspool.directory / "units" / name).parent.mkdir(exist_ok=True)
        (unspool.directory / "units" / name).write_text(text or "[Unit]\n")
    (unspool.directory / "check").write_text(CHECK)
    load = compile_program("daemon_load.c")
    boot = BOOT.format(output=unspool.directory, program=guest.arch.build / "unspool", load=load)
    (unspool.directory / "boot").write_text(f'cd "$(mktemp -d)"\n{boot}')
    with guest.sysctl("kernel.perf_event_paranoid", paranoid):
        unspool.shell("/usr/bin/unshare --mount sh -e boot")

    log = (unspool.directory / "log").read_text()
    assert "Result=success" in log and "Seccomp:\t2" in log and "Uid:\t0" not in log, log
    assert "Failed to connect" in log
    stacks = unspool.stacks(unspool.directory).where(lambda stack: stack[0] == "server")
    assert stacks.share("__libc_start_main") > 0.9 and stacks.share("main", "steady_work") > 0.5
    assert (
        json.loads(unspool("report", "--json", unspool.directory).stdout)["system"]["booting"] == 0
    )
