import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from ontick.events.intake import RESET_RECORD, TICK_RECORD, validate
from ontick.events.schemas import documents
from ontick.infra.topics import RETENTION_DAYS
from ontick.services.manifest import load

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "docs/schemas"
DOCUMENTS = documents()


def accepts(command):
    return Draft202012Validator(DOCUMENTS[f"commands/{command['type']}.json"]).is_valid(command)


def test_the_published_files_are_those_of_the_models():
    published = {
        path.relative_to(PUBLISHED).as_posix(): json.loads(path.read_text("utf-8"))
        for path in PUBLISHED.rglob("*.json")
    }
    current = json.loads(json.dumps(DOCUMENTS))
    drifted = [name for name in published | current if published.get(name) != current.get(name)]
    assert drifted == [], "run: python -m ontick.events.schemas docs/schemas"


def test_each_is_a_json_schema():
    for name in DOCUMENTS.keys() - {"asyncapi.json"}:
        Draft202012Validator.check_schema(json.loads(json.dumps(DOCUMENTS[name])))


def test_the_asyncapi_document_has_every_public_topic():
    channels = DOCUMENTS["asyncapi.json"]["channels"]
    assert channels.keys() == RETENTION_DAYS.keys() - {"snapshots", "receipts"}
    for channel in channels.values():
        for message in channel["messages"].values():
            assert message["payload"]["schema"]["$ref"].removeprefix("./") in DOCUMENTS


@pytest.mark.parametrize("validator", [Draft202012Validator, Draft7Validator])
def test_the_asyncapi_document_accepts_a_workers_claim(validator):
    channel = DOCUMENTS["asyncapi.json"]["channels"]["commands"]
    payload = channel["messages"]["worker.report"]["payload"]
    assert payload["schemaFormat"] == "application/schema+json;version=draft-2020-12"
    is_valid = validator(DOCUMENTS[payload["schema"]["$ref"].removeprefix("./")]).is_valid
    report = {"type": "worker.report", "org": "acme", "worker": "w-7"}
    assert is_valid(report | {"claims": [["r2", 1]]})
    assert not is_valid(report | {"claims": [["r2", 1, 2]]})


def test_real_commands_conform():
    commands = [
        *load(ROOT / "services/demo/jobs.yaml"),
        *map(json.loads, (TICK_RECORD, RESET_RECORD)),
    ]
    assert [command for command in commands if not accepts(command)] == []


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"notify": "ana@example.com", "after_any": None},
        {"run_date": "2026-11-02"},
        {"cron": None, "name": None},
        {"name": "x" * 1001},
        {"time_slice": {"days": 0}},
        {"retrys": 1},
        {"retries": -1},
        {"retries": 1001},
        {"timeout_seconds": 0},
        {"id": "a b"},
        {"kind": "tsk"},
        {"missed": "never"},
    ],
    ids=lambda fields: str(fields)[:40],
)
def test_the_schema_and_the_scheduler_agree(fields):
    command = {"type": "job.put", "job": {"id": "a", "kind": "task", "handler": "noop"} | fields}
    assert accepts(command) == (not isinstance(validate(command), list))
