"""Rotation, retention and recovery."""

import fcntl
import json
import os
import shutil
import signal

import perfetto
import pytest
from daemons import list_traces, start_churn
from harness import run, start_process, wait_until
from spools import make_file_stem, make_old_trace, write_spool_file


def read_report(unspool, *arguments) -> dict:
    result = unspool("report", "--json", *arguments)
    assert not result.stderr
    return json.loads(result.stdout)


def test_files_are_self_contained_and_partition_all_samples(unspool, start_daemon, load_program):
    with start_daemon(
        "--interval=1", "-d3", "-F999", "--label=tier=web", load_program, 10
    ) as daemon:
        daemon.finish()
    files = list_traces(daemon.spool)
    reports = [read_report(unspool, file) for file in files]
    assert sorted(daemon.spool.iterdir()) == files and len(files) == 3
    assert [line["file"] for line in daemon.parse_intervals()] == [file.name for file in files]
    assert [line["samples"] for line in daemon.parse_intervals()] == [r["samples"] for r in reports]
    assert sum(r["samples"] + r["lost"] for r in reports) == daemon.get_sample_count()
    assert daemon.spool.stat().st_mode & 0o777 == 0o700
    for file, each in zip(files, reports, strict=True):
        assert file.stat().st_mode & 0o777 == 0o600
        assert each["from"].replace("-", "").replace(":", "") in file.name
        assert each["labels"] == {"tier": "web"} and "load_average" in each["system"]
        assert unspool.stacks(file).share("main", "steady_work") > 0.5
    merged = read_report(unspool, daemon.spool)
    assert merged["seen_ns"] == pytest.approx(merged["period_ns"], rel=0.001)
    assert "saw only" in unspool("report", daemon.spool, "--from=1s", "--to=10s").stdout


def test_perfetto_opens_a_later_file(start_daemon, load_program):
    with start_daemon("--interval=1", "-d2", "-F999", load_program, 10) as daemon:
        daemon.finish()
    last = list_traces(daemon.spool)[-1]
    assert not perfetto.problems(last)
    assert perfetto.stacks(last).total() == daemon.parse_intervals()[-1]["samples"] > 0


def test_sigusr1_rotates_and_every_file_has_its_inlines(unspool, start_daemon, load_program):
    with start_daemon("--inline", "-F999", load_program, 10) as daemon:
        daemon.await_start()
        daemon.process.send_signal(signal.SIGUSR1)
        wait_until(daemon.parse_intervals)
        assert len(list_traces(daemon.spool)) == 1
        daemon.process.terminate()
        daemon.finish(-signal.SIGTERM)
    assert len(list_traces(daemon.spool)) == 2
    for file in list_traces(daemon.spool):
        assert unspool.stacks(file).share("steady_work", "inlined_count_[i]") > 0.3


def test_duty_cycle_limits_sampled_time_and_is_reported(unspool, start_daemon, load_program):
    with start_daemon(
        "--interval=1", "-d3", "--duty=300ms/1.5s", "-F999", load_program, 20
    ) as daemon:
        daemon.finish()
    merged = read_report(unspool, daemon.spool)
    assert 0.4e9 < merged["seen_ns"] < 1.2e9
    assert 0 < merged["total"] < 0.5 * merged["seen_ns"]
    assert "saw only" in unspool("report", daemon.spool).stdout


def test_only_daemon_files_are_deleted(unspool, start_daemon):
    ours = [write_spool_file(unspool, minute) for minute in range(10, 14)]
    spool = ours[0].parent
    shutil.copy(ours[0], spool / "incident.pftrace")
    shutil.copy(ours[0], spool / f"{make_file_stem(0)}.pftrace")
    (spool / f"{make_file_stem(1)}.pftrace").write_text("notes")
    (spool / f"{make_file_stem(2)}.pftrace").symlink_to(
        make_old_trace(2).write(unspool, "elsewhere")
    )
    os.mkfifo(spool / f".{make_file_stem(3)}.partial")
    os.chown(write_spool_file(unspool, 4), 12345, 12345)
    others = set(spool.iterdir()) - set(ours)
    with start_daemon("--keep=3", "true") as daemon:
        daemon.finish()
    assert set(spool.iterdir()) == {*others, *ours[2:], spool / daemon.parse_intervals()[0]["file"]}


def test_keep_deletes_in_creation_order_after_clock_steps_back(unspool, start_daemon):
    future_minute = 60 * 24 * 365 * 100
    expected = [write_spool_file(unspool, future_minute + index).name for index in range(2)]
    for _ in range(4):
        with start_daemon("--keep=3", "true") as daemon:
            daemon.finish()
        expected = [*expected, daemon.parse_intervals()[0]["file"]][-3:]
        assert [path.name for path in list_traces(daemon.spool)] == sorted(expected)
    assert not (daemon.spool / ".order").exists()


