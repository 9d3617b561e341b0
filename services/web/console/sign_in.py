"""Signing in with a token, and out again."""

from fastapi import APIRouter, Request, Response

from .. import sessions
from ..backend import Served
from .posting import Form, same_origin_form
from .rendering import SESSION_COOKIE, bare_page, redirect

router = APIRouter()


@router.get("/sign-in")
async def sign_in_page() -> Response:
    return bare_page("sign_in", back="", mistake="")


@router.post("/sign-in")
async def sign_in(request: Request, backend: Served) -> Response:
    form = await same_origin_form(request, 8 * 1024)
    back = form.get("back", "")
    # A whole sign-in link is as good as the token at its end.
    secret = form.get("token", "").strip().rpartition("=")[2]
    token = await backend.ask(sessions.token_of_secret, secret)
    if token is None:
        return bare_page("sign_in", 401, back=back, mistake="That token is unknown, or revoked.")
    backend.rate_limit.spend(token.token_id)
    if earlier := request.cookies.get(SESSION_COOKIE):
        await backend.ask(sessions.close_session, earlier)
    response = redirect(back)
    response.set_cookie(
        SESSION_COOKIE,
        await backend.ask(sessions.open_session, token),
        max_age=int(sessions.SESSION_LIFE.total_seconds()),
        secure="https" in (request.scope["scheme"], request.headers.get("origin", "")[:5]),
        httponly=True,
        samesite="lax",
    )
    return response


@router.post("/sign-out")
async def sign_out(request: Request, backend: Served, _: Form) -> Response:
    await backend.ask(sessions.close_session, request.cookies[SESSION_COOKIE])
    response = redirect("/sign-in")
    response.delete_cookie(SESSION_COOKIE)
    return response
