"""Reports to a webhook, and to a stand-in for Slack."""

import codecs
import json
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from time import time

import pytest
from standardwebhooks import Webhook

from ontick.infra.webhooks import retry_after
from ontick.services.worker.destinations import sender
from ontick.services.worker.execution import RunFailed, Stopped
from support.receivers import Slack, Web, server_tls, web_server
from support.reports import CSV, NAME, execution_of, finish, report, wait_for

SECRET = "whsec_b250aWNrIHRlc3Qgc2VjcmV0IDEyMzQ1Ng=="


@pytest.fixture
def web():
    with web_server() as server:
        yield server


@pytest.fixture
def slack():
    with web_server(Slack()) as server:
        server.settings = {
            "url": "slack://C0FINANCE",
            "token": Slack.TOKEN,
            "api_url": f"{server.url}/api",
        }
        yield server


@pytest.mark.parametrize(("secret", "key"), [(SECRET, SECRET), ("plain words", b"plain words")])
def test_a_webhook_gets_the_file_with_a_standard_signature(tmp_path, web, secret, key):
    report(tmp_path, {"url": web.url, "secret": secret}, format="json")
    [request] = web.requests
    assert Webhook(key).verify(request.body, dict(request.headers)) == [{"id": 1, "name": "Zoë"}]
    assert request.headers["Content-Type"] == "application/json"
    assert request.headers["Ontick-Run-Id"] == "r-1"
    assert request.headers["Ontick-Cut-Short"] == "false"


def test_a_csv_report_verifies_as_the_manual_says(tmp_path, web):
    report(tmp_path, {"url": web.url, "secret": SECRET})
    [request] = web.requests
    with pytest.raises(json.JSONDecodeError):
        Webhook(SECRET).verify(request.body, dict(request.headers))
    assert Webhook(SECRET).verify(request.body, dict(request.headers), json_parse=False) is None


def test_https_checks_the_certificate(tmp_path):
    context, authority = server_tls(tmp_path)
    with web_server(tls=context) as web:
        with pytest.raises(RunFailed, match="is not trusted"):
            report(tmp_path, {"url": web.url})
        report(tmp_path, {"url": web.url, "ca_file": authority})
    assert [request.body for request in web.requests] == [CSV]


def test_passing_trouble_is_ridden_out_under_one_id(tmp_path, web, monkeypatch):
    web.script += [(503, {}, b""), (429, {"Retry-After": 30}, b""), (500, {}, b"")]
    execution, pauses = execution_of(tmp_path, {"url": web.url, "retry_seconds": 2}), []
    monkeypatch.setattr(execution.stop, "sleep", pauses.append)
    finish(execution)
    assert pauses == [2, 30, 8]
    assert [request.headers["webhook-id"] for request in web.requests] == ["report-r-1"] * 4


def test_retry_after_may_be_a_date():
    assert retry_after(formatdate(time() + 1000, usegmt=True)) == pytest.approx(1000, abs=100)
    assert retry_after("soon") == retry_after("") == 0


@pytest.mark.parametrize(
    ("reply", "reason", "tries"),
    [
        ((404, {}, b"no /hook/t0ken here"), "answered 404 Not Found$", 1),
        ((302, {"Location": "/elsewhere"}, b""), "answered 302", 1),
        ((429, {"Retry-After": 86400}, b""), "asked for a wait of 86400 s", 1),
        ((502, {}, b""), r"answered 502 Bad Gateway \(tried 4 times\)", 4),
    ],
)
def test_a_failure_gives_its_reason_but_not_the_url(tmp_path, web, reply, reason, tries):
    web.script += [reply] * 9
    with pytest.raises(RunFailed, match=f"^Delivery to out failed: .*{reason}") as failure:
        report(tmp_path, {"url": f"{web.url}/hook/t0ken"})
    assert (failure.value.code, len(web.requests)) == ("delivery", tries)
    assert "t0ken" not in str(failure.value)


def test_silence_times_out(tmp_path, web):
    web.script += [Web.HANG] * 2
    with pytest.raises(RunFailed, match=r"did not answer in time \(tried 2 times\)"):
        report(tmp_path, {"url": web.url, "timeout_seconds": 0.2, "attempts": 2})


@pytest.mark.parametrize("reply", [Web.HANG, (429, {"Retry-After": 299}, b"")])
def test_a_stop_order_ends_any_wait(tmp_path, web, reply):
    web.script.append(reply)
    execution = execution_of(tmp_path, {"url": web.url, "timeout_seconds": 3600})
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(finish, execution)
        wait_for(lambda: web.requests)
        execution.stop.request()
        assert isinstance(running.exception(60), Stopped)


def test_a_file_too_large_for_a_message_is_refused(tmp_path, web, monkeypatch):
    monkeypatch.setattr(sender, "MAX_MESSAGE_BYTES", 5)
    with pytest.raises(RunFailed, match="lower the limit"):
        report(tmp_path, {"url": web.url})
    assert not web.requests


def test_slack_gets_the_file_and_no_mention(tmp_path, slack):
    slack.script.append((429, {"Retry-After": 0}, b'{"ok": false, "error": "ratelimited"}'))
    report(tmp_path, slack.settings, name="<!channel> P&L")
    [upload] = slack.shared
    assert (upload.name, upload.channels) == (NAME, ["C0FINANCE"])
    assert upload.content == codecs.BOM_UTF8 + CSV
    assert upload.comment.startswith("&lt;!channel&gt; P&amp;L\nRun date 2026-11-02")
    assert [each.headers["Authorization"] for each in slack.requests if "/v1/" in each.path] == [
        None
    ]


def test_the_job_chooses_its_channels(tmp_path, slack):
    report(tmp_path, slack.settings, to=["C01", "C02"])
    assert slack.shared[0].channels == ["C01", "C02"]


@pytest.mark.parametrize(
    ("token", "to", "reason"),
    [
        ("xoxb-revoked", "C01", "Slack answered invalid_auth$"),
        ("xoxb-two\nlines", "C01", "the token for Slack is malformed$"),
        (Slack.TOKEN, "C0NOTINVITED", "not_in_channel: invite the app to the channel$"),
        (Slack.TOKEN, "#finance", "takes a channel's id"),
    ],
)
def test_slacks_refusals_fail_at_once(tmp_path, slack, token, to, reason):
    with pytest.raises(RunFailed, match=reason):
        report(tmp_path, slack.settings | {"token": token}, to=to)
    assert not slack.shared
