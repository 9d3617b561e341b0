"""A short round, one with a fault of every kind, and proof that the checker can fail."""

import asyncio
import shutil
from dataclasses import replace

import pytest
from fault_rounds.checker import check
from fault_rounds.harness import play

SEED = 1

SHORT_ROUND = [
    "crash Kafka in a transaction",
    "cut off scheduler",
    "kill scheduler",
    "kill worker",
    "kill projector",
    "kill PostgreSQL",
    "delay a commit",
]

pytestmark = [pytest.mark.server, pytest.mark.timeout(1800)]


def play_in(folder, **options):
    print(f"seed {SEED}; the logs are in {folder}")
    made = asyncio.run(play(folder, seed=SEED, **options))
    for data in [*folder.glob("kafka/*/data"), folder / "postgres/data"]:
        shutil.rmtree(data)
    return made


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    replicas = {"scheduler": 2, "projector": 1, "worker": 2, "pool": 1}
    folder = tmp_path_factory.mktemp("faults")
    return play_in(folder, only=SHORT_ROUND, brokers=1, replicas=replicas, gap_seconds=0.5)


@pytest.mark.slow(150)
def test_every_promise_holds_through_a_short_round(played):
    assert played.violations + check(played.evidence) == []
    assert set(played.faults) == set(SHORT_ROUND)


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_every_promise_holds_through_a_fault_of_each_kind(tmp_path):
    played = play_in(tmp_path, gap_seconds=1.5)
    assert played.violations + check(played.evidence) == []
    roles, harms = ("scheduler", "projector", "worker"), ("kill", "freeze", "add", "remove")
    assert {f"{harm} {role}" for harm in harms for role in roles} <= set(played.faults)
    assert {"kill Kafka", "kill one broker", "kill PostgreSQL"} <= set(played.faults)
    assert {"delay a commit", "corrupt snapshots", "delete snapshots"} <= set(played.faults)
    assert {"fill a broker's disk", "cut a broker off from the others"} <= set(played.faults)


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


def leave_a_transaction_open(evidence):
    evidence.blocked["work", 0] = True


def stop_a_partition(evidence):
    statuses = evidence.topics["run-status"]
    statuses[:] = [each for each in statuses if (each["job_id"], each["_partition"]) != ("gate", 1)]


def start_a_step_early(evidence):
    step = first(evidence.topics["run-status"], job_id="bottom", status="succeeded")
    evidence.marks.sort(key=lambda mark: mark[0] != step["run_id"])


def double_a_step(evidence):
    statuses = evidence.topics["run-status"]
    statuses.append(first(statuses, job_id="left", status="succeeded") | {"run_id": "twin"})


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
        (leave_a_transaction_open, "hangs on partition 0 of work"),
        (stop_a_partition, "partition 1 ran nothing"),
        (start_a_step_early, "started before what it needs"),
        (double_a_step, "has the steps"),
    ],
)
def test_the_checker_notices(played, tamper, words):
    found = played.evidence
    evidence = replace(
        found,
        topics={name: list(records) for name, records in found.topics.items()},
        live={name: list(rows) for name, rows in found.live.items()},
        marks=list(found.marks),
        blocked=dict(found.blocked),
    )
    tamper(evidence)
    assert any(words in violation for violation in check(evidence))
