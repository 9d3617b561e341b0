import json
import signal

import pytest

from support.cli import task
from support.stack import until


def test_run_waits_for_the_end_of_even_the_quickest_run(ontick):
    # With no SQL, it has ended in the transaction that answers the command.
    ontick.apply({"id": "signal", "kind": "datagroup"}, task("count", "count"))
    assert ontick.json("run", "signal", "--wait")["status"] == "succeeded"
    assert ontick("run", "count", "--wait").out.endswith(": 42 rows\n")


def test_a_listing_shows_the_command_just_before_it(ontick):
    ontick.apply(task("job"))
    for _ in range(5):
        (run_id,) = ontick.json("run", "job")["run_ids"]
        assert ontick.json("runs", "job")[0]["run_id"] == run_id
    newest = ontick("runs", "--limit", "2")
    assert len(newest.lines) == 3
    assert "newest 2" in newest.err


def test_a_failed_run_is_exit_status_1_and_its_error_stays_text(ontick):
    ontick.apply(task("job", "fail", params={"text": "[bold]no\x1b[2J"}))
    for printed in (ontick("run", "job", "--wait", status=1), ontick("runs", "--status", "failed")):
        assert r"ValueError: [bold]no\x1b[2J" in printed.out


def test_a_rejection_is_exit_status_1(ontick):
    ontick.apply(task("nightly"))
    assert "not_found" in ontick("run", "nightli", "--wait", status=1).err
    assert ontick.json("run", "nightli", status=1)["code"] == "not_found"
    assert "did you mean 'nightly'?" in ontick("runs", "nightli", status=1).err
    assert "no run 'x'" in ontick("rerun", "x", status=1).err
    assert "neither" in ontick("cancel", "x y", status=1).err
    assert ontick("pause", "absent", "nightly", status=1).lines == ["Paused nightly."]


def test_pause_resume_transfer_and_delete(ontick):
    ontick.apply(task("a", cron="0 3 29 2 *"), task("b"))
    ontick("pause", "a", "b")
    assert [line.count("Paused (inactive)") for line in ontick("jobs").lines] == [0, 1, 1]
    ontick("resume", "a", "--no-catch-up")
    ontick("transfer", "a", "--actor", "ana")
    ontick("delete", "b")
    (job,) = ontick.json("jobs")
    assert (job["owner"], job["next_run_text"][4:]) == ("ana", "29 Feb, 03:00 UTC")
    assert ontick("runs", "b").lines == ["No runs of b."]
    assert ontick.json("jobs", "--kind", "model") == ontick.json("jobs", "zz") == []


def test_backfill_includes_its_last_day_and_rerun_keeps_the_dates(ontick):
    ontick.apply(task("job", cron="0 6 * * *", time_slice={"days": 1}, active=False))
    done = ontick("backfill", "job", "--from=2024-02-28", "--to=2024-03-01", "--wait", "--json")
    runs = [json.loads(line) for line in done.lines]
    assert [run["scheduled_for"][5:10] for run in runs] == ["02-28", "02-29", "03-01"]
    again = ontick.json("rerun", runs[1]["run_id"], "--wait")
    assert again["run_id"] != runs[1]["run_id"]
    assert (again["run_date"][5:10], again["run_date_end"][5:10]) == ("02-28", "02-29")
    assert "1,000" in ontick("backfill", "job", "--from", "2001-01-01", status=1).err


def test_run_takes_a_date_and_rerun_keeps_a_full_refresh(ontick):
    ontick.apply(task("dated"), {"id": "undated", "kind": "datagroup"})
    run = ontick.json("run", "dated", "--run-date", "2024-05-06", "--wait")
    assert run["run_date"] == "2024-05-06T00:00:00Z"
    (run_id,) = ontick.json("run", "undated", "--full-refresh")["run_ids"]
    assert ontick.json("rerun", run_id, "--wait")["full_refresh"]


def test_the_queue_gives_reasons_and_cancel_takes_a_run_or_a_job(ontick):
    ontick.apply(task("held", metered=True), settings={"max_parallel": 0})
    first, *others = (ontick.json("run", "held")["run_ids"][0] for _ in range(3))
    assert "Parallel run limit reached" in ontick("queue").lines[1]
    assert "first 1 of 3" in ontick("queue", "--limit", "1").err
    assert first in ontick("cancel", first).out
    assert [run["run_id"] for run in ontick.json("queue")] == others
    assert ontick.json("cancel", "held")["run_ids"] == others
    assert ontick("queue").out.startswith("Nothing is waiting")


async def test_waiting_ends_with_status_1_when_the_run_is_canceled(live):
    org = {"ONTICK_ORG": next(live.free_orgs)}
    live.cli("apply", "-", input=json.dumps({"jobs": [task("job", "hang")]}), env=org)
    waiting = live.start("run", "job", "--wait", env=org)
    await until(lambda: "is running" in waiting.log)
    live.cli("cancel", "job", "--actor", "ana", env=org)
    await until(lambda: not waiting.alive)
    assert waiting.returncode == 1
    assert "canceled by ana" in waiting.log


async def test_watch_prints_each_change_and_stops_quietly_on_ctrl_c(live):
    org = {"ONTICK_ORG": next(live.free_orgs)}
    live.cli("apply", "-", input=json.dumps({"jobs": [task("job")]}), env=org)
    as_json, as_text = live.start("watch", "--json", env=org), live.start("watch", "job", env=org)
    await until(lambda: "Watching" in as_json.log and "Watching" in as_text.log)
    live.cli("run", "job", env=org)
    for watcher in (as_json, as_text):
        await until(lambda watcher=watcher: "succeeded" in watcher.log)
        watcher.send_signal(signal.SIGINT)
        await until(lambda watcher=watcher: not watcher.alive)
        assert watcher.returncode == 130
    statuses = ["pending", "queued", "running", "succeeded"]
    assert [json.loads(line)["status"] for line in as_json.log.splitlines()[1:]] == statuses
    assert [line.split()[3] for line in as_text.log.splitlines()[1:]] == statuses


def test_a_run_is_given_parameters_and_shows_them(ontick):
    ontick.apply(task("job"))
    given = ["n=5", "zip=00123", 'code="7"', 'ids=[1, "a"]', "on=true", "q=a=b\x1b", "blank="]
    shown = (
        'params {"n": 5, "zip": "00123", "code": "7", "ids": [1, "a"], "on": true,'
        ' "q": "a=b\\u001b", "blank": ""}'
    )
    flags = [word for each in given for word in ("--param", each)]
    assert ontick("run", "job", "--wait", *flags).lines[1] == f"  {shown}"
    (run,) = ontick.json("runs", "job")
    assert run["params"] == json.loads(shown.removeprefix("params"))
    assert '"zip": "00123"' in ontick("runs", run["run_id"]).lines[2]
    assert "params {" in ontick("runs", "job").lines[1]
    for unclear in ("version=1.10", "regions=[eu,us]", "region"):
        with pytest.raises(SystemExit):
            ontick("run", "job", "--param", unclear)
