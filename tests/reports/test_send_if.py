"""Reports that are sent only when they matter, and rows in the body of an email."""

import pytest

from ontick.events.work import DeliveredResult
from ontick.services.worker.execution import RunFailed
from support.receivers import smtp_server
from support.reports import NAME, report

ROWS = "from (values (1, 'a'), (2, null)) t(id, name)"


def files(folder):
    return [path.read_text() for path in folder.glob("out/*")]


@pytest.mark.parametrize("limit", [5, None])
@pytest.mark.parametrize(
    ("send_if", "count", "note"),
    [
        ("rows", 0, "Not sent: the query returned no rows, and send_if is rows."),
        ("rows", 2, None),
        ("no_rows", 0, None),
        ("no_rows", 2, "Not sent: the query returned rows, and send_if is no_rows."),
    ],
)
def test_rows_or_their_absence_decide(tmp_path, send_if, count, note, limit):
    outcome = report(tmp_path, sql=f"from range({count})", send_if=send_if, limit=limit)
    assert outcome.note == note
    assert [len(text.split()) - 1 for text in files(tmp_path)] == ([] if note else [count])


@pytest.mark.parametrize(
    ("fields", "is_sent"),
    [
        ({}, False),
        ({"sql": f"{ROWS} order by id desc"}, False),
        ({"format": "xlsx"}, False),
        ({"format": "html"}, False),
        ({"format": "pdf"}, False),
        ({"limit": None}, False),
        ({"sql": ROWS.replace("null", "''")}, True),
        ({"sql": ROWS.replace("name", "title")}, True),
        ({"sql": "from (values (1, null), (2, 'a')) t(id, name)"}, True),
        ({"sql": f"{ROWS} union all select 3, 'c' from range(2)"}, True),
        ({"sql": f"{ROWS} union all select 3, 'c' order by 1", "limit": 2}, True),
        ({"sql": f"{ROWS} limit 0"}, True),
    ],
)
def test_changed_compares_the_result_and_not_the_file(tmp_path, fields, is_sent):
    first = report(tmp_path / "first", sql=ROWS, send_if="changed")
    assert len(files(tmp_path / "first")) == 1
    run = {"last_delivered": DeliveredResult("r-0", first.fingerprint)}
    second = report(tmp_path, run=run, send_if="changed", **{"sql": ROWS} | fields)
    assert any(tmp_path.glob("out/*")) == (second.fingerprint != first.fingerprint) == is_sent
    assert ("the same as run r-0 delivered" in (second.note or "")) != is_sent


def mailed(folder, **fields):
    with smtp_server() as box:
        smtp = {"url": box.url, "sender": "reports@example.com"}
        report(folder, {"url": "mailto:ops@example.com"}, smtp=smtp, **fields)
    [mail] = box.mail
    return mail.message


@pytest.mark.parametrize("attach", [True, False])
def test_an_email_shows_the_first_rows_as_text(tmp_path, attach):
    sql = "select range as n, '<b>Zoë</b>' || chr(10) || 'x' as \"<i>\" from range(3000)"
    message = mailed(tmp_path, sql=sql, body_rows=2, attach=attach)
    text, html = (message.get_body(kind).get_content() for kind in (("plain",), ("html",)))
    assert "3000 rows" in text and "Shown here: the first 2 rows." in text
    assert text.splitlines()[-3:] == ["n  <i>", "0  <b>Zoë</b> x", "1  <b>Zoë</b> x"]
    assert html.count("&lt;b&gt;Zoë") == 2 and "<b>" not in html and "<i>" not in html
    assert [each.get_filename() for each in message.iter_attachments()] == [NAME] * attach


def test_an_alert_about_missing_rows_is_a_plain_message(tmp_path):
    message = mailed(tmp_path, sql="from range(0)", send_if="no_rows", body_rows=5, attach=False)
    assert "0 rows" in message.get_content()


def test_other_destinations_take_the_file(tmp_path):
    assert "`body_rows` was not used" in report(tmp_path, body_rows=5).note
    with pytest.raises(RunFailed, match="attach: false is only for email"):
        report(tmp_path, attach=False, sql="select nothing")
