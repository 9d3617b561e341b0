"""Inside a handler process: turns what a handler returned or raised into the worker's answer."""

import operator
import reprlib
import traceback
from contextlib import suppress
from math import isfinite
from typing import Any

from ....events.json_limits import MAX_DEPTH, output_problem
from .access import AttemptAccess
from .wire import Answer

_MAX_TEXT = 16_384


def returned(token: int, result: Any, access: AttemptAccess) -> Answer:
    if result is None:
        return Answer(token)
    if isinstance(result, dict):
        if problem := _not_json(result) or output_problem(result):
            return Answer(token, error=_bounded(access.secrets.mask(problem)))
        return Answer(token, output=result)
    # operator.index accepts NumPy's integers as well as Python's.
    with suppress(TypeError):
        if not isinstance(result, bool) and 0 <= (count := operator.index(result)) < 2**63:
            return Answer(token, count)
    # A secret that has been shortened could no longer be masked.
    shown = "a secret" if access.secrets.are_in(result) else reprlib.repr(result)
    reason = f"The handler returned {shown}; it must return a row count, a dict or None"
    return Answer(token, error=_bounded(reason))


def raised(token: int, error: BaseException, access: AttemptAccess) -> Answer:
    if isinstance(error, SystemExit):
        reason = f"The handler called sys.exit({'' if error.code is None else repr(error.code)})"
    else:
        reason = "".join(traceback.format_exception_only(error)).strip()
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames))
    reason, trace = map(access.secrets.mask, (reason, trace))
    if len(trace) > 2 * _MAX_TEXT:
        trace = f"{trace[:_MAX_TEXT]}\n…\n{trace[-_MAX_TEXT:]}"
    return Answer(token, error=_bounded(reason), traceback=trace.encode(errors="replace").decode())


def _not_json(value: Any, place: str = "", depth: int = 0) -> str | None:
    """An encoder would turn NaN into null and a date into text, and outputs are never altered."""
    if isinstance(value, dict | list | tuple):
        if depth > MAX_DEPTH:
            return f"The output is more than {MAX_DEPTH} levels deep"
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(value, dict) and type(key) is not str:
                return f"The output{place} has a key of the type {type(key).__name__}, not str"
            if problem := _not_json(item, f"{place}[{key!r}]", depth + 1):
                return problem
        return None
    if value is None or type(value) in (str, int, bool):
        return None
    if type(value) is float:
        return None if isfinite(value) else f"The output{place} is {value}, which JSON cannot hold"
    return (
        f"The output{place} has the type {type(value).__name__}, which JSON cannot hold: "
        "give a str, int, float, bool, list, dict or None"
    )


def _bounded(text: str) -> str:
    return text[:_MAX_TEXT].encode(errors="replace").decode()
