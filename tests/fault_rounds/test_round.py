"""A short round with one fault of each kind, and proof that the checker can fail."""

import asyncio
import shutil
from dataclasses import replace

import pytest
from fault_rounds.checker import check
from fault_rounds.harness import play

SEED = 1

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    print(f"seed {SEED}; the logs are in {folder}")
    made = asyncio.run(play(folder, seed=SEED, gap_seconds=1.5))
    for data in [*folder.glob("kafka/*/data"), folder / "postgres/data"]:
        shutil.rmtree(data)
    return made


def test_every_promise_holds_through_a_fault_of_each_kind(played):
    assert played.violations + check(played.evidence) == []
    roles, harms = ("scheduler", "projector", "worker"), ("kill", "freeze", "add", "remove")
    assert {f"{harm} {role}" for harm in harms for role in roles} <= set(played.faults)
    assert {"kill Kafka", "kill one broker", "kill PostgreSQL"} <= set(played.faults)
    assert {"delay a commit", "corrupt snapshots", "delete snapshots"} <= set(played.faults)


def first(records, **equal):
    return next(each for each in records if equal.items() <= each.items())


def lose_an_occurrence(evidence):
    statuses = evidence.topics["run-status"]
    run_id = first(statuses, trigger="schedule")["run_id"]
    statuses[:] = [record for record in statuses if record["run_id"] != run_id]


def double_an_occurrence(evidence):
    statuses = evidence.topics["run-status"]
    statuses.append(first(statuses, trigger="schedule") | {"run_id": "twin"})


def execute_twice(evidence):
    evidence.marks.append(evidence.marks[0])


def execute_with_no_grant(evidence):
    evidence.marks.append((evidence.marks[0][0], 99, 1, 1))


def lose_a_result(evidence):
    evidence.topics["results"].pop()


def answer_twice(evidence):
    evidence.topics["results"].append(evidence.topics["results"][0])


def skip_a_seq(evidence):
    evidence.topics["run-status"].remove(first(evidence.topics["run-status"], seq=2))


def leave_a_run_open(evidence):
    evidence.topics["run-status"].remove(first(evidence.topics["run-status"], status="succeeded"))


def project_twice(evidence):
    evidence.live["job_changes"].append(evidence.live["job_changes"][0])


@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        (lose_an_occurrence, "is lost"),
        (double_an_occurrence, "is doubled"),
        (execute_twice, "executed 2 times"),
        (execute_with_no_grant, "was granted to []"),
        (lose_a_result, "answers: sent"),
        (answer_twice, "answers: sent"),
        (skip_a_seq, "has seq [1, 3"),
        (leave_a_run_open, "never ended"),
        (project_twice, "job_changes, live and rebuilt, differ"),
    ],
)
def test_the_checker_notices(played, tamper, words):
    found = played.evidence
    evidence = replace(
        found,
        topics={name: list(records) for name, records in found.topics.items()},
        live={name: list(rows) for name, rows in found.live.items()},
        marks=list(found.marks),
    )
    tamper(evidence)
    assert any(words in violation for violation in check(evidence))
