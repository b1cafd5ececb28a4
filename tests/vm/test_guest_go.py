"""Go's chains on each kernel and architecture."""

# ruff: noqa: F401
import functools

import pytest
from e2e.test_go import (
    TOOLCHAINS,
    make_go_builder,
    test_blocked_thread,
    test_c_threads_entering_go,
    test_chains_in_a_stripped_program,
    test_chains_through_c,
    test_library,
    test_library_on_a_thread_with_its_own_signal_stack,
    test_signal_handler,
    test_system_stack_switch_unwinds_at_every_instruction,
    test_thread_created_by_c,
)
from guest import get_architecture


@pytest.fixture(scope="session", params=TOOLCHAINS)
def build_go(request, kernel, guest, tmp_path_factory):
    """The programs run until a wall-clock deadline, so they are copied into the guest first."""
    target = {"GOARCH": kernel.split("-")[1], "CC": get_architecture(kernel).compiler}
    build = make_go_builder(request.param, tmp_path_factory, **target)
    return functools.cache(lambda *arguments: guest.copy_in(build(*arguments)))
