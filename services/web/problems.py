"""Requests that are answered with an error."""

from msgspec import Struct

STATUS_OF = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "conflict": 409,
    "too_large": 413,
    "invalid": 422,
    "invalid_cron": 422,
    "invalid_definition": 422,
    "rate_limited": 429,
    "internal": 500,
    "unavailable": 503,
}


class Refusal(Struct, kw_only=True):
    """The body of an error. A rejected command's result has these fields too."""

    ok: bool = False
    code: str
    message: str
    field: str | None = None
    # Set if the command may or may not have been taken. It is safe to send again under this id.
    command_id: str | None = None


class Problem(Exception):
    def __init__(
        self, code: str, message: str, field: str | None = None, command_id: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = STATUS_OF[code]
        self.refusal = Refusal(code=code, message=message, field=field, command_id=command_id)

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": "1"} if self.status in (429, 503) else {}
