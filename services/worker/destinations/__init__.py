"""Where reports go."""

from collections.abc import Sequence

from ....infra.settings import Settings
from ....infra.undelivered import Undelivered
from ..extras import missing_extra
from .base import FileDestination, MessageDestination
from .folder import Folder
from .mail import Mail
from .slack import Slack
from .webhook import Webhook


def open_destination(
    settings: Settings, org: str, name: str, to: Sequence[str]
) -> FileDestination | MessageDestination:
    """Checks all that can be known without connecting. Raises Undelivered."""
    destination = settings.destination(org, name)
    if destination is None:
        raise Undelivered(f"this worker has no such destination for the org {org}", "setup")
    match destination.scheme:
        case "file":
            return Folder(destination, settings.base_dir)
        case "mailto":
            return Mail(destination, settings, to)
        case "slack":
            return Slack(destination, settings.base_dir, to)
        case "sftp":
            _require("sftp")
            from .sftp import Sftp

            return Sftp(destination, settings.base_dir)
        case "s3":
            _require("s3")
            from .s3 import S3

            return S3(destination, settings.base_dir)
        case _:
            return Webhook(destination, settings.base_dir)


def _require(extra: str) -> None:
    if message := missing_extra(extra, extra.upper()):
        raise Undelivered(message, "setup")
