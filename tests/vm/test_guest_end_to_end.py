"""The end-to-end tests that only record a command, run in a guest."""

# ruff: noqa: F401, F403
from e2e.test_annotations import (
    test_phases_are_inferred,
    test_sample_activity_matches_stack,
)
from e2e.test_events import events, test_context_switches, test_few_page_faults_are_counted_exactly
from e2e.test_names import program, test_inlines_are_recorded_by_default
from e2e.test_return_probes import *
from e2e.test_unwinding import *
from e2e.test_wall import (
    test_cpu_and_wait_time_sum_to_thread_lifetime,
    test_runnable_time_after_sleep_matches_schedstat,
    waits,
)
