import functools

import pytest
from cgroups import Cgroup
from daemons import Daemon


@pytest.fixture
def load_program(compile_program):
    return compile_program("daemon_load.c", "-g", "-Wl,--build-id")


@pytest.fixture
def start_daemon(unspool):
    return functools.partial(Daemon, unspool.path, unspool.directory)


@pytest.fixture
def cgroup():
    with Cgroup() as created:
        yield created


@pytest.fixture
def start_pushing_daemon(start_daemon, cgroup):
    """Starts a daemon on an empty cgroup, so that it pushes only existing spool files."""

    def start(url, *options, **settings):
        return start_daemon("--cgroup", cgroup.path, "--push", url, *options, **settings)

    return start
