"""The line that says what an action did. A cookie carries it over the redirect."""

import re
from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request
from starlette.responses import Response

_COOKIE = "ontick_toast"


def is_own_path(path: str) -> bool:
    return re.fullmatch(r"/\w[!-~]*", path) is not None


def leave_toast(response: Response, text: str, *, ok: bool, link: str) -> None:
    value = urlencode({"text": text[:300], "tone": "good" if ok else "bad", "link": link})
    response.set_cookie(_COOKIE, value, max_age=30, httponly=True)


def toast_of(request: Request) -> dict[str, str]:
    # A request in the background must leave the toast for the page that it was meant for.
    cookie = "" if "x-ontick-live" in request.headers else request.cookies.get(_COOKIE, "")
    toast = dict(parse_qsl(cookie))
    if not is_own_path(link := toast.get("link", "")) or link == request.scope["path"]:
        toast.pop("link", None)
    return toast


def forget_toast(response: Response) -> None:
    response.delete_cookie(_COOKIE)
