"""Generated code: a toy JIT's perf map and jitdump on every kernel, and Node's on arm64."""

# ruff: noqa: F401, F811
import re

import pytest
from e2e import test_jit
from e2e.test_jit import RATE, contained, test_a_reused_address_has_the_name_of_its_time, toy


def test_jitdump_gives_lines(unspool, toy):
    """Avoids the shared directory, whose files predate the process by the guest's clock."""
    unspool("record", *RATE, "--", *contained(toy, "dump", 400))
    assert re.search(r"toy\.src:11\b", unspool("report", "--lines", "code_1").stdout)


@pytest.mark.arm64_only
@pytest.mark.parametrize(("flags", "work", "frame"), test_jit.NODE_CASES)
def test_node(unspool, flags, work, frame):
    # The guest has Debian's Node, which has no symbols for V8's own code.
    expected_frame = frame if frame == "tiny" else "libnode.so"
    test_jit.test_node_stacks_are_complete_and_named(unspool, flags, work, expected_frame)
