"""Reports by email, to a real SMTP server."""

import asyncio
import codecs
from contextlib import nullcontext

import pytest

from ontick.events.times import parse_time
from ontick.services.worker.execution import RunFailed
from ontick.services.worker.kinds.report import execute
from support.receivers import HOST, closed_port, server_tls, smtp_server
from support.reports import CSV, NAME, execution_of, report

MAIL = {"url": "mailto:finance@example.com"}


@pytest.fixture
def box():
    with smtp_server() as server:
        yield server


def mailed(folder, box, destination=MAIL, **options):
    report(folder, destination, smtp={"url": box.url, "sender": "reports@example.com"}, **options)
    return box.mail[-1]


def test_a_report_arrives_as_an_attachment(tmp_path, box):
    mail = mailed(tmp_path, box, name="Выручка за день")
    [attachment] = mail.message.iter_attachments()
    assert mail.recipients == ["finance@example.com"]
    assert mail.message["Subject"] == "Выручка за день, 2026-11-02"
    assert mail.message["From"] == "ontick <reports@example.com>"
    assert "Run date 2026-11-02 (UTC) · 1 row" in mail.message.get_body().get_content()
    assert attachment.get_filename() == NAME
    assert attachment.get_payload(decode=True) == codecs.BOM_UTF8 + CSV


def test_a_local_run_is_named_for_its_local_day(tmp_path, box):
    # In UTC it is still 2 November.
    run = {"run_timezone": "Asia/Tokyo", "run_date": parse_time("2026-11-03T00:00+09:00")}
    message = mailed(tmp_path, box, name="Sales", run=run).message
    assert message["Subject"] == "Sales, 2026-11-03"
    assert "Run date 2026-11-03 (Asia/Tokyo)" in message.get_body().get_content()
    assert "_2026-11-03_" in next(message.iter_attachments()).get_filename()
    assert mailed(tmp_path, box, subject="${rd}", run=run).message["Subject"] == "2026-11-03"


def test_the_message_says_that_the_report_was_cut_short(tmp_path, box):
    mail = mailed(tmp_path, box, sql="from range(3)", limit=2)
    assert "Cut short at the limit of 2 rows" in mail.message.get_body().get_content()


def test_the_message_id_is_the_runs(tmp_path, box):
    runs = [{}, {"attempt": 2}, {"run_id": "r-2"}]
    first, retry, other = (mailed(tmp_path, box, run=run).message["Message-ID"] for run in runs)
    assert first == retry != other


def test_the_job_chooses_its_recipients(tmp_path, box):
    mail = mailed(tmp_path, box, to=["a@example.com; b@EXAMPLE.com", "zoë@bücher.example"])
    assert mail.recipients == ["a@example.com", "b@example.com", "zoë@xn--bcher-kva.example"]


@pytest.mark.parametrize(
    "subject",
    [
        "Hi\r\nBcc: x@example.org",
        "Hi\u2028Bcc: x@example.org",
        "=?utf-8?q?Hi=0D=0ABcc:_x@example.org?=",
        "long " * 100 + "é",
    ],
)
def test_a_subject_stays_a_subject(tmp_path, box, subject):
    mail = mailed(tmp_path, box, subject=subject)
    assert mail.message["Subject"] == " ".join(subject.split())
    assert mail.message["Bcc"] is None


@pytest.mark.parametrize(
    ("to", "reason"),
    [
        ("a@example.org", "outside the domains"),
        ("a@example.com.example.org", "outside the domains"),
        ("a%example.org@example.com", "outside the domains"),
        ("a@example.com, b@example.org", "outside the domains"),
        ("a@example.org\r\nb@example.com", "not an email address"),
        ("finance", "not an email address"),
    ],
)
def test_a_bad_recipient_is_refused_before_the_query_runs(tmp_path, box, to, reason):
    destination = MAIL | {"domains": "@Example.com"}
    execution = execution_of(tmp_path, destination, smtp={"url": box.url}, to=to, sql="nonsense")
    with pytest.raises(RunFailed, match=reason) as failure:
        execute(execution)
    assert (failure.value.code, box.asked) == ("delivery", [])


def test_only_the_greylisted_recipient_is_tried_again(tmp_path, box):
    box.replies["b@example.com"] = ["451 greylisted"] * 2
    mailed(tmp_path, box, to=["a@example.com", "b@example.com"])
    assert [mail.recipients for mail in box.mail] == [["a@example.com"], ["b@example.com"]]


