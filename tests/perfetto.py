"""Queries Perfetto's own importer, trace_processor_shell, about a trace.

No package provides the importer. Its results for deterministic traces are stored in
perfetto_results.json by a hash of the uncompressed packets and the query, so a change to the writer
fails until the importer has checked the new output. Without it, queries of recordings are skipped.
"""

import gzip
import hashlib
import json
import os
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import Stacks, require_program, run
from wire import fields, packets

IMPORTER = "trace_processor_shell"
TRACE_UUID_FIELD = 89  # of a packet; its value is random
RESULTS_PATH = Path(__file__).with_name("perfetto_results.json")

# Its exit status is 0 even when it lost stacks.
PROBLEMS = """
select name, sum(value) from stats where value > 0
and (severity in ('error', 'data_loss', 'notice') or name = 'interned_data_tokenizer_errors')
group by name"""

SAMPLES = """
stack_sample s join stack_sample_task_context c on c.id = s.task_context_id
join thread t on t.utid = c.utid join process p on p.upid = t.upid"""

TOTAL_WAIT_TIME = """
select sum(value) from stack_sample_counter c
join stack_sample_counter_track t on t.id = c.track_id where t.name = 'off-cpu (ns)'"""

IS_WAIT = """s.id in (select stack_sample_id from stack_sample_counter c
join stack_sample_counter_track t on t.id = c.track_id where t.name = 'off-cpu (ns)')"""


def run_importer(trace, sql: str) -> str:
    return run(require_program(IMPORTER), "query", trace, sql).stdout


def hash_query(trace, sql: str) -> str:
    data = Path(trace).read_bytes()
    is_gzip = data.startswith(b"\x1f\x8b")
    if is_gzip:
        parts = [gzip.decompress(data)]
    else:
        parts = [packet for packet in packets(data) if TRACE_UUID_FIELD not in dict(fields(packet))]
    return hashlib.sha256(repr([*parts, sql.split()]).encode()).hexdigest()


def get_stored_output(trace, sql: str) -> str:
    """The importer's output for a deterministic trace. UPDATE_PERFETTO_RESULTS=1 stores it."""
    results = json.loads(RESULTS_PATH.read_text())
    key = hash_query(trace, sql)
    if os.environ.get("UPDATE_PERFETTO_RESULTS"):
        assert shutil.which(IMPORTER), f"{IMPORTER} is not on PATH"
        results[key] = run_importer(trace, sql)
        RESULTS_PATH.write_text(json.dumps(results, indent=0, sort_keys=True) + "\n")
    if key not in results:
        pytest.fail("the importer has not checked this trace: run `make update-perfetto-results`")
    return results[key]


def query(trace, sql: str, importer=run_importer) -> list[tuple]:
    """The rows of the last statement. Its strings may hold no quote and no line break."""
    lines = importer(trace, sql).split("\n")
    rows = [json.loads(f"[{line}]".replace("\\", "\\\\"), strict=False) for line in lines if line]
    return [tuple(None if cell == "[NULL]" else cell for cell in row) for row in rows[1:]]


def problems(trace, importer=run_importer) -> dict[str, int]:
    """Perfetto's error statistics. Samples that unspool lost are perf_cpu_lost_records."""
    return dict(query(trace, PROBLEMS, importer))


def stacks(trace, off_cpu=False, importer=run_importer) -> Stacks:
    """Counts of samples, with inlined functions expanded as in Perfetto's flame graph."""
    source = IS_WAIT if off_cpu else "s.source != 'wall_clock'"
    rows = query(
        trace,
        f"""
        include perfetto module callstacks.stack_profile;
        with recursive path(id, callsite, is_leaf, names) as (
          select id, callsite_id, is_leaf_function_in_callsite_frame, name
          from _callstack_spc_forest where parent_id is null
          union all
          select f.id, f.callsite_id, f.is_leaf_function_in_callsite_frame, names || ';' || f.name
          from _callstack_spc_forest f join path on f.parent_id = path.id)
        select ifnull(t.name, '?') || ';' || ifnull(names, '?'), count(*) from {SAMPLES}
        left join path on callsite = s.callsite_id and is_leaf where {source} group by 1""",
        importer,
    )
    return Stacks({tuple(names.split(";")): count for names, count in rows})


# The same queries, for deterministic traces.
stored = SimpleNamespace(
    **{f.__name__: partial(f, importer=get_stored_output) for f in (query, problems, stacks)}
)