def test_blocked_stderr_stops_neither_rotation_nor_sigterm(unspool, start_daemon, cgroup):
    fifo = unspool.directory / "stderr"
    os.mkfifo(fifo)
    wrapper = ["sh", "-c", 'exec "$@" 2>"$0"', fifo]
    with open(os.open(fifo, os.O_RDWR), "wb", buffering=0) as pipe:
        pipe.write(bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
        with start_daemon("--cgroup", cgroup.path, "--interval=1", wrapper=wrapper) as daemon:
            wait_until(lambda: len(list_traces(daemon.spool)) >= 2)
            daemon.stop()
    assert not list(daemon.spool.glob(".*.partial"))


def make_large_trace(minute: int):
    return make_old_trace(minute).sample("main", os.urandom(6000).hex())


def test_spool_does_not_exceed_max_size(unspool, start_daemon):
    old = [write_spool_file(unspool, minute, make_large_trace(minute)) for minute in range(6)]
    with start_daemon("--max-size=24K", "true") as daemon:
        daemon.finish()
    kept = list_traces(daemon.spool)
    size = sum(file.stat().st_size for file in kept)
    assert kept[:-1] == old[-len(kept) + 1 :]
    assert 24 * 1024 - old[-1].stat().st_size < size <= 24 * 1024


def test_partial_file_is_recovered_after_sigkill(unspool, start_daemon, load_program):
    with start_process(load_program, 10) as target:
        with start_daemon("-p", target.pid, "-F999") as killed:
            killed.await_start()
            (partial,) = killed.spool.iterdir()
            wait_until(lambda: "steady_work" in unspool("report", partial, check=False).stdout)
            refused = unspool("daemon", "--dir", killed.spool, "-p", target.pid, check=False)
            assert refused.returncode == 1 and "another daemon is using" in refused.stderr
        assert not list_traces(killed.spool)
    before = unspool.stacks(partial)
    with start_daemon("true") as daemon:
        daemon.finish()
    recovered, _ = sorted(daemon.spool.iterdir())
    assert recovered.stem == partial.stem[1:]
    assert read_report(unspool, recovered)["samples"] == before.total()
    assert unspool.stacks(recovered) == before


def test_recovery_keeps_samples_before_corruption(unspool, start_daemon):
    original = write_spool_file(
        unspool, 0, make_old_trace(0).flush().sample("main", os.urandom(500).hex())
    )
    data = original.read_bytes()
    original.unlink()
    corrupt = data[:-200] + bytes(100) + data[-100:]
    for minute, content in enumerate([corrupt, data[:-200], b"", data[:50]]):
        (original.parent / f".{make_file_stem(minute)}.partial").write_bytes(content)
    with start_daemon("true") as daemon:
        daemon.finish()
    *recovered, _ = sorted(daemon.spool.iterdir())
    assert [read_report(unspool, file)["samples"] for file in recovered] == [3, 3]


def test_full_disk_evicts_oldest_files(unspool, start_daemon, load_program):
    old = [write_spool_file(unspool, minute, make_large_trace(minute)) for minute in range(4)]
    script = """mv spool old && mkdir spool && mount -t tmpfs -o size=64k small spool &&
        cp old/* spool && { cat /dev/zero >spool/filler 2>&-; "$@" && cp -r spool after; }"""
    wrapper = ["unshare", "-m", f"--wd={unspool.directory}", "sh", "-c", script, "sh"]
    with start_daemon("--interval=1", "-d2", "-F999", load_program, 5, wrapper=wrapper) as daemon:
        daemon.finish()
    after = list_traces(unspool.directory / "after")
    assert "the disk is full" in daemon.log
    assert old[0].name not in [file.name for file in after] and after[-3].name == old[-1].name
    assert read_report(unspool, *after[-2:])["samples"] == daemon.get_sample_count()


def test_a_full_disk_with_nothing_to_delete_is_an_error(unspool, start_daemon):
    script = """mkdir spool && mount -t tmpfs -o size=4k small spool &&
        { cat /dev/zero >spool/filler 2>&-; "$@"; }"""
    wrapper = ["unshare", "-m", f"--wd={unspool.directory}", "sh", "-c", script, "sh"]
    with start_daemon("true", wrapper=wrapper) as daemon:
        daemon.finish(1)
    assert "No space left on device" in daemon.log


def test_files_are_owned_by_sudo_user(unspool, start_daemon):
    fake_sudo = shutil.copy("/usr/bin/timeout", unspool.directory / "sudo")
    ids = {"SUDO_UID": "12345", "SUDO_GID": "12345"}
    for _ in range(2):
        with start_daemon(
            "--keep=1", "--as-root", "true", wrapper=[fake_sudo, 60], **ids
        ) as daemon:
            daemon.finish()
    assert [path.stat().st_uid for path in [daemon.spool, *daemon.spool.iterdir()]] == [12345] * 2


def test_process_churn_is_counted_and_deleted_binaries_are_closed(
    unspool, start_daemon, load_program, cgroup
):
    with start_daemon("--cgroup", cgroup.path, "--interval=1", "-F999") as daemon:
        daemon.await_start()
        for worker in start_churn(cgroup, load_program, unspool.directory, binaries=100, runs=10):
            assert worker.wait() == 0
        # The second file from now starts after the last exit, so all records have been processed.
        file_count = len(daemon.parse_intervals())
        wait_until(lambda: len(daemon.parse_intervals()) >= file_count + 2)
        wait_until(lambda: not any("/short-" in path for path in daemon.list_open_files()))
        daemon.stop()
    merged = read_report(unspool, daemon.spool)
    assert merged["samples"] + merged["lost"] == daemon.get_sample_count() > 100


@pytest.mark.parametrize(
    "option, expected_message",
    [
        ("--interval=10ms", "expected at least 1s, got '10ms'"),
        ("--keep=0", "from 1"),
        ("--max-size=10", "expected at least 16K, got '10'"),
        ("--duty=10s", "TIME/CYCLE"),
        ("--duty=5m/10s", "to CYCLE, got '5m/10s'"),
        ("--push-format=otlp", "required by --push-format"),
        ("--push-format=json", "pprof or otlp"),
        ("--dir=a/b", "does not exist"),
        ("--dir=/etc/passwd", "Not a directory"),
        ("--dir=trap", "another user's link"),
    ],
)
def test_invalid_option_is_reported(unspool, option, expected_message):
    (unspool.directory / "trap").symlink_to(".")
    run("chown", "-h", "12345", unspool.directory / "trap")
    result = unspool("daemon", "--dir=spool", option, "true", check=False)
    assert result.returncode and expected_message in result.stderr
    assert os.listdir(unspool.directory) == ["trap"]
