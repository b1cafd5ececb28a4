"""Kernel settings that cannot be restored at will, so that each test needs a guest of its own."""

from guest import Guest
from harness import ROOT, Unspool


def test_kernel_frames_past_the_limit_are_marked(kernel, tmp_path):
    with Guest(kernel, tmp_path) as guest:
        guest.run("sysctl", "kernel.perf_event_max_stack=3")
        script = "unspool record --no-inline -- dd if=/dev/zero of=/dev/null bs=64k count=1000"
        summary = guest.shell(script, cwd=tmp_path).stderr
    assert "kernel.perf_event_max_stack" in summary, summary
    stacks = Unspool(ROOT / "build", tmp_path).stacks()
    limited = stacks.where(lambda stack: sum(frame.endswith("_[k]") for frame in stack) == 3)
    assert limited.total() > stacks.total() / 2, stacks
    assert all(stack[-4] == "[truncated]" for stack in limited), limited


def test_only_confidentiality_mode_prevents_recording(kernel, tmp_path):
    with Guest(kernel, tmp_path) as guest:
        guest.shell("""
            mount -t securityfs securityfs /sys/kernel/security
            echo integrity >/sys/kernel/security/lockdown
            unspool record --no-inline -- true
            echo confidentiality >/sys/kernel/security/lockdown
            umount /sys/kernel/security
        """)
        result = guest.shell("unspool record -- true", check=False)
    assert result.returncode and "lockdown=integrity" in result.stderr, result.stderr
