"""Stacks of a thread whose return addresses another tool's uretprobes have replaced."""

import pytest

CHAINS = {
    "nested": ("main", "nested", "outer", "middle", "inner"),
    "abandoned": ("main", "abandoned", "recover", "outer", "middle", "inner"),
}


@pytest.mark.parametrize("case", CHAINS)
def test_replaced_return_addresses_are_restored(unspool, compile_program, case):
    stacks = unspool.profile("--no-inline", "--", compile_program("return_probes.c"), case)
    probed = stacks.containing("inner")
    assert probed.total() > 75 and probed == probed.containing(*CHAINS[case]), stacks
    assert not probed.containing("[truncated]"), probed


def test_samples_inside_probe_traps_have_correct_callers(unspool, compile_program):
    stacks = unspool.profile("--no-inline", "--", compile_program("return_probes.c"), "frequent")
    leaves = stacks.containing("leaf").where(lambda stack: "[truncated]" not in stack)
    assert leaves and leaves == leaves.containing("main", "frequent", "call_leaf", "leaf"), leaves
    # The kernel replaces a return address shortly before it lists the original.
    assert stacks.share("[truncated]") < 0.12, stacks.containing("[truncated]")
