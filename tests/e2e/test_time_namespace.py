"""Recording from a time namespace, whose clocks differ from those of BPF and perf."""

import time
from datetime import UTC, datetime

import pytest
from harness import run
from recording import is_complete

BURN_MS = 150


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%FT%TZ")


@pytest.mark.parametrize("offset", [86400, -10])
def test_samples_have_true_times(unspool, lives, offset):
    namespace = ("unshare", "--time", "--fork", f"--boottime={offset}", f"--monotonic={offset}")
    start = format_time(time.time() - 1)
    run(*namespace, unspool.path, "record", "--", lives, "spin", BURN_MS, cwd=unspool.directory)
    stacks = unspool.stacks(
        "unspool.pftrace", "--from", start, "--to", format_time(time.time() + 2)
    )
    assert stacks.where(is_complete).containing("in_main").total() > BURN_MS / 2
