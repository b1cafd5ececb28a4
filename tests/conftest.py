"""Fixtures shared by all tests. A test that uses `build` or `unspool` runs once for each build."""

import os
import signal
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, Compiler, Unspool
from name_oracle import Names
from recording import LIBRARY, VARIANT_NAMES

pytest_plugins = ["run_checks"]


def pytest_addoption(parser):
    parser.addoption("--build", action="append", help="a build directory to test; may be repeated")
    parser.addoption("--fuzz-seconds", type=int, help="fuzz each target this long, not briefly")


def pytest_configure():
    # A script's background jobs and nohup ignore these, and so would the programs that we signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.SIGHUP, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


DIRECTORY_MARKERS = {
    "records": ("continuous", "e2e", "vm"),
    "slow": ("fuzz", "packaging", "symbol", "unwind"),
}


def pytest_itemcollected(item):
    for marker, directories in DIRECTORY_MARKERS.items():
        if item.path.parent.name in directories:
            item.add_marker(marker)


def get_build_directories(config):
    return [ROOT / directory for directory in config.getoption("--build") or ["build"]]


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        directories = get_build_directories(metafunc.config)
        metafunc.parametrize(
            "build", directories, ids=[directory.name for directory in directories]
        )


@pytest.fixture
def unspool(build: Path, tmp_path: Path) -> Unspool:
    return Unspool(build, tmp_path)


@pytest.fixture
def plain_unspool(pytestconfig, tmp_path: Path) -> Unspool:
    """The first build only, for tests that are slow and exercise little of our own code."""
    return Unspool(get_build_directories(pytestconfig)[0], tmp_path)


@pytest.fixture(scope="session")
def compile_program(tmp_path_factory) -> Compiler:
    return Compiler(tmp_path_factory.mktemp("programs"))


@pytest.fixture
def lives(compile_program) -> Path:
    return compile_program("lives.c")


@pytest.fixture
def mappings(compile_program) -> Path:
    return compile_program("mappings.c")


@pytest.fixture
def variant_b(compile_program) -> Path:
    return compile_program("binary_variant.c", "-DNAME=variant_b", *LIBRARY)


@pytest.fixture(params=["sha1", "none"])
def binary_variants(request, compile_program):
    """Builds binary_variant.c as `variant_a` and as `variant_b`, with a build id or without."""
    build_id = f"-Wl,--build-id={request.param}"
    return lambda *flags, **options: [
        compile_program("binary_variant.c", f"-DNAME={name}", build_id, *flags, **options)
        for name in VARIANT_NAMES
    ]


@pytest.fixture
def names(unspool) -> Names:
    return Names(unspool.tool("names"))


@pytest.fixture
def public_directory():
    """A temporary directory that, unlike pytest's, the user "nobody" can read."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)
