"""What every attempt's last update goes through, whatever its kind."""

from ...events.json_limits import output_problem
from ...events.work import Update, clip
from .attempt_log import AttemptLog
from .secret_values import Secrets

HOLDS_A_SECRET = "The output holds a secret or a connection's password, so it was not recorded"


def masked(text: str | None, secrets: Secrets) -> str | None:
    return text and clip(secrets.mask(text))


def finished(update: Update, secrets: Secrets, log: AttemptLog | None) -> Update:
    """Closes the log, and makes the update fit to leave the worker."""
    if update.output is not None:
        problem = output_problem(update.output) or (
            secrets.are_in(update.output) and HOLDS_A_SECRET
        )
        if problem:
            update.status, update.error, update.output = "failed", problem, None
    update.error = masked(update.error, secrets)
    update.note = masked(update.note, secrets)
    if log is not None:
        log.close()
        if update.status != "succeeded":
            update.log_tail = log.last_lines() or None
    return update
