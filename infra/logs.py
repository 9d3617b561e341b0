"""Logs on standard error, as text or as JSON lines. Pass details as `extra={...}`."""

import logging
from datetime import UTC, datetime

import msgspec

from .settings import Settings

_BUILT_IN = {*logging.makeLogRecord({}).__dict__, "message", "asctime", "color_message"}
# These narrate every retry and rebalance; the roles log what those mean. httpx logs whole URLs,
# which can hold secrets.
_LIBRARY_LEVELS = {
    "aiokafka": logging.CRITICAL,
    "faust": logging.ERROR,
    "mode": logging.ERROR,
    "sqlglot": logging.ERROR,
    "httpx": logging.WARNING,
    "httpcore": logging.WARNING,
}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC)
        level, message = record.levelname.lower(), record.getMessage()
        details = {key: value for key, value in vars(record).items() if key not in _BUILT_IN}
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            line = {"at": at, "level": level, "logger": record.name, "message": message} | details
            line |= {"traceback": trace} if trace else {}
            return msgspec.json.encode(line, enc_hook=str).decode()
        pairs = "".join(f" {key}={value}" for key, value in details.items())
        return f"{at:%Y-%m-%dT%H:%M:%SZ} {level} {message}{pairs}" + (f"\n{trace}" if trace else "")


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("ontick").setLevel(settings.log_level.upper())
    for name, level in _LIBRARY_LEVELS.items():
        logging.getLogger(name).setLevel(level)
    if settings.log_level == "debug":
        for name in ("aiokafka", "faust"):
            logging.getLogger(name).setLevel(logging.INFO)
