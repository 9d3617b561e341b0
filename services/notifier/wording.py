"""What a notification says."""

from textwrap import indent
from zoneinfo import ZoneInfo

from pydantic import HttpUrl

from ...events.records import Notification
from ...infra.mail import one_line

_HAPPENED = {"failure": "is failing", "recovery": "has recovered", "late": "is late"}
_WHAT_FOLLOWS = {
    "failure": "You will not be told of further failures, only of the recovery.",
    "late": "You will not be told of further late runs until one succeeds in time.",
}


def headline(notification: Notification) -> str:
    job = one_line(notification.job_name)[:120] or notification.job_id
    org = "" if notification.org == "default" else f"[{notification.org}] "
    return f"{org}{job} {_HAPPENED[notification.kind]}"


def details(notification: Notification, console: HttpUrl | None) -> str:
    zone, at = ZoneInfo(notification.timezone), notification.at
    when = f"{at:%Y-%m-%d %H:%M:%S} UTC"
    if notification.timezone != "UTC":
        when = f"{at.astimezone(zone):%Y-%m-%d %H:%M:%S} {zone.key} ({when})"
    facts = {"Job": notification.job_id, "Org": notification.org, "Run": notification.run_id}
    lines = [f"{name}: {value}" for name, value in (facts | {"Time": when}).items() if value]
    if console:
        run_id = notification.run_id
        path = f"runs/{run_id}" if run_id else f"jobs/{notification.job_id}"
        lines.append(f"Open it: {str(console).rstrip('/')}/{path}")
    return "\n".join([notification.message, "", *lines])


def email_body(notification: Notification, console: HttpUrl | None) -> str:
    advice = f"For more, run: ontick why {notification.job_id} --org {notification.org}"
    tail = (notification.log_tail or "").rstrip()
    log = tail and f"The last lines of its log:\n\n{indent(tail, '    ')}"
    paragraphs = [details(notification, console), log, _WHAT_FOLLOWS.get(notification.kind), advice]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