def test_an_unknown_recipient_fails_the_run_but_the_others_get_it(tmp_path, box):
    box.replies["b@example.com"] = "550 no such user"
    reason = "refused b@example.com: 550 no such user; it was sent to a@example.com"
    with pytest.raises(RunFailed, match=reason):
        mailed(tmp_path, box, to=["a@example.com", "b@example.com"])
    assert box.asked == ["a@example.com", "b@example.com"]


@pytest.mark.parametrize(
    ("stage", "reply", "final"),
    [
        ("RCPT", "504 5.5.2 <me@localhost>: Sender address rejected: need fully-qualified", False),
        ("RCPT", "550 5.4.5 Daily user sending quota exceeded", False),
        ("RCPT", "553 5.1.8 Domain of the sending address does not exist", False),
        ("RCPT", "554 5.7.1 Client host rejected", False),
        ("RCPT", "552 5.2.2 Mailbox full", False),
        ("RCPT", "550 Sender verify failed", False),
        ("RCPT", "550 relay not permitted", False),
        ("DATA", "550 5.4.5 Daily user sending limit exceeded", False),
        ("DATA", "554 Transaction failed", False),
        ("RCPT", "550 5.1.1 User unknown in relay recipient table", True),
        ("RCPT", "556 5.1.10 The domain takes no mail", True),
        ("RCPT", "550 5.2.1 The account is disabled", True),
        ("DATA", "552 5.3.4 Message too big", True),
    ],
)
def test_only_a_refusal_that_nobody_can_mend_is_final(tmp_path, box, stage, reply, final):
    if stage == "RCPT":
        box.replies["finance@example.com"] = [reply]
    else:
        box.data_replies = [reply]
    with pytest.raises(RunFailed, match=reply) if final else nullcontext():
        mailed(tmp_path, box)
    assert (len(box.asked), len(box.mail)) == ((1, 0) if final else (2, 1))


def test_a_server_that_reads_slowly_gets_the_message_once(tmp_path, box, monkeypatch):
    read = asyncio.StreamReader.readuntil

    async def slowly(self, *separator):
        line = await read(self, *separator)
        if len(line) == 78:
            await asyncio.sleep(0.01)
        return line

    # Only the server uses a StreamReader. The attachment's lines take it about three seconds.
    monkeypatch.setattr(asyncio.StreamReader, "readuntil", slowly)
    smtp = {"url": box.url, "timeout_seconds": 1.5}
    report(tmp_path, MAIL, smtp=smtp, sql="select repeat('x', 17000)")
    assert (len(box.asked), len(box.mail)) == (1, 1)


def test_a_server_that_is_down_is_tried_a_few_times(tmp_path):
    with closed_port() as port, pytest.raises(RunFailed, match=r"refused \(tried 4 times\)"):
        report(tmp_path, MAIL, smtp={"url": f"smtp://{HOST}:{port}"})


@pytest.mark.filterwarnings("ignore:Requiring AUTH")
@pytest.mark.parametrize("mode", ["starttls", "implicit_tls"])
def test_tls_and_a_login(tmp_path, mode):
    context, authority = server_tls(tmp_path)
    with smtp_server(login=("me", "p@ss"), **{mode: context}) as box:
        url = box.url.replace("//", "//me:p%40ss@")
        with pytest.raises(RunFailed, match=r"certificate .* is not trusted"):
            report(tmp_path, MAIL, smtp={"url": url})
        with pytest.raises(RunFailed, match="535") as failure:
            report(tmp_path, MAIL, smtp={"url": url, "password": "hunter2", "ca_file": authority})
        assert "hunter2" not in str(failure.value)
        assert "tried" not in str(failure.value)
        report(tmp_path, MAIL, smtp={"url": url, "ca_file": authority})
    assert [mail.encrypted for mail in box.mail] == [True]


def test_a_password_is_not_sent_in_the_clear(tmp_path, box):
    with pytest.raises(RunFailed, match="STARTTLS"):
        report(tmp_path, MAIL, smtp={"url": box.url, "username": "me", "password": "p"})


def test_email_needs_smtp_settings_and_a_limit(tmp_path, box):
    with pytest.raises(RunFailed, match=r"\[smtp\] section"):
        report(tmp_path, MAIL)
    with pytest.raises(RunFailed, match="streamed, which mailto cannot take: set a limit"):
        mailed(tmp_path, box, limit=None, sql="nonsense")
