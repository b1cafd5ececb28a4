"""Pushing to a receiver on loopback."""

import base64
import email.utils
import gzip
import time
from collections import Counter
from pathlib import Path

import pytest
from daemons import list_traces
from formats import schemas
from harness import run, wait_until
from receiver import CLOSE_CONNECTION, Receiver, Response
from spools import EPOCH, SECOND, make_old_trace, write_spool_file

SECRET = "s3cr3t-Zq81"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
FORMATS = ["pprof", "otlp"]


def decode_profiles(request) -> list[tuple]:
    """(start, duration, rows, samples) of each profile that counts samples."""
    data = gzip.decompress(request.body)
    if request.path.endswith("/ingest"):
        profile = schemas.ours("pprof.Profile").FromString(data)
        count = sum(sample.value[0] for sample in profile.sample)
        return [(profile.time_nanos, profile.duration_nanos, len(profile.sample), count)]
    assert request.headers["Content-Type"] == "application/x-protobuf"
    assert request.headers["Content-Encoding"] == "gzip"
    message = schemas.official_otlp().FromString(data)
    return [
        (p.time_unix_nano, p.duration_nano, len(p.samples), sum(s.values[0] for s in p.samples))
        for resource in message.resource_profiles
        for p in resource.scope_profiles[0].profiles
        if message.dictionary.string_table[p.sample_type.type_strindex] == "samples"
    ]


