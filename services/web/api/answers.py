"""JSON answers, and how the OpenAPI document names them."""

from typing import Any

import msgspec
from starlette.responses import Response

REFERENCE = "#/components/schemas/{name}"
_ENCODER = msgspec.json.Encoder(decimal_format="number")


class Json(Response):
    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return _ENCODER.encode(content)


def content(name: str) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": REFERENCE.format(name=name)}}}}


def answers(model: type) -> dict[int | str, dict[str, Any]]:
    return {200: content(model.__name__)}
