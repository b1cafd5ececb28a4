"""Fixtures under which a test records in a guest, once for each kernel, and asserts on the host.

`make test` runs the tests marked `short`, on 6.1. ALL_KERNELS=1 runs everything on every kernel.
"""

import os
import platform
from dataclasses import dataclass
from pathlib import Path

import pytest
from e2e.test_unwinding import x86_only
from guest import ARCHITECTURES, Guest, get_architecture
from harness import ROOT, Compiler, Unspool

IS_FULL = bool(os.environ.get("ALL_KERNELS"))
KERNELS = ["6.1-amd64", "6.1-arm64"] + ["6.12-amd64", "6.12-arm64"] * IS_FULL


@dataclass
class GuestUnspool(Unspool):
    guest: Guest

    def __call__(self, command, *arguments, **options):
        if command in ("record", "doctor"):
            return self.guest.run("unspool", command, *arguments, cwd=self.directory, **options)
        return super().__call__(command, *arguments, **options)

    def shell(self, script, **options):
        return self.guest.shell(script, cwd=self.directory, **options)


class GuestCompiler(Compiler):
    """On arm64, every function that saves its return address signs it."""

    def __init__(self, directory, arch):
        super().__init__(directory)
        self.arch = arch

    def __call__(self, source, *flags, compiler=None):
        if self.arch is ARCHITECTURES["amd64"]:
            return super().__call__(source, *flags, compiler=compiler)
        if compiler == "musl-gcc":
            flags += ("-specs", self.arch.root / "usr/lib/aarch64-linux-musl/musl-gcc.specs")
        flags = ("-mbranch-protection=standard", *flags)
        return super().__call__(source, *flags, compiler=self.arch.compiler)


def pytest_configure(config):
    config.addinivalue_line("markers", "short: runs in a guest under plain `make test` too")
    config.addinivalue_line("markers", "arm64_only: is left out on other guests")


def is_selected(item) -> bool:
    if item.path.parent != Path(__file__).parent:
        return True
    parameters = item.callspec.params
    if parameters.get("scenario") == "fsync":  # a guest has no disk
        return False
    if parameters["kernel"].endswith("arm64"):
        if x86_only.mark in item.iter_markers() or "-m32" in parameters.get("flags", ()):
            return False
    elif "arm64_only" in item.keywords:
        return False
    return IS_FULL or "short" in item.keywords


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
    items[:] = filter(is_selected, items)


@pytest.fixture(scope="session", params=KERNELS)
def kernel(request) -> str:
    if platform.machine() != "x86_64":
        pytest.skip("the guests need an x86-64 host")
    return request.param


@pytest.fixture(scope="session")
def guest(kernel, tmp_path_factory):
    with Guest(kernel, tmp_path_factory.getbasetemp()) as guest:
        yield guest


@pytest.fixture
def unspool(guest, tmp_path) -> GuestUnspool:
    return GuestUnspool(ROOT / "build", tmp_path, guest)


@pytest.fixture
def plain_unspool(unspool):
    return unspool


@pytest.fixture(scope="session")
def compile_program(kernel, tmp_path_factory):
    return GuestCompiler(tmp_path_factory.mktemp("programs"), get_architecture(kernel))


@pytest.fixture(autouse=True)
def expect_the_guests_architecture(kernel, monkeypatch):
    """The end-to-end tests ask `platform` what to expect."""
    monkeypatch.setattr(platform, "machine", lambda: get_architecture(kernel).machine)
