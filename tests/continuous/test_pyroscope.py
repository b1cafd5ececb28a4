"""What Pyroscope stores, given its validation rules and default limits."""

import gzip

import pytest
from harness import wait_until
from pyroscope import Pyroscope
from receiver import Receiver, Response
from spools import EPOCH, SECOND, make_old_trace, write_spool_file
from traces import MS, Trace

pytestmark = pytest.mark.parametrize("push_format", ["pprof", "otlp"])


@pytest.fixture
def push_trace(unspool, start_pushing_daemon, push_format):
    def push(trace: Trace) -> Pyroscope:
        write_spool_file(unspool, 0, trace, unsent=True)
        marker = next((unspool.directory / "spool").glob(".*.unsent"))
        with (
            Receiver() as receiver,
            start_pushing_daemon(receiver.url, "--push-format", push_format) as daemon,
        ):
            wait_until(lambda: not marker.exists() or "HTTP" in daemon.log)
        assert {request.status for request in receiver.requests} == {200}, daemon.log
        return receiver.pyroscope

    return push


def begin_trace(**settings) -> Trace:
    return Trace().begin(realtime=EPOCH * SECOND, **settings).process(7, "app")


def test_storage_outage_loses_no_file(unspool, start_pushing_daemon, push_format):
    for minute in range(3):
        write_spool_file(unspool, minute, unsent=True)
    with Receiver() as receiver:
        receiver.pyroscope.is_storage_available = False
        with start_pushing_daemon(receiver.url, "--push-format", push_format) as daemon:
            wait_until(lambda: "unavailable: at least 1 live replica" in daemon.log)
            receiver.pyroscope.is_storage_available = True
            wait_until(lambda: len(receiver.get_accepted()) == 3)
    assert receiver.pyroscope.get_totals()["process_cpu:cpu"] == 9 * MS


def test_invalid_profile_is_not_retried(unspool, start_pushing_daemon, push_format):
    write_spool_file(unspool, 0, unsent=True)
    status = 422 if push_format == "pprof" else 400
    with (
        Receiver(Response(status, b"invalid_argument: too old")) as receiver,
        start_pushing_daemon(receiver.url, "--push-format", push_format, "-d1ms") as daemon,
    ):
        daemon.finish()
    assert f"HTTP {status} invalid_argument: too old" in daemon.log
    assert "dropped: 1" in daemon.log and len(receiver.requests) == 1


def test_trace_over_burst_limit_is_split_by_size(push_trace):
    trace = begin_trace()
    for index in range(600):
        trace.sample("main", f"f{index}" + "x" * 5000)
    stored = push_trace(trace).values["process_cpu:cpu"]
    assert len(stored) == 600 and set(stored.values()) == {MS}


@pytest.mark.parametrize(
    "event, period, expected",
    [
        ("page-faults", 0, "page_faults"),
        ("sched:sched_switch", 1, "sched_sched_switch"),
        ("9p:9p_client_req", 1, "_9p_9p_client_req"),
    ],
)
def test_event_name_becomes_valid_sample_type(push_trace, event, period, expected):
    trace = begin_trace(event=event, weight_is_time=0, period=period)
    totals = push_trace(trace.sample("main", count=3, weight=5)).get_totals()
    assert totals == {f"{expected}:{expected}": 15, f"{expected}:samples": 3}


def test_cpu_time_is_stored_once_with_true_total(push_trace):
    totals = push_trace(begin_trace().sample("a").sample("b", weight=3 * MS)).get_totals()
    assert {key: value for key, value in totals.items() if key.endswith(":cpu")} == {
        "process_cpu:cpu": 4 * MS
    }


def test_wall_recording_stores_cpu_and_wall_time(push_trace, push_format):
    trace = begin_trace(waits=1).sample("main", count=2)
    totals = push_trace(trace.sample("main", "read", wait="disk", weight=5 * MS)).get_totals()
    assert (totals["process_cpu:cpu"], totals["wall:wall"]) == (2 * MS, 7 * MS)
    assert totals["wall:off_cpu" if push_format == "pprof" else "off_cpu:off_cpu"] == 5 * MS


def test_process_and_thread_churn_creates_no_series(push_trace, push_format):
    trace = begin_trace()
    for pid in range(10, 5110):
        trace.process(pid, "python3").thread(pid + 10000, f"worker-{pid}").sample("main")
    server = push_trace(trace)
    assert len(server.series) == 1 and server.get_totals()["process_cpu:cpu"] == 5100 * MS
    thread_key = "thread" if push_format == "pprof" else "thread.name"
    assert server.get_label_values(thread_key) == {"worker-*"}


@pytest.mark.parametrize("depth", [1000, 1001, 3000])
def test_deep_stack_keeps_root_and_leaf(push_trace, depth):
    trace = begin_trace().sample("main", *["recurse"] * (depth - 2), "leaf")
    (stack,) = push_trace(trace).values["process_cpu:cpu"]
    assert (stack[0], stack[-1], len(stack)) == ("leaf", "main", 1000)
    assert ("[frames omitted]" in stack) == (depth > 1000)


def test_label_key_becomes_identifier(push_trace):
    assert push_trace(make_old_trace(0, **{"my-key": "a-b"})).get_label_values("my_key") == {"a-b"}


def test_model_rejects_unnormalized_profile(unspool, push_format):
    path = make_old_trace(0, **{"my-key": "a"}).write(unspool, "profile", push_format)
    if push_format == "pprof":
        response = Pyroscope().handle_request("/ingest", path.read_bytes())
    else:
        response = Pyroscope().handle_request("/profiles", gzip.compress(path.read_bytes()))
    assert response[1] == b"invalid_argument: invalid name 'my-key'\n"


def test_heap_is_stored_apart_from_cpu_time(push_trace, push_format):
    trace = begin_trace(heap=1).sample("main", count=3)
    for block in 1, 2, 3:
        trace.sample("main", "parse", type="alloc_space", block=block, weight=1000, size=100)
    totals = push_trace(trace.heap("free", 1).heap("exit", 2)).get_totals()
    assert totals.pop("process_cpu:cpu") == 3 * MS
    expected = {"alloc_space": 3000, "alloc_objects": 30, "inuse_space": 1000, "inuse_objects": 10}
    for sample_type, total in expected.items():
        assert (
            totals[f"{'memory' if push_format == 'pprof' else sample_type}:{sample_type}"] == total
        )
