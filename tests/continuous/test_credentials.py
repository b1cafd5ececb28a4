"""Credentials files as editors save them and as people type them."""

import pytest
from harness import wait_until
from receiver import Receiver
from spools import write_spool_file

BEARER = {"Authorization": "Bearer s3cr3t"}
BASIC = {"Authorization": "Basic bWU6czNjcjN0"}
TENANT = {"X-Scope-OrgID": "shop"}


@pytest.mark.parametrize(
    "text, expected",
    [
        ("\ufeffs3cr3t\r\n", BEARER),
        ("\ufeffme:s3cr3t", BASIC),
        ("# note: rotate yearly\n  s3cr3t \n\n#old:password\n", BEARER),
        ("me:s3cr3t\nX-Scope-OrgID:shop\n", BASIC | TENANT),
        ("# comment\rme:s3cr3t\rX-Scope-OrgID: shop\r", BASIC | TENANT),
        ("Authorization:Bearer s3cr3t\nX-Scope-OrgID:  shop", BEARER | TENANT),
        ("Bearer s3cr3t==", {"Authorization": "Bearer s3cr3t=="}),
    ],
)
def test_credentials_file_produces_expected_headers(unspool, start_pushing_daemon, text, expected):
    write_spool_file(unspool, 0, unsent=True)
    path = unspool.directory / "credentials"
    path.write_bytes(text.encode())
    with Receiver() as receiver, start_pushing_daemon(receiver.url, "--push-auth", path):
        wait_until(receiver.get_accepted)
    headers = receiver.requests[0].headers
    for standard in ["Host", "User-Agent", "Accept", "Content-Type", "Content-Length"]:
        del headers[standard]
    assert headers == expected


@pytest.mark.parametrize(
    "content, expected",
    [
        (b"s3cr3t\nme:s3cr3t", "line 2 of the credentials: expected one token"),
        (b"\r\nX-Api-Key:s3cr3t", "line 2 of the credentials: this could be a header"),
        (b"s3cr3t # production", "line 1 of the credentials: ' #'"),
        (b'"s3cr3t"', "line 1 of the credentials: expected TOKEN"),
        (b"TOKEN=s3cr3t", "line 1 of the credentials: expected TOKEN"),
        (b"123456: s3cr3t", "line 1 of the credentials: expected a header name"),
        (b"X-Scope-OrgID:", "line 1 of the credentials: expected a header value"),
        ("me:s3cr3t\u00a0".encode(), "line 1 of the credentials: expected printable text"),
        ("s3cr3t".encode("utf-16"), "expected UTF-8"),
        (b"# s3cr3t\n", "are empty"),
    ],
)
def test_ambiguous_credentials_are_rejected(unspool, content, expected):
    (unspool.directory / "credentials").write_bytes(content)
    with Receiver() as receiver:
        options = ["--dir=spool", "--push", receiver.url, "--push-auth=credentials"]
        result = unspool("daemon", *options, "true", check=False)
    assert result.returncode == 2 and expected in result.stderr
    assert "s3cr3t" not in result.stderr
