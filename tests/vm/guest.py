"""A Debian kernel under QEMU that runs commands for the host.

    python3 tests/vm/guest.py 6.1-amd64 'unspool record -- ls'

The guest has the project (read-only) and one shared directory under the host's own paths. Its /usr
is the host's, or Debian's arm64 packages. Bare command names are BusyBox's, except `unspool`,
`unshare` and `node`.
"""

import contextlib
import re
import select
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOWNLOADS = ROOT / "build" / "vm"
# On a busy host, the check of the timer fails and the kernel panics.
BOOT_OPTIONS = "quiet panic=-1 no_timer_check cryptomgr.notests maxcpus=2"
TIMEOUT_SECONDS = 900  # seconds of the host's time for one script


@dataclass
class Architecture:
    machine: str
    qemu_options: str
    console: str
    root: Path
    build: Path
    make_goal: str
    compiler: str


ARCHITECTURES = {
    # With cmpxchg16b, 6.12 panics under this QEMU.
    "amd64": Architecture(
        "x86_64", "-cpu max,-cx16", "ttyS0", Path("/"), ROOT / "build", "all", "gcc"
    ),
    "arm64": Architecture(
        "aarch64",
        "-M virt,gic-version=3 -cpu max,pauth-impdef=on",
        "ttyAMA0",
        DOWNLOADS / "arm64" / "root",
        ROOT / "build" / "arm64",
        "arm64",
        str(DOWNLOADS / "aarch64-linux-gnu-gcc"),
    ),
}


def get_architecture(kernel: str) -> Architecture:
    return ARCHITECTURES[kernel.split("-")[1]]


class Guest(contextlib.AbstractContextManager):
    """`kernel` is like "6.12-amd64". It is downloaded if need be."""

    def __init__(self, kernel: str, shared: Path, cpus=1):
        self.kernel = kernel
        self.arch = get_architecture(kernel)
        self.directory = Path(tempfile.mkdtemp(prefix=kernel, dir=shared))
        self.console = b""
        self.scripts = 0
        image = DOWNLOADS / kernel / "vmlinuz"
        subprocess.run(["make", "-s", image.relative_to(ROOT)], cwd=ROOT, check=True)

        shares = {self.arch.root / "usr": Path("/usr"), ROOT: ROOT, shared: shared}
        command = [f"qemu-system-{self.arch.machine}", *self.arch.qemu_options.split()]
        command += ["-accel", "tcg,thread=single", "-smp", str(cpus), "-m", "768M"]
        # A clock that counts instructions is not upset by a busy host, and interrupts at any
        # instruction. With it, QEMU cannot start a second CPU.
        command += ["-icount", "shift=2"] if cpus == 1 else []
        command += ["-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"]
        mounts = ""
        for tag, (source, target) in enumerate(shares.items()):
            is_shared = source == shared
            options = f"security_model=none,multidevs=remap,readonly={'off' if is_shared else 'on'}"
            command += ["-virtfs", f"local,path={source},mount_tag=share{tag},{options}"]
            mounts += f"share{tag} {'cache=mmap' if is_shared else 'ro,cache=loose'} {target}\n"
        command += ["-kernel", image, "-initrd", self.make_initramfs(mounts)]
        command += ["-append", f"console={self.arch.console} {BOOT_OPTIONS}"]
        self.qemu = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self.await_status()

    def __exit__(self, *exception):
        with self.qemu:
            self.qemu.kill()

    def make_initramfs(self, mounts: str) -> Path:
        tree = self.directory / "initramfs"
        shutil.copytree(DOWNLOADS / self.kernel / "modules", tree / "modules")
        shutil.copy(self.arch.root / "bin" / "busybox", tree)
        shutil.copy(Path(__file__).with_name("init.sh"), tree / "init")
        (tree / "shares").write_text(mounts)
        (tree / "tools").mkdir()
        (tree / "tools" / "unspool").symlink_to(self.arch.build / "unspool")
        subprocess.run("find . | cpio -oH newc --quiet >../cpio", shell=True, cwd=tree, check=True)
        return self.directory / "cpio"

    def await_status(self) -> int:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        start = len(self.console)
        while not (done := re.search(rb"@done (\d+)\s", self.console[start:])):
            ready = select.select([self.qemu.stdout], [], [], max(deadline - time.monotonic(), 0))
            output = self.qemu.stdout.read(4096) if ready[0] else b""
            if not output:
                self.__exit__()
                raise RuntimeError(f"{self.kernel} hung or died:\n{self.console[-4000:].decode()}")
            self.console += output
        output = self.console[start:].decode(errors="replace")
        assert not re.search("BUG:|WARNING:|Oops", output), f"the kernel logged an error:\n{output}"
        return int(done[1])

    def shell(self, script: str, cwd="/tmp", check=True) -> subprocess.CompletedProcess:
        """Runs `script` under `sh -e` to completion. A failure shows its stderr."""
        self.scripts += 1
        path = self.directory / str(self.scripts)
        path.write_text(f"cd {shlex.quote(str(cwd))}\n{script}\n")
        self.qemu.stdin.write(f"{path}\n".encode())
        status = self.await_status()
        out, err = (path.with_suffix(s).read_text(errors="replace") for s in (".stdout", ".stderr"))
        assert not check or status == 0, f"{script}: {status}\n{err}"
        return subprocess.CompletedProcess(script, status, out, err)

    def run(self, *command, **options) -> subprocess.CompletedProcess:
        return self.shell(shlex.join(map(str, command)), **options)

    def copy_in(self, file: Path) -> Path:
        """Copies `file` into the guest's memory, since reads of shared files depend on the host."""
        directory = Path(self.shell("mktemp -d").stdout.strip())
        self.run("cp", file, directory)
        return directory / file.name

    @contextlib.contextmanager
    def sysctl(self, name: str, value):
        before = self.run("sysctl", "-n", name).stdout.strip()
        self.run("sysctl", "-w", f"{name}={value}")
        try:
            yield
        finally:
            self.run("sysctl", "-w", f"{name}={before}")


if __name__ == "__main__":
    subprocess.run(["make", "-s", get_architecture(sys.argv[1]).make_goal], cwd=ROOT, check=True)
    with tempfile.TemporaryDirectory() as scratch, Guest(sys.argv[1], Path(scratch)) as guest:
        result = guest.shell(sys.argv[2], check=False)
    print(result.stdout, end="")
    print(result.stderr, end="", file=sys.stderr)
    sys.exit(result.returncode)
