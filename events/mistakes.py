"""Turns pydantic's errors into messages that name the field and the fix."""

from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .fields import FieldError

_NO_TIME_ZONE = (
    "schedules are in UTC, because a local zone skips or doubles a run twice a year; "
    "the org's timezone setting is for display"
)
_PLAIN = {
    "missing": "is required",
    "string_type": "must be text (in YAML, put it in quotes)",
    "tuple_type": "must be a list",
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "model_attributes_type": "must be an object",
}


class Mistake(NamedTuple):
    path: tuple[str | int, ...]
    reason: str

    @property
    def field(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def message(self) -> str:
        return f"{self.field}: {self.reason}" if self.path else self.reason


def mistakes(error: ValidationError, model: type[BaseModel]) -> list[Mistake]:
    """Unknown fields come first: a misspelt name is also why the right one is missing."""
    details = error.errors(include_url=False, include_input=False)
    details.sort(key=lambda detail: detail["type"] != "extra_forbidden")
    return [_explain(detail, model) for detail in details]


def nearest(word: str, known: list[str]) -> str:
    """A suggestion to append to a message, or the choices if nothing is close."""
    close = get_close_matches(word[:100].strip().lower(), known, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"expected one of {', '.join(known)}"


def _explain(detail: ErrorDetails, model: type[BaseModel]) -> Mistake:
    path, holder = _walk(detail["loc"], model)
    context = detail.get("ctx", {})
    match detail["type"]:
        case "extra_forbidden" if path[-1] == "timezone" and "cron" in holder.model_fields:
            return Mistake(path, _NO_TIME_ZONE)
        case "extra_forbidden":
            known = [field.alias or name for name, field in holder.model_fields.items()]
            return Mistake(path, f"unknown field; {nearest(str(path[-1]), known)}")
        case "value_error" if isinstance(cause := context["error"], FieldError):
            return Mistake((*path, cause.field), str(cause))
        case "value_error":
            return Mistake(path, str(context["error"]))
        case "union_tag_not_found":
            return Mistake((*path, context["discriminator"].strip("'")), "is required")
        case "union_tag_invalid":
            tags = context["expected_tags"].replace("'", "").split(", ")
            reason = f"{context['tag'][:60]!r} is unknown; {nearest(context['tag'], tags)}"
            return Mistake((*path, context["discriminator"].strip("'")), reason)
        case kind:
            return Mistake(path, _PLAIN.get(kind) or detail["msg"].replace("Input should", "must"))


def _walk(
    location: tuple[str | int, ...], model: type[BaseModel]
) -> tuple[tuple[str | int, ...], type[BaseModel]]:
    """The path as the user wrote it, with no union tags, and the model that holds its end."""
    path: list[str | int] = []
    holder, choices, keyed = model, [model], False
    for part in location:
        if keyed or isinstance(part, int):
            keyed = False
        elif len(choices) > 1:
            choices = [choice for choice in choices if _is_tagged(choice, part)]
            continue
        elif choices:
            holder = choices[0]
            annotation = getattr(holder.model_fields.get(part), "annotation", None)
            choices, keyed = _models_in(annotation), get_origin(annotation) is dict
        path.append(part[:100] if isinstance(part, str) else part)
    return tuple(path), holder


def _is_tagged(model: type[BaseModel], tag: str) -> bool:
    return any(get_args(field.annotation) == (tag,) for field in model.model_fields.values())


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if get_origin(annotation) is Annotated:
        return _models_in(get_args(annotation)[0])
    if get_origin(annotation) is None and isinstance(annotation, type):
        return [annotation] if issubclass(annotation, BaseModel) else []
    return [model for argument in get_args(annotation) for model in _models_in(argument)]
