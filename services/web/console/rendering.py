"""Pages, redirects and the toast that follows one."""

from pathlib import Path
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ....events.run_status import LABELS
from ..backend import backend_of
from ..problems import Problem
from ..sessions import csrf_of
from .toasts import forget_toast, is_own_path, leave_toast, toast_of
from .wording import FILTERS

SESSION_COOKIE = "ontick_session"

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {function.__name__: function for function in FILTERS}
_TEMPLATES.globals["LABELS"] = LABELS


def bare_page(template: str, status: int = 200, /, **values: object) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status)


async def render(
    request: Request, template: str, status: int = 200, /, **values: object
) -> Response:
    """A page for someone who is signed in."""
    token = request.state.token
    (frame,) = await backend_of(request).rows("frame", token.org, token.user)
    toast = toast_of(request)

    def link(**changes: object) -> str:
        query = {**request.query_params, **changes}
        kept = urlencode({name: value for name, value in query.items() if value})
        return quote(request.scope["path"]) + (f"?{kept}" if kept else "")

    common = {
        "token": token,
        "editor": token.has("editor"),
        "csrf": csrf_of(request.cookies[SESSION_COOKIE]),
        "toast": toast,
        "asked": dict(request.query_params),
        "link": link,
    }
    response = bare_page(template, status, **frame | common | values)
    if toast:
        forget_toast(response)
    return response


def redirect(path: str, toast: str = "", *, ok: bool = True, link: str = "") -> Response:
    """Only to a path on this server. A form could name any address, so others go to /."""
    response = RedirectResponse(path if is_own_path(path) else "/", 303)
    if toast:
        leave_toast(response, toast, ok=ok, link=link)
    return response


def problem_page(request: Request, problem: Problem) -> Response:
    if problem.status != 401:
        return bare_page("problem", problem.status, refusal=problem.refusal)
    query = request.scope["query_string"].decode("latin-1")
    back = quote(request.scope["path"]) + (f"?{query}" if query else "")
    return bare_page("sign_in", 401, back=back if request.method == "GET" else "", mistake="")
