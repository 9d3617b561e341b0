"""The notifier as a process, on real Kafka, fed by writing to the notifications topic."""

import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from standardwebhooks import Webhook

from support.notifier import ANA, BEN, committed, configure, jobs, notification, publish, receipts
from support.receivers import HOST, Web, closed_port, smtp_server, web_server
from support.stack import until


@pytest.fixture
def box():
    with smtp_server() as server:
        yield server


async def test_what_each_channel_is_told(stack, box):
    with web_server() as web:
        channels = (
            f'webhook_url = "{web.url}/hook"\nwebhook_secret = "s"\nslack_url = "{web.url}/s"'
        )
        configure(stack, box.url, f"[orgs.acme.notifications]\n{channels}")
        sent = notification(
            "nightly",
            ANA,
            ANA.upper(),
            org="acme",
            job_name="Nightly\r\nBcc: x@example.org",
            message="no table <!channel>",
            at=datetime(2026, 7, 1, 23, 30, tzinfo=UTC),
            timezone="Asia/Tokyo",
            log_tail="fetching\nKeyError: 'id'\n",
        )
        await publish(stack, b"not json", notification("of-another-org"), sent)
        stack.serve("notifier", env={"ONTICK_CONSOLE_URL": "https://ontick.example.com"})
        await receipts(stack, 3)
    [mail] = box.mail
    assert mail.message["Subject"] == "[acme] Nightly Bcc: x@example.org is failing"
    assert mail.message["Message-ID"].startswith(f"<{sent.notification_id}.")
    text = mail.message.get_content()
    for part in ("no table", "Job: nightly", "07-02 08:30:00 Asia/Tokyo (2026-07-01 23:30:00 UTC)"):
        assert part in text
    assert "its log:\n\n    fetching\n    KeyError: 'id'\n" in text.replace("\r\n", "\n")
    link = "Open it: https://ontick.example.com/runs/x-7"
    assert link in text
    hook, slack = sorted(web.requests, key=lambda request: request.path)
    assert Webhook(b"s").verify(hook.body, dict(hook.headers)) == json.loads(
        msgspec.json.encode(sent)
    )
    assert "no table &lt;!channel&gt;" in json.loads(slack.body)["text"]
    assert link in json.loads(slack.body)["text"]


async def test_nothing_is_lost_while_smtp_is_down_even_across_a_restart(stack):
    with closed_port() as port:
        configure(stack, f"smtp://{HOST}:{port}")
        stale = notification("stale", BEN, at=datetime.now(UTC) - timedelta(days=26))
        await publish(stack, notification("a", ANA), notification("b", ANA), stale)
        first = stack.serve("notifier")
        assert [each["outcome"] for each in await receipts(stack, 1)] == ["expired"]
        assert first.stop() == 0
        second = stack.serve("notifier")
        await until(lambda: "connection refused" in second.log)
    with smtp_server(port) as box:
        await receipts(stack, 3)
    assert (jobs(box, ANA), jobs(box, BEN)) == (["a", "b"], [])


async def test_a_stuck_target_holds_up_no_other_and_a_restart_repeats_nothing(stack, box):
    box.replies = {BEN: "451 greylisted", "gone@example.com": "550 no such user"}
    with web_server() as web:
        web.script += [Web.HANG, (404, {}, b"")]
        hook = f'[orgs.default.notifications]\nwebhook_url = "{web.url}/t0ken"\ntimeout_seconds = 1'
        configure(stack, box.url, hook)
        await publish(stack, notification("a", "gone@example.com", "b:ad@example.com", BEN, ANA))
        await publish(stack, notification("b", BEN, ANA))
        first = stack.serve("notifier")
        outcomes = [each["outcome"] for each in await receipts(stack, 4)]
        assert (outcomes.count("refused"), jobs(box, ANA), jobs(box, BEN)) == (2, ["a", "b"], [])
        await until(lambda: len(web.requests) >= 2)
        first.stop()
        assert await committed(stack) == 0

        del box.replies[BEN]
        stack.serve("notifier")
        await receipts(stack, 8)
    assert jobs(box, ANA) == jobs(box, BEN) == ["a", "b"]
    assert box.asked.count("gone@example.com") == 1
    assert [json.loads(request.body)["job_id"] for request in web.requests] == ["a", "a", "a", "b"]
    assert "t0ken" not in stack.logs(1000)

    async def caught_up():
        return await committed(stack) == 2

    await until(caught_up)


async def test_a_crash_repeats_only_the_message_in_flight_under_its_id(stack, box):
    configure(stack, box.url)
    await publish(stack, notification("a", ANA))
    first = stack.serve("notifier")
    await receipts(stack, 1)
    box.open.clear()
    await publish(stack, notification("b", ANA))
    await until(lambda: len(box.mail) == 2)
    first.kill()
    box.open.set()
    stack.serve("notifier")
    await receipts(stack, 2)
    assert jobs(box, ANA) == ["a", "b", "b"]
    assert len({message["Message-ID"] for message in box.to(ANA)}) == 2


async def test_replicas_that_come_and_go_send_each_message_once(stack, box):
    configure(stack, box.url)
    sent = []

    async def feed():
        for partition in (0, 1):
            batch = [notification(f"j{len(sent) + n}", ANA, BEN) for n in range(3)]
            sent.extend(each.job_id for each in batch)
            await publish(stack, *batch, partition=partition)

    async def feed_until(probe):
        await until(lambda: probe() or feed(), interval=0.3)

    first = stack.serve("notifier")
    await feed_until(lambda: box.mail)
    second = stack.serve("notifier")
    await feed_until(lambda: "sent a notification" in second.log)
    await feed()
    assert first.stop() == 0
    await feed()
    await receipts(stack, 2 * len(sent))
    assert sorted(jobs(box, ANA)) == sorted(jobs(box, BEN)) == sorted(sent)


async def test_with_no_smtp_it_passes_over_notifications(stack):
    await publish(stack, notification("a", ANA))
    notifier = stack.serve("notifier")
    await until(lambda: "ready" in notifier.log)
    await until(lambda: committed(stack))
    assert notifier.stop() == 0
    assert "not emailed" in notifier.log