def get_start_minutes(requests) -> list[int]:
    return [(decode_profiles(request)[0][0] // SECOND - EPOCH) // 60 for request in requests]


def list_unsent_markers(daemon) -> list[Path]:
    return list(daemon.spool.glob(".*.unsent"))


def push_existing_files(start_pushing_daemon, *arguments, **settings):
    with start_pushing_daemon(*arguments, "-d1ms", **settings) as daemon:
        daemon.finish()
    return daemon


@pytest.mark.parametrize("format", FORMATS)
def test_every_interval_is_delivered_after_outage_delay_and_errors(
    start_daemon, start_pushing_daemon, load_program, format
):
    with Receiver(
        Response(503),
        Response(),
        Response(CLOSE_CONNECTION),
        Response(),
        Response(502),
        is_listening=False,
    ) as receiver:
        options = ["--push", receiver.url, "--push-format", format, "--interval=1", "-F499"]
        with start_daemon(*options, "-d9", load_program, 5) as daemon:
            wait_until(lambda: "will be retried" in daemon.log)
            receiver.is_responding.clear()
            receiver.start_listening()
            wait_until(lambda: receiver.requests)
            before = len(daemon.parse_intervals())
            wait_until(lambda: len(daemon.parse_intervals()) > before)
            receiver.is_responding.set()
            daemon.finish()
        markers = list_unsent_markers(daemon)
        with start_pushing_daemon(receiver.url, "--push-format", format):
            wait_until(lambda: not any(marker.exists() for marker in markers))
    received_counts = [
        sum(p[3] for p in decode_profiles(request)) for request in receiver.get_accepted()
    ]
    assert received_counts[:9] == [interval["samples"] for interval in daemon.parse_intervals()]
    assert sum(received_counts[:9]) == daemon.get_sample_count()
    assert daemon.sum_field("failed_pushes") >= 2


def test_request_url_has_path_service_name_and_time_range(unspool, start_pushing_daemon):
    cases = [
        ("pprof", "", "/ingest"),
        ("pprof", "/ingest/", "/ingest"),
        ("otlp", "/", "/v1development/profiles"),
        ("otlp", "/otlp", "/otlp/v1development/profiles"),
        ("otlp", "/v2/profiles", "/v2/profiles"),
    ]
    with Receiver() as receiver:
        for format, given, _ in cases:
            write_spool_file(
                unspool,
                0,
                make_old_trace(0, service_name="shop{a=b}&x").end(time=61 * SECOND),
                True,
            )
            push_existing_files(start_pushing_daemon, receiver.url + given, "--push-format", format)
    assert [request.path for request in receiver.requests] == [path for _, _, path in cases]
    assert receiver.requests[0].query == {
        "format": "pprof",
        "spyName": "unspool",
        "name": "shop_a_b__x",
        "from": str(EPOCH),
        "until": str(EPOCH + 60),
    }


def test_restart_sends_only_unsent_files(unspool, start_pushing_daemon):
    for minute in range(4):
        write_spool_file(unspool, minute, unsent=minute > 0)
    with Receiver() as receiver:
        receiver.respond = lambda request: Response(
            200 if get_start_minutes([request]) == [1] else 503
        )
        assert (
            "left for the next start: 3"
            in push_existing_files(start_pushing_daemon, receiver.url).log
        )
        del receiver.respond
        for _ in range(2):
            daemon = push_existing_files(start_pushing_daemon, receiver.url)
    assert get_start_minutes(receiver.get_accepted()) == [1, 2, 3]
    assert not list_unsent_markers(daemon)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_header_delays_retry(unspool, start_pushing_daemon, as_date):
    write_spool_file(unspool, 0, unsent=True)

    def respond_with_rate_limit(request):
        del receiver.respond
        when = email.utils.formatdate(time.time() + 3.5, usegmt=True) if as_date else 2
        return Response(429, headers={"Retry-After": when})

    with Receiver() as receiver:
        receiver.respond = respond_with_rate_limit
        with start_pushing_daemon(receiver.url):
            wait_until(receiver.get_accepted)
    first, second = receiver.requests
    assert second.time - first.time >= 2


@pytest.mark.parametrize(
    "format, response, expected_message, is_kept",
    [
        (
            "pprof",
            Response(400, b"too old\x1b[2J\nmore"),
            "rejected: HTTP 400 too old\\x1b[2J\n",
            False,
        ),
        ("otlp", Response(413, b"\x12\x03big", PROTOBUF), "rejected: HTTP 413 big", False),
        (
            "otlp",
            Response(200, b"\x0a\x06\x08\x01\x12\x02no"),
            "1 of its profiles were rejected. no",
            False,
        ),
        ("otlp", Response(500, b"", PROTOBUF), "deferred to the next start: HTTP 500\n", True),
        ("otlp", Response(404, b"", PROTOBUF), "--feature-gates=service.profilesSupport", True),
    ],
)
def test_rejection_does_not_block_later_files(
    unspool, start_pushing_daemon, format, response, expected_message, is_kept
):
    files = [write_spool_file(unspool, minute, unsent=True) for minute in range(2)]
    with Receiver(response) as receiver:
        daemon = push_existing_files(start_pushing_daemon, receiver.url, "--push-format", format)
    assert get_start_minutes(receiver.requests) == [0, 1]
    assert expected_message in daemon.log
    assert len(list_unsent_markers(daemon)) == is_kept and list_traces(daemon.spool)[:2] == files


def test_file_is_requeued_after_repeated_server_errors(unspool, start_pushing_daemon):
    for minute in range(2):
        write_spool_file(unspool, minute, unsent=True)
    with Receiver() as receiver:
        receiver.respond = lambda request: Response(
            500 if get_start_minutes([request]) == [0] else 200
        )
        with start_pushing_daemon(receiver.url):
            wait_until(lambda: len(receiver.requests) >= 5)
    assert get_start_minutes(receiver.requests[:5]) == [0, 0, 0, 1, 0]


def test_rate_limited_part_does_not_block_later_files_or_repeat_earlier_parts(
    unspool, start_pushing_daemon
):
    trace = make_old_trace(0)
    for index in range(300):
        trace.sample("main", f"f{index}" + "x" * 5000)
    write_spool_file(unspool, 0, trace, unsent=True)
    write_spool_file(unspool, 1, unsent=True)
    with (
        Receiver(Response(), *[Response(429)] * 3) as receiver,
        start_pushing_daemon(receiver.url) as daemon,
    ):
        wait_until(
            lambda: len(receiver.get_accepted()) >= 3 and len(list_unsent_markers(daemon)) == 1
        )
    assert get_start_minutes(receiver.get_accepted())[:3] == [0, 1, 0]
    assert sum(decode_profiles(request)[0][3] for request in receiver.get_accepted()) == 306


def test_files_deleted_before_push_are_counted_as_dropped(unspool, start_pushing_daemon):
    for minute in range(3):
        write_spool_file(unspool, minute, unsent=True)
    with (
        Receiver(is_listening=False) as receiver,
        start_pushing_daemon(receiver.url, "--keep=1") as daemon,
    ):
        wait_until(lambda: len(list_traces(daemon.spool)) == 1)
        receiver.start_listening()
        wait_until(receiver.get_accepted)
        daemon.stop()
    assert get_start_minutes(receiver.requests) == [2]
    assert "dropped: 2" in daemon.log and not list_unsent_markers(daemon)


def test_unresponsive_server_does_not_block_shutdown(unspool, start_pushing_daemon):
    write_spool_file(unspool, 0, unsent=True)
    with Receiver() as receiver:
        receiver.is_responding.clear()
        daemon = push_existing_files(start_pushing_daemon, receiver.url)
    assert "left for the next start: 2" in daemon.log


@pytest.mark.parametrize("format", FORMATS)
def test_large_file_is_split_without_duplicate_parts(unspool, start_pushing_daemon, format):
    trace = make_old_trace(0)
    for number in range(17000):
        trace.sample("main", f"f{number % 200}", f"g{number // 200}")
    write_spool_file(unspool, 0, trace, unsent=True)
    with (
        Receiver(Response(), Response(503)) as receiver,
        start_pushing_daemon(receiver.url, "--push-format", format),
    ):
        wait_until(lambda: len(receiver.get_accepted()) == 3)
    starts, lengths, rows, samples = zip(
        *(decode_profiles(r)[0] for r in receiver.get_accepted()), strict=True
    )
    assert sum(samples) == 17003 and max(rows) <= 16000
    assert [starts[0] + lengths[0], starts[1] + lengths[1]] == list(starts[1:])


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("tls") / "server.pem" for _ in range(2)]
    run(
        *["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"],
        *["-nodes", "-subj", "/CN=receiver", "-addext", "subjectAltName=IP:127.0.0.1"],
        *["-out", paths[0], "-keyout", paths[1]],
    )
    return paths


def test_tls_is_verified(unspool, start_pushing_daemon, certificate):
    write_spool_file(unspool, 0, unsent=True)
    ca_options = ["--push-ca", certificate[0]]
    with Receiver(certificate=certificate) as receiver:
        assert "certificate" in push_existing_files(start_pushing_daemon, receiver.url).log
        other_name = receiver.url.replace("127.0.0.1", "localhost")
        assert (
            "does not match"
            in push_existing_files(start_pushing_daemon, other_name, *ca_options).log
        )
        assert not receiver.requests
        push_existing_files(start_pushing_daemon, receiver.url, *ca_options)
    assert get_start_minutes(receiver.get_accepted()) == [0]


@pytest.mark.parametrize(
    "text, expected",
    [
        (f"{SECRET}\n", f"Bearer {SECRET}"),
        (f"me:{SECRET}\r\n", f"Basic {base64.b64encode(f'me:{SECRET}'.encode()).decode()}"),
        (f"\nAuthorization: ApiKey {SECRET}\nX-Scope-OrgID: shop", f"ApiKey {SECRET}"),
    ],
)
def test_credentials_are_sent_but_not_logged_or_inherited(unspool, start_daemon, text, expected):
    write_spool_file(unspool, 0, unsent=True)
    with Receiver() as receiver:
        receiver.respond = lambda request: Response(401, request.headers["Authorization"].encode())
        command = ["sh", "-c", 'echo "inherited [$UNSPOOL_PUSH_AUTH]" >&2']
        with start_daemon("--push", receiver.url, *command, UNSPOOL_PUSH_AUTH=text) as daemon:
            daemon.finish()
    assert receiver.requests[0].headers["Authorization"] == expected
    assert ("X-Scope-OrgID" in receiver.requests[0].headers) == ("X-Scope" in text)
    assert "HTTP 401" in daemon.log and "inherited []" in daemon.log and "unencrypted" in daemon.log
    assert SECRET not in daemon.log and expected not in daemon.log


def test_rotated_token_is_reloaded(unspool, start_pushing_daemon):
    write_spool_file(unspool, 0, unsent=True)
    token = unspool.directory / "token"
    token.write_text("expired")
    with Receiver() as receiver:
        receiver.respond = lambda r: Response(200 if SECRET in r.headers["Authorization"] else 401)
        with start_pushing_daemon(receiver.url, "--push-auth", token):
            wait_until(lambda: receiver.requests)
            token.write_text(SECRET)
            wait_until(receiver.get_accepted)
    assert Counter(request.status for request in receiver.requests).keys() == {200, 401}


def test_redirects_are_not_followed(unspool, start_pushing_daemon):
    write_spool_file(unspool, 0, unsent=True)
    with Receiver() as elsewhere, Receiver() as receiver:
        receiver.respond = lambda _: Response(307, headers={"Location": f"{elsewhere.url}/ingest"})
        daemon = push_existing_files(start_pushing_daemon, receiver.url, UNSPOOL_PUSH_AUTH=SECRET)
    assert receiver.requests and not elsewhere.requests
    assert "HTTP 307" in daemon.log and list_unsent_markers(daemon)


@pytest.mark.parametrize(
    "options, expected_message",
    [
        (f"--push=http://me:{SECRET}@HERE", "no user, password or query"),
        (f"--push=http://HERE/?key={SECRET}", "no user, password or query"),
        ("--push=ftp://HERE", "expected an http or https URL"),
        ("--push=HERE", "expected an http or https URL"),
        (f"--push=http://HERE --push-auth={SECRET}", "cannot read the credentials file"),
        ("--push=http://HERE --push-auth=/dev/null", "are empty"),
        ("--push=http://HERE --push-auth=/dev/zero", "exceeds the limit"),
        ("--push=http://HERE --push-ca=absent", "cannot read absent"),
    ],
)
def test_invalid_push_option_is_reported_without_secrets(unspool, options, expected_message):
    with Receiver() as receiver:
        words = options.replace("HERE", f"127.0.0.1:{receiver.server_port}").split()
        result = unspool("daemon", "--dir=spool", *words, "true", check=False)
    assert (
        result.returncode == 2 and expected_message in result.stderr and SECRET not in result.stderr
    )
