"""Reads a posted form, and refuses one that another site made the browser send."""

import hmac
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request

from ..limits import MAX_FORM_BYTES, read_body
from ..problems import Problem
from ..sessions import csrf_of
from .rendering import SESSION_COOKIE


async def same_origin_form(request: Request, limit: int) -> dict[str, str]:
    if _is_cross_origin(request):
        raise Problem("forbidden", "this form was sent from another site")
    body = await read_body(request, limit)
    try:
        fields = parse_qsl(
            body.decode(), keep_blank_values=True, errors="strict", max_num_fields=200
        )
    except ValueError:
        raise Problem(
            "invalid", "the form must be URL-encoded UTF-8, of up to 200 fields"
        ) from None
    return dict(fields)


def _is_cross_origin(request: Request) -> bool:
    # Browsers send Sec-Fetch-Site only over HTTPS and to loopback; elsewhere there is Origin.
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


async def _signed_form(request: Request) -> dict[str, str]:
    form = await same_origin_form(request, MAX_FORM_BYTES)
    expected = csrf_of(request.cookies[SESSION_COOKIE])
    if not hmac.compare_digest(form.get("csrf", "").encode(), expected.encode()):
        raise Problem(
            "forbidden", "this form is from another session: reload the page and try again"
        )
    return form


Form = Annotated[dict[str, str], Depends(_signed_form)]
