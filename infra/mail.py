"""Writing email, and handing it to the SMTP server."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from email.header import Header
from email.message import EmailMessage
from email.policy import SMTPUTF8
from email.utils import format_datetime, formataddr
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import aiosmtplib

from .delivery_settings import Smtp, split_url
from .undelivered import Cause, Undelivered, tls_context, unreachable

# Headers go out as written here. Python's own folding decodes any `=?…?=` that it finds in a
# user's text, and before 3.11.10 let the line breaks inside it through.
_POLICY = SMTPUTF8.clone(refold_source="none", cte_type="7bit")
_MAILBOX = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_PEER = "the SMTP server"

# Enhanced status codes (RFC 3463), which begin the text of a reply.
_ENHANCED_STATUS = re.compile(r"\s*#?([45]\.\d{1,3}\.\d{1,3})\b")
# The mailbox or its domain is unknown, malformed, ambiguous, moved or disabled, or takes no mail.
_BAD_RECIPIENT = {"5.1.1", "5.1.2", "5.1.3", "5.1.4", "5.1.6", "5.1.10", "5.2.1"}
_TOO_LARGE = {"5.2.3", "5.3.4"}
_LOGIN_NEEDED = (530, 535, 538)
# For a server that gives no enhanced code: words that put the blame on something else.
_NOT_THE_RECIPIENT = re.compile(
    r"relay|authenticat|sender|\bhelo\b|quota|\brate\b|too many|block|\bspf\b", re.IGNORECASE
)

# RFC 5321, 4.5.3.2.6: a server may take ten minutes to accept a message that it has read. A client
# that gives up sooner sends it again, and the recipient gets it twice.
_ACCEPT_SECONDS = 600
_SLOWEST_BYTES_PER_SECOND = 5000


class _SmtpClient(aiosmtplib.SMTP):
    async def data(self, message: str | bytes, /, **_: Any) -> aiosmtplib.SMTPResponse:
        """aiosmtplib would allow the whole upload only the time that it allows one command."""
        seconds = max(self.timeout or 0, _ACCEPT_SECONDS) + len(message) / _SLOWEST_BYTES_PER_SECOND
        return await super().data(message, timeout=seconds)


def one_line(text: str) -> str:
    return _BREAKS.sub(" ", text).strip()


def mailbox(address: str) -> str:
    """The address as SMTP takes it: one plain mailbox, its domain in lower-case ASCII."""
    local, _, domain = address.strip().rpartition("@")
    with suppress(UnicodeError):
        plain = f"{local}@{domain.encode('idna').decode().lower()}"
        if _MAILBOX.fullmatch(plain):
            return plain
    raise Undelivered(f"{address[:80]!r} is not an email address", "refused")


def compose(
    smtp: Smtp, *, message_id: str, to: Sequence[str], subject: str, text: str, at: datetime
) -> EmailMessage:
    """Each address in `to` must have been through `mailbox`."""
    sender, subject = _sender(smtp), one_line(subject)
    charset = "us-ascii" if subject.isascii() and "=?" not in subject else "utf-8"
    message = EmailMessage(_POLICY)
    for name, value in {
        "From": formataddr((one_line(smtp.sender_name), sender)),
        "To": ",\n ".join(to),
        "Subject": Header(subject[:900], charset, header_name="Subject").encode(),
        "Date": format_datetime(at),
        "Message-ID": f"<{message_id}@{sender.rpartition('@')[2]}>",
        "Auto-Submitted": "auto-generated",
    }.items():
        message.set_raw(name, value)
    message.set_content(text, cte="quoted-printable")
    return message


async def send(
    smtp: Smtp, base_dir: Path, message: EmailMessage, recipients: Sequence[str]
) -> dict[str, Undelivered]:
    """Returns the recipients that the server rejected. Raises Undelivered for other failures."""
    client = _client(smtp, base_dir)
    options = [] if all(map(str.isascii, recipients)) else ["SMTPUTF8"]
    try:
        await client.connect()
        try:
            refused, _ = await client.sendmail(
                _sender(smtp), recipients, message.as_bytes(), mail_options=options
            )
        except aiosmtplib.SMTPNotSupported:
            raise Undelivered(f"{_PEER} takes only ASCII addresses", "refused") from None
        # The server has accepted the message, so a failure of QUIT is no reason to send it again.
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=1)
        return {
            to: _rejection(to, reply.code, reply.message, at_recipient=True)
            for to, reply in refused.items()
        }
    except aiosmtplib.SMTPRecipientsRefused as error:
        return {
            each.recipient: _rejection(each.recipient, each.code, each.message, at_recipient=True)
            for each in error.recipients
        }
    except (aiosmtplib.SMTPSenderRefused, aiosmtplib.SMTPDataError) as error:
        raise _rejection("the message", error.code, error.message) from None
    except aiosmtplib.SMTPResponseException as error:
        raise Undelivered(
            f"{_PEER} answered {error.code} {one_line(error.message)}",
            "setup" if error.code >= 500 else "transient",
        ) from None
    except OSError as error:
        raise unreachable(_PEER, error) from None
    except aiosmtplib.SMTPException as error:
        raise Undelivered(f"cannot use {_PEER}: {error.message}", "setup") from None
    finally:
        client.close()


def _sender(smtp: Smtp) -> str:
    with suppress(Undelivered):
        if (sender := mailbox(smtp.sender)).isascii():
            return sender
    raise Undelivered("smtp.sender must be a plain ASCII address", "setup")


def _client(smtp: Smtp, base_dir: Path) -> aiosmtplib.SMTP:
    url = split_url(smtp.url)
    username = smtp.username or unquote(url.username or "")
    password = smtp.password.get_secret_value() if smtp.password else unquote(url.password or "")
    implicit = url.scheme == "smtps"
    starttls = "never" if implicit else smtp.starttls or ("required" if password else "if_offered")
    return _SmtpClient(
        hostname=url.hostname,
        port=url.port or (465 if implicit else 587 if username else 25),
        username=username or None,
        password=password or None,
        use_tls=implicit,
        start_tls={"required": True, "if_offered": None, "never": False}[starttls],
        tls_context=tls_context(base_dir, smtp.ca_file),
        timeout=smtp.timeout_seconds,
    )


def _rejection(what: str, code: int, reply: str, *, at_recipient: bool = False) -> Undelivered:
    cause: Cause = "transient"
    if code in _LOGIN_NEEDED:
        cause = "setup"
    elif code >= 500 and _is_final(code, reply, at_recipient):
        cause = "refused"
    return Undelivered(f"{_PEER} refused {what}: {code} {one_line(reply)}", cause)


def _is_final(code: int, reply: str, at_recipient: bool) -> bool:
    """Whether a 5xx reply means that this recipient can never be sent this message.

    Servers also answer RCPT with 5xx for a bad sender, a ban on relaying or a spent quota. Someone
    can mend those, so the message must be kept.
    """
    if enhanced := _ENHANCED_STATUS.match(reply):
        return enhanced[1] in _BAD_RECIPIENT or enhanced[1] in _TOO_LARGE
    if at_recipient:
        return code in (550, 551, 553) and not _NOT_THE_RECIPIENT.search(reply)
    # Outside RCPT, a bare 552 says that the message is too large.
    return code == 552 and not _NOT_THE_RECIPIENT.search(reply)
