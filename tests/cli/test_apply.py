import json
from pathlib import Path

from support.cli import task

QUERY = {"id": "q", "sql": "select 1", "default_agent": "big"}
USES_QUERY = {"id": "uses", "kind": "query", "query": "q"}


def test_applying_a_then_b_then_a_ends_at_a(ontick):
    a, b = task("job", cron="0 2 1 1 *"), task("job", cron="0 3 1 1 *", retries=2)
    assert ontick.apply(a).lines == ["created job job", "1 created."]
    assert ontick.apply(b).lines == ["updated job job: cron, retries", "1 updated."]
    ontick.apply(a)
    assert ontick.definitions() == [a]
    assert ontick.apply(a).lines == ["1 unchanged."]


def test_every_section_is_compared_with_what_is_stored(ontick):
    settings = {
        "license_expires_at": "2999-01-01",
        "build_window": {"start": "2:00", "end": "6:00"},
    }
    sections = {"queries": [QUERY], "agents": [{"id": "big", "users": "admin"}]}
    first = ontick.apply(USES_QUERY, settings=settings, **sections)
    assert first.lines[-1] == "3 created, 1 updated."
    assert ontick.apply(USES_QUERY, settings=settings, **sections).lines == ["4 unchanged."]


def test_the_order_and_the_types_of_parameters_count(ontick):
    ontick.apply(task("job", params={"zz": 1, "a": 2}))
    assert ontick.apply(task("job", params={"zz": 1, "a": 2})).lines == ["1 unchanged."]
    for params in ({"a": 2, "zz": 1}, {"a": 2, "zz": True}):
        assert ontick.apply(task("job", params=params)).lines[0] == "updated job job: params"


def test_a_pause_survives_unless_the_file_says_otherwise(ontick):
    ontick.apply(task("job", active=True))
    ontick("pause", "job")
    assert ontick.apply(task("job")).lines == ["1 unchanged."]
    assert ontick.apply(task("job", active=True)).lines[0] == "updated job job: active"
    assert ontick.json("jobs")[0]["active"]


def test_a_dependency_can_be_turned_round(ontick):
    ontick.apply(task("a"), task("b", after_any="a"), task("c", after_any="b"))
    turned = [task("a", after_any="b"), task("b", after_any="c"), task("c")]
    ontick.apply(*turned)
    assert ontick.definitions() == turned


def test_a_passing_cycle_through_a_job_outside_the_file_is_no_obstacle(ontick):
    ontick.apply(task("x"), task("y", after_any="x"), task("out", after_any="y"), task("z"))
    wanted = [task("x", after_any="out"), task("y", after_any="z")]
    ontick.apply(*wanted)
    assert ontick.definitions()[1:3] == wanted


def test_a_lasting_cycle_through_a_job_outside_the_file_is_rejected(ontick):
    ontick.apply(task("x"), task("out", after_any="x"))
    done = ontick.apply(task("x", after_any="out"), status=1)
    assert done.err.startswith("f.yaml:2: job x: after_any: makes a cycle: x after out after x")


def test_one_mistake_sends_nothing(ontick):
    done = ontick.apply(task("good"), task("bad", cron="* * *"), status=1)
    assert done.err.startswith("f.yaml:3: job bad: cron: expected 5 fields")
    assert ontick.definitions() == []


def test_mistakes_that_only_show_against_what_is_stored_send_nothing(ontick):
    ontick.apply(task("uses"))
    done = ontick.apply(task("good"), USES_QUERY, task("far", agent="defualt"), status=1)
    assert done.err.splitlines() == [
        "f.yaml:3: job uses: kind: is task, and cannot change: delete the job, or use another id",
        f"f.yaml:3: job uses: query: there is no query 'q' in org {ontick.org}",
        f"f.yaml:4: job far: agent: there is no agent 'defualt' in org {ontick.org}; "
        "did you mean 'default'?",
        "Nothing was sent.",
    ]
    assert ontick.definitions() == [task("uses")]


def test_jobs_that_are_saved_but_will_not_run_get_a_warning(ontick):
    broken = {"id": "d", "kind": "dataset", "sql": "select 1; select 2"}
    first, second, third = ontick.apply(task("t", after_any="typo"), broken).err.splitlines()
    assert first == "warning: f.yaml:2: job t: after_any: there is no job 'typo' to come after"
    assert second.startswith("warning: f.yaml:3: job d: sql: must be one query, not 2")
    assert third.startswith("warning: f.yaml:3: job d: connection: ")


def test_a_dry_run_says_what_a_prune_then_does(ontick):
    ontick.apply(task("keep"), USES_QUERY, queries=[QUERY], agents=[{"id": "big"}])
    before, after = ontick.definitions(), [task("keep", name="Kept"), task("new")]
    assert ontick.apply(*after, queries=[], agents=[], flags=["--prune", "--dry-run"]).lines == [
        "would update job keep: name",
        "would create job new",
        "would delete job uses",
        "would delete query q",
        "would delete agent big",
        "1 to create, 1 to update, 3 to delete. Dry run: nothing was sent.",
    ]
    assert ontick.definitions() == before
    changes = ontick.json("apply", "f.yaml", "--prune")
    assert [each["action"] for each in changes] == ["update", "create", *["delete"] * 3]
    assert all(each["result"]["ok"] for each in changes)
    assert ontick.definitions() == after


def test_prune_leaves_alone_other_orgs_and_lists_that_the_file_lacks(ontick):
    other = f"{ontick.org}-other"
    documents = [{"org": other, "jobs": [task("theirs")]}, {"jobs": [task("mine")]}]
    Path("two.json").write_text(json.dumps(documents))
    assert ontick("apply", "two.json").lines[0] == f"created job {other}/theirs"
    Path("agents.yaml").write_text("agents: [{id: big}]")
    assert ontick("apply", "agents.yaml", "--prune").lines[-1] == "1 created."
    assert ontick.apply(flags=["--prune"]).lines == ["deleted job mine", "1 deleted."]
    assert len(ontick.json("jobs", "--org", other)) == 1


def test_prune_refuses_to_delete_what_the_file_uses(ontick):
    ontick.apply(USES_QUERY, queries=[QUERY], agents=[{"id": "big"}])
    done = ontick.apply(USES_QUERY, queries=[], flags=["--prune"], status=1)
    assert "--prune would delete the query 'q'" in done.err


def test_a_rejection_has_its_line_and_holds_back_the_prune(ontick):
    ontick.apply(task("old"), agents=[{"id": "private", "users": ["ana"]}])
    done = ontick.apply(task("new", agent="private"), flags=["--prune"], status=1)
    assert "f.yaml:2: job new: agent: " in done.err
    assert "(forbidden)" in done.err
    assert ontick.definitions() == [task("old")]


def test_an_org_flag_that_the_file_would_ignore_is_refused(ontick):
    done = ontick.apply(task("a"), org=ontick.org, flags=["--org", "staging"], status=1)
    assert "names its own" in done.err
