"""`ontick simulate`: its files, its virtual world, and what it prints."""

import io
import json
import re
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest

from ontick.services.cli.main import main
from support.sim import job

PAGE = Path(__file__).parents[2] / "docs/guides/simulate.md"
HEAD = "start: 2027-03-01T00:00:00Z\nend: 2027-03-01T01:00:00Z\n"


@pytest.fixture
def simulate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def simulate(content, *flags, file="s.yaml", status=0):
        Path(file).write_bytes(content if isinstance(content, bytes) else content.encode())
        returned = main(["simulate", file, *flags])
        out, err = capsys.readouterr()
        assert returned == status, err
        return json.loads(out) if flags else SimpleNamespace(out=out, err=err)

    return simulate


def scenario(*steps, **keys):
    span = {"start": "2027-03-01T00:00:00Z", "end": "2027-03-01T01:00:00Z"}
    return json.dumps(span | {"steps": steps} | keys, indent=1)


def put(job_id, **fields):
    return {"command": {"type": "job.put", "job": job(job_id, **fields)}}


def run(job_id, at="00:00:00"):
    return {"at": f"2027-03-01T{at}Z", "command": {"type": "job.run", "job_id": job_id}}


def clock(records, field):
    return [each[field] and each[field][11:-1] for each in records]


def test_the_manuals_example_prints_what_the_manual_shows(simulate):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL))
    assert simulate(blocks["yaml"]).out == blocks["text"]


def test_json_has_every_list_even_when_nothing_happens(simulate):
    names = ["runs", "statuses", "skips", "notifications", "results", "jobs", "agent_uptime"]
    assert simulate(HEAD, "--json") == {name: [] for name in names}


def test_the_clock_ticks_at_both_ends(simulate):
    steps = {"behave": {"job_id": "a", "seconds": 0}}, put("a", cron="* * * * *")
    found = simulate(scenario(*steps), "--json")
    assert clock(found["runs"], "finished_at")[::60] == ["00:00:00", "01:00:00"]
    assert len(found["statuses"]) == 61 * 4
    assert found["jobs"][0]["next_run_text"] == "Mon 1 Mar, 01:01 UTC"


def test_a_century_of_idle_time_is_passed_over(simulate):
    found = simulate(scenario(put("a", cron="@yearly"), end="2127-03-01"), "--json")
    assert [each["status"] for each in found["runs"]] == ["succeeded"] * 100


def test_in_an_instant_reports_come_first_then_steps_then_the_tick(simulate):
    cancel = {"at": "2027-03-01T00:30:00Z", "command": {"type": "job.cancel", "job_id": "a"}}
    steps = {"behave": {"job_id": "a", "seconds": 1800}}, cancel, put("a", cron="0,30 0 * * *")
    found = simulate(scenario(*steps), "--json")
    assert [each["status"] for each in found["runs"]] == ["succeeded", "succeeded"]


def test_a_behaviour_replaces_the_last_for_attempts_that_start_later(simulate):
    first = {"behave": {"job_id": "a", "seconds": 100, "error": "boom"}}
    second = {"at": "2027-03-01T00:00:05Z", "behave": {"job_id": "a", "row_count": 7}}
    runs = simulate(scenario(put("a"), first, run("a"), run("a"), second), "--json")["runs"]
    assert [(each["duration_seconds"], each["error"], each["row_count"]) for each in runs] == [
        (100, "boom", None),
        (10, None, 7),
    ]


@pytest.mark.parametrize(("how", "lost_at"), [("stop", "00:00:05"), ("crash", "00:00:35")])
def test_a_worker_that_starts_again_is_a_new_one(simulate, how, lost_at):
    at = {"at": "2027-03-01T00:00:05Z"}
    steps = put("a"), run("a"), at | {f"worker_{how}": "w1"}, at | {"worker_start": "w1"}
    runs = simulate(scenario(*steps, run("a", "00:10:00")), "--json")["runs"]
    assert [each["error"] for each in runs] == ["Worker lost", None]
    assert clock(runs, "finished_at") == [lost_at, "00:10:10"]


def test_a_step_can_apply_a_file_beside_the_scenario(simulate):
    Path("trial").mkdir()
    Path("trial/jobs.yaml").write_text(json.dumps({"jobs": [job("a", cron="30 * * * *")]}))
    found = simulate(scenario({"apply": "jobs.yaml"}), "--json", file="trial/s.json")
    assert clock(found["runs"], "started_at") == ["00:30:00"]


def test_rejections_are_shown_and_steps_with_no_effect_are_pointed_out(simulate):
    steps = run("ghost"), {"command": {}}, {"behave": {"job_id": "typo"}}, run("a", "09:00:00")
    done = simulate(scenario(*steps))
    assert "job.run REJECTED (not_found)" in done.out
    for words in ("1 step after the end", "dead-lettered", "names 'typo'"):
        assert words in done.err


def test_an_error_text_cannot_drive_the_terminal(simulate, capsys):
    error = "\x1b[2J\x9b\u202e é\n"
    content = scenario(put("a"), {"behave": {"job_id": "a", "error": error}}, run("a"))
    assert r"failed: \x1b[2J\x9b\u202e é\n" in simulate(content).out
    main(["simulate", "s.yaml", "--json"])
    out = capsys.readouterr().out
    assert not {"\x1b", "\x9b", "\u202e"} & set(out)
    assert json.loads(out)["runs"][0]["error"] == error


def test_json_stays_json_on_a_stream_that_is_not_utf_8(simulate):
    error = "é — 🙂"
    behave = {"behave": {"job_id": "a", "error": error}}
    Path("s.json").write_text(scenario(put("a"), behave, run("a")))
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii")) as stream:
        main(["simulate", "s.json", "--json"])
    assert json.loads(stream.buffer.getvalue())["runs"][0]["error"] == error


@pytest.mark.parametrize("file", ["s.json", "s.yaml"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same(simulate, file, encoding):
    content = scenario(put("a"), run("a"))
    saved = content.replace("\n", "\r\n").encode(encoding)
    assert simulate(saved, "--json", file=file) == simulate(content, "--json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "s.yaml: expected one scenario, found none"),
        ("start: [", "s.yaml:"),
        ("- 1", "s.yaml:1: must be an object"),
        ("start: 2027-03-01", "end: is required"),
        ("start: 01/03/2027\nend: 2027-03-02", "s.yaml:1: start: '01/03/2027' is not a time"),
        ("start: 2027-03-02\nend: 2027-03-01", "s.yaml:2: end: is before start"),
        ("jobs: []", "looks like an apply file"),
        (HEAD + "step: []", "s.yaml:3: step: unknown field; did you mean 'steps'?"),
        (HEAD + "steps:\n- at: 2027-03-01", "s.yaml:4: steps.0: needs one of command"),
        (HEAD + "steps:\n- {worker_stop: w1, worker_start: w1}", "needs a step of its own"),
        (HEAD + "steps:\n- worker_crash: w2", "there is no worker 'w2'"),
        (HEAD + "steps:\n- behave: {job_id: a, seconds: -1}", "steps.0.behave.seconds"),
        (HEAD + "steps:\n- apply: gone.yaml", "gone.yaml: No such file"),
        (HEAD + "workers: [{id: a}, {id: a}]", "'a' is already taken"),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(simulate, content, message):
    done = simulate(content, status=1)
    assert message in done.err
    assert done.out == ""
