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
from urllib.parse import unquote

import aiosmtplib

from .delivery_settings import Smtp, split_url
from .undelivered import Undelivered, tls_context, unreachable

# Headers go out as written here. Python's own folding decodes any `=?…?=` that it finds in a
# user's text, and before 3.11.10 let the line breaks inside it through.
_POLICY = SMTPUTF8.clone(refold_source="none", cte_type="7bit")
_MAILBOX = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_PEER = "the SMTP server"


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
    """`to` holds results of `mailbox`."""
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
    """Returns those whom the server would not take. Raises Undelivered for any other failure."""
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
        # The message has been taken, whatever becomes of the goodbye.
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=1)
        return {to: _rejection(to, reply.code, reply.message) for to, reply in refused.items()}
    except aiosmtplib.SMTPRecipientsRefused as error:
        return {
            each.recipient: _rejection(each.recipient, each.code, each.message)
            for each in error.recipients
        }
    except aiosmtplib.SMTPDataError as error:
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
    return aiosmtplib.SMTP(
        hostname=url.hostname,
        port=url.port or (465 if implicit else 587 if username else 25),
        username=username or None,
        password=password or None,
        use_tls=implicit,
        start_tls={"required": True, "if_offered": None, "never": False}[starttls],
        tls_context=tls_context(base_dir, smtp.ca_file),
        timeout=smtp.timeout_seconds,
    )


def _rejection(what: str, code: int, reply: str) -> Undelivered:
    message = f"{_PEER} refused {what}: {code} {one_line(reply)}"
    if code < 500:
        return Undelivered(message, "transient")
    # Servers hold a missing login or a ban on relaying against the recipient, who is blameless.
    ours = code in (530, 535, 538) or re.search("relay|authenticat", reply, re.IGNORECASE)
    return Undelivered(message, "setup" if ours else "refused")
