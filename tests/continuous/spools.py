"""Synthetic spool files, in the state that an earlier daemon leaves on disk."""

import time
from pathlib import Path

from harness import Unspool
from traces import Trace

SECOND = 10**9
EPOCH = 1_700_000_000


def make_file_stem(minute: int) -> str:
    return time.strftime("unspool-%Y%m%dT%H%M%S.000Z", time.gmtime(EPOCH + 60 * minute))


def make_old_trace(minute: int, **labels) -> Trace:
    trace = Trace()
    for key, value in labels.items():
        trace.label(key, value)
    trace.begin(realtime=(EPOCH + 60 * minute) * SECOND).process(7, "app")
    return trace.sample("main", f"minute_{minute}", count=3)


def write_spool_file(unspool: Unspool, minute: int, trace=None, unsent=False) -> Path:
    (unspool.directory / "spool").mkdir(exist_ok=True)
    if unsent:
        (unspool.directory / "spool" / f".{make_file_stem(minute)}.unsent").touch()
    return (trace or make_old_trace(minute)).write(
        unspool, f"spool/{make_file_stem(minute)}.pftrace"
    )
