"""Turns pydantic's errors into messages that name the field and the fix."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .fields import FieldError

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
    """A suggestion to append to a message, or the choices if the word is no misspelling."""
    meant = likely_meant(word, known)
    return f"did you mean {meant!r}?" if meant else f"expected one of {', '.join(known)}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The same suggestion, or nothing, for choices that are too many to list."""
    meant = likely_meant(word, known)
    return f"; did you mean {meant!r}?" if meant else ""


def likely_meant(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` is a misspelling of.

    Names that merely look alike, such as `deleted_at` and `updated_at`, mean different things, and
    a user who took that advice would get a wrong result. So only these differences count: case,
    separators, a plural, a missing `_seconds`, and one slip of the finger.
    """
    typed, slipped = _words(word[:300]), None
    for name in known:
        words = _words(name)
        if _singular(typed) in (_singular(words), _singular(words).removesuffix("second")):
            return name
        if slipped is None and _one_slip_apart(typed, words):
            slipped = name
    return slipped


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def _singular(words: list[str]) -> str:
    return "".join(re.sub(r"(?<=..)s$", "", re.sub(r"ies$", "y", word)) for word in words)


def _one_slip_apart(typed: list[str], words: list[str]) -> bool:
    """One letter added, dropped, changed, or swapped with the next."""
    if len(typed) != len(words):
        return False
    differing = [pair for pair in zip(typed, words, strict=True) if pair[0] != pair[1]]
    if len(differing) != 1:
        return False
    # Another number or initial is another thing: q1 and q2, price_a and price_b, date and rate.
    one, other = differing[0]
    if not (one + other).isalpha() or min(len(one), len(other)) < 2:
        return False
    same = next(n for n in range(len(one) + 1) if one[n : n + 1] != other[n : n + 1])
    one, other = one[same:], other[same:]
    swapped = one[1::-1] + one[2:] == other
    return swapped or (same > 0 and (one[1:] in (other, other[1:]) or one == other[1:]))


def _explain(detail: ErrorDetails, model: type[BaseModel]) -> Mistake:
    path, holder = _walk(detail["loc"], model)
    context = detail.get("ctx", {})
    match detail["type"]:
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
