"""The keys of `top`, in tmux."""

import re
import shlex

import pytest
from harness import run, wait_until
from recording import FOREVER


class Tmux:
    """A server of its own with one window, in which `command` runs and then prints its status."""

    def __init__(self, directory, *command):
        self.prefix = ("tmux", "-f", "/dev/null", "-S", directory / "tmux.socket")
        script = f"{shlex.join(map(str, command))}; echo status $?; exec cat"
        run(
            *self.prefix,
            "new-session",
            "-d",
            "-x",
            110,
            "-y",
            24,
            "-c",
            directory,
            "sh",
            "-c",
            script,
        )

    def read_screen(self) -> str:
        return run(*self.prefix, "capture-pane", "-p").stdout

    def expect(self, pattern: str) -> str:
        """Waits until `pattern` is on the screen, and returns the screen."""
        screens = []
        wait_until(lambda: screens.append(self.read_screen()) or re.search(pattern, screens[-1]))
        return screens[-1]

    def press(self, *keys: str):
        run(*self.prefix, "send-keys", *keys)


@pytest.fixture
def top(unspool, compile_program):
    tmux = Tmux(
        unspool.directory, unspool.path, "top", "--", compile_program("two_threads.c"), FOREVER
    )
    yield tmux
    run(*tmux.prefix, "kill-server")


def test_keys(unspool, top):
    top.expect(r"(?s)(?=.*% +spin_left)(?=.*% +spin_right)")
    top.press("p")
    paused = top.expect("Paused")
    assert not re.search(r"% +run_left", paused)

    top.press("s")
    totals = re.findall(r"(?m)^ *(?:-|\S+%) +([\d.]+)% ", top.expect(r"% +run_left"))
    assert len(totals) > 4 and totals == sorted(totals, key=float, reverse=True)

    top.press("/", "RUN_L*", "Enter")
    top.expect(r"(?s)^(?!.*run_right).*run_left.*Search: RUN_L\*")
    top.press("Enter")
    top.expect(r"(?s)Callers and callees of run_left.*100% +caller +main .*% +callee +spin_left")
    top.press("Enter")
    top.expect("Callers and callees of main")
    top.press("Left", "s")
    wait_until(lambda: top.read_screen() == paused)

    top.press("t", "/", "igh", "Enter")
    tid = re.search(r"% +(\d+) +right ", top.expect(r"(?s)TID.*Search: igh"))[1]
    top.press("Enter")
    assert "spin_left" not in top.expect(rf"(?s)Thread {tid}: .*% +spin_right")

    top.press("w")
    top.expect("Saved the last .* to unspool.pftrace")
    assert unspool.stacks().containing("run_left", "spin_left")
    assert unspool.stacks().containing("run_right", "spin_right")

    top.press("q")
    top.expect(r"(?s)Self +Total.*spin_right.*status 0")
