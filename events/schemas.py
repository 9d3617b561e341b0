"""JSON Schemas and an AsyncAPI document, made from the models.

`python -m ontick.events.schemas docs/schemas` writes them.
"""

import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import BeforeValidatorFunctionSchema, TaggedUnionSchema

from .commands import COMMAND_TYPES
from .fields import Blankable, OneOrMany
from .log import AnyEntry
from .records import DeadLetter, Notification, Result, RunStatus, Skip
from .run_logs import LogChunk
from .times import parse_time
from .work import AnyWorkerMessage, Orders, PoolHeartbeat, Provision

Schema = dict[str, Any]


class _Tick(msgspec.Struct, tag_field="type", tag="clock.tick"):
    """Makes the partition's scheduler look at what is due. Its time is the broker's timestamp."""

    v: int = 1


class _Reset(msgspec.Struct, tag_field="type", tag="clock.reset"):
    """Sets the partition's time back to the broker's, after a clock that ran ahead."""

    v: int = 1


class _Topic(NamedTuple):
    holds: str
    key: str | None
    record: str | None


_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_RECORDS: dict[str, Any] = {
    "result": Result,
    "run-status": RunStatus,
    "notification": Notification,
    "skip": Skip,
    "dead-letter": DeadLetter,
    "orders": Orders,
    "provision": Provision,
    "event-log-entry": AnyEntry,
    "log-chunk": LogChunk,
}
_TOPICS = {
    "commands": _Topic("Commands, workers' messages and clock ticks.", "org", None),
    "results": _Topic("One result for each user command.", "org", "result"),
    "events": _Topic("Every decision: the source of truth.", "org", "event-log-entry"),
    "run-status": _Topic("The whole run, each time it changes.", "org/job_id", "run-status"),
    "notifications": _Topic("Changes in jobs' health.", "org/job_id", "notification"),
    "work": _Topic("Assignments, grants and stop orders for workers.", "org/agent", "orders"),
    "provisioning": _Topic("Orders to start and stop elastic agents.", "org/agent", "provision"),
    "dead-letters": _Topic("Records that are not commands at all.", None, "dead-letter"),
    "logs": _Topic("What each attempt wrote. Workers write it.", "org", "log-chunk"),
}


class InputSchemas(GenerateJsonSchema):
    """Describes what the validators accept, which is more than their fields' types say."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        # Pydantic leaves a bound under its own name when a validator comes before it.
        made = super().generate_inner(schema)
        return {_BOUNDS.get(key, key): value for key, value in made.items()}

    def function_before_schema(self, schema: BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        strict = super().function_before_schema(schema)
        function: object = schema["function"]["function"]
        if function is OneOrMany.func:
            return {"anyOf": [strict, strict.get("items", {}), {"type": "null"}]}
        if function is get_args(Blankable)[1].func:
            return strict | {"type": ["string", "null"]}
        if function is parse_time:
            return {"type": "string", "description": "An ISO 8601 date or time; UTC if no offset."}
        return strict

    def tagged_union_schema(self, schema: TaggedUnionSchema) -> JsonSchemaValue:
        # `discriminator` is OpenAPI's keyword, and AsyncAPI gives the name another meaning.
        union = super().tagged_union_schema(schema)
        return {key: value for key, value in union.items() if key != "discriminator"}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def documents() -> dict[str, Schema]:
    """Every document, by its path in the published folder."""
    machinery = (*get_args(AnyWorkerMessage), PoolHeartbeat, _Tick, _Reset)
    commands = {
        name: model.model_json_schema(schema_generator=InputSchemas)
        for name, model in COMMAND_TYPES.items()
    } | {str(model.__struct_config__.tag): _of_struct(model) for model in machinery}
    records = {name: _of_struct(record) for name, record in _RECORDS.items()}
    dialect = {"$schema": InputSchemas.schema_dialect}
    return {"asyncapi.json": _asyncapi([*commands])} | {
        f"{folder}/{name}.json": dialect | schema | {"title": name}
        for folder, schemas in (("commands", commands), ("records", records))
        for name, schema in schemas.items()
    }


def _of_struct(model: Any) -> Schema:
    (root,), parts = msgspec.json.schema_components([model])
    schema: Schema = parts.pop(root["$ref"].rpartition("/")[2]) if "$ref" in root else root
    schema.pop("discriminator", None)
    for part in (schema, *parts.values()):
        # ontick refuses a stored record with a field that it does not know. Other readers need not.
        part.pop("additionalProperties", None)
    for part in parts.values():
        for field in part.get("properties", {}).values():
            field.get("items", field).pop("discriminator", None)
    for field in schema.get("properties", {}).values():
        # Python's end-of-text anchor is no part of JSON Schema's patterns.
        if "pattern" in field:
            field["pattern"] = field["pattern"].replace(r"\Z", "$")
    return _with_portable_tuples(schema | ({"$defs": parts} if parts else {}))


def _with_portable_tuples(schema: Schema) -> Schema:
    """Leaves out a tuple's `"items": false`, which says no more than its `maxItems` does.

    Many validators know only draft 7, in which that keyword allows nothing but an empty array.
    """

    def portable(part: Schema) -> Schema:
        if "maxItems" in part and part.get("items") is False:
            del part["items"]
        return part

    made: Schema = json.loads(json.dumps(schema), object_hook=portable)
    return made


def _payload(path: str) -> Schema:
    # Without a format, AsyncAPI reads a schema as draft 7 of JSON Schema.
    return {
        "schemaFormat": "application/schema+json;version=draft-2020-12",
        "schema": {"$ref": path},
    }


def _asyncapi(commands: list[str]) -> Schema:
    channels, operations = {}, {}
    for name, topic in _TOPICS.items():
        folder, messages = ("records", [topic.record]) if topic.record else ("commands", commands)
        key = {"kafka": {"key": {"type": "string", "description": topic.key}}}
        channels[name] = {
            "address": f"{{prefix}}.{name}",
            "description": topic.holds,
            "parameters": {"prefix": {"default": "ontick"}},
            "messages": {
                message: {"payload": _payload(f"./{folder}/{message}.json")}
                | ({"bindings": key} if topic.key else {})
                for message in messages
            },
        }
        action = "receive" if name in ("commands", "logs") else "send"
        operations[f"{action}-{name}"] = {
            "action": action,
            "channel": {"$ref": f"#/channels/{name}"},
        }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "ontick",
            "version": "1",
            "description": "The scheduler's topics. Read with isolation.level=read_committed, "
            "and tolerate new fields and new enum values.",
        },
        "defaultContentType": "application/json",
        "servers": {"local": {"host": "127.0.0.1:9092", "protocol": "kafka"}},
        "channels": channels,
        "operations": operations,
    }


def write(folder: Path) -> None:
    for name, document in documents().items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    parser = ArgumentParser(description="Writes the JSON Schemas and the AsyncAPI document.")
    parser.add_argument("folder", type=Path)
    write(parser.parse_args().folder)
