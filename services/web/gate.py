"""Every request passes here first. All but a few paths need a token, before anything else."""

import logging
import time

from prometheus_client import Counter, Histogram
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from . import sessions
from .api.answers import Json
from .backend import backend_of
from .console.rendering import SESSION_COOKIE, problem_page
from .problems import Problem
from .tokens import Token

log = logging.getLogger(__name__)

_OPEN_PATHS = ("/healthz", "/openapi.json", "/sign-in")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_REQUESTS = Counter("ontick_http_requests", "HTTP requests answered", ["route", "status"])
_SECONDS = Histogram("ontick_http_request_seconds", "Time until the answer starts", ["route"])


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, began, answered = Request(scope), time.monotonic(), False

        async def answer(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if location := headers.get("location"):
                    # Behind a proxy, the scheme and host that this server sees are not the user's.
                    headers["location"] = location.removeprefix(str(request.base_url)[:-1])
                _record(scope, message["status"], time.monotonic() - began)
            await send(message)

        try:
            path = scope["path"]
            if path not in _OPEN_PATHS and not path.startswith("/static/"):
                await _admit(request)
            await self._app(scope, receive, answer)
        except Exception as error:
            if not isinstance(error, Problem):
                log.exception("a request failed", extra={"route": _route(scope)})
                error = Problem("internal", "something went wrong; the server's log has the cause")
            if not answered:
                await _refusal(request, error)(scope, receive, answer)


def _is_api(request: Request) -> bool:
    return bool(request.scope["path"].split("/")[1:2] == ["api"])


async def _admit(request: Request) -> None:
    token = request.state.token = await _authenticate(request)
    backend_of(request).rate_limit.spend(token.token_id)
    match request.scope["path"].split("/"):
        case ["", "api", _, "orgs", org, *_] if org != token.org:
            # The message is the same whether or not that org exists, so that it reveals nothing.
            raise Problem("forbidden", f"this token is for the org {token.org!r} alone")


async def _authenticate(request: Request) -> Token:
    # The API never reads the cookie, so no other site can have a browser call it.
    if _is_api(request):
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        find, need = sessions.token_of_secret, "send a valid token: Authorization: Bearer TOKEN"
    else:
        secret = request.cookies.get(SESSION_COOKIE, "")
        find, need = sessions.token_of_session, ""
    if secret and (token := await backend_of(request).ask(find, secret)):
        return token
    raise Problem("unauthorized", need)


def _refusal(request: Request, problem: Problem) -> Response:
    response = (
        Json(problem.refusal, problem.status)
        if _is_api(request)
        else problem_page(request, problem)
    )
    response.headers.update(problem.headers)
    return response


def _route(scope: Scope) -> str:
    """The route's pattern. The real path and query are not logged: they may hold a secret."""
    return str(getattr(scope.get("route"), "path", "other"))


def _record(scope: Scope, status: int, seconds: float) -> None:
    route = _route(scope)
    _REQUESTS.labels(route, status).inc()
    _SECONDS.labels(route).observe(seconds)
    token_id = getattr(scope.get("state", {}).get("token"), "token_id", None)
    log.debug("answered", extra={"route": route, "status": status, "token_id": token_id})
