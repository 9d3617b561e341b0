"""What `ontick up` promises."""

import json
import os
import signal
import socket
import stat
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import psycopg
import pytest

from ontick.infra.local.ports import claim_port, release_port
from ontick.infra.local.programs import FETCHED_POSTGRES
from support.stack import until
from support.up import family, living

TASKS = """
import pathlib, subprocess, time
import ontick

@ontick.task("linger")
def linger(run):
    detached = subprocess.Popen(["sleep", "600"], start_new_session=True)
    pathlib.Path("lingering").write_text(str(detached.pid))
    time.sleep(600)
"""


def apply(home, *jobs, org="default"):
    (home.project / "jobs.json").write_text(json.dumps({"org": org, "jobs": jobs}))
    home.cli("apply", "jobs.json")


@contextmanager
def usual_ports_taken():
    with ExitStack() as taken:
        # Another test's stack may have claimed one and not yet bound it, and then it is left alone.
        for port in map(claim_port, (9092, 5432, 8420)):
            taken.enter_context(socket.create_server(("127.0.0.1", port)))
            taken.callback(release_port, port)
        yield


def history(home):
    with psycopg.connect(home.addresses()["ONTICK_DATABASE_URL"]) as database:
        query = "select job_id, status from ontick.run_history order by created_at"
        return database.execute(query).fetchall()


@pytest.mark.slow(30)
async def test_a_stack_that_was_killed_comes_back_with_its_data_and_stops_clean(home):
    with usual_ports_taken():
        first = home.up()
    assert stat.S_IMODE((home.data / "ontick.env").stat().st_mode) == 0o600
    before = home.addresses()
    assert f"{before['ONTICK_URL']}/sign-in#token={before['ONTICK_TOKEN']}" in first.log
    apply(home, {"id": "one", "kind": "query", "sql": "select 1"})
    home.cli("run", "one", "--wait")

    refusal = home.cli("up", expect=1)
    assert f"already running on {home.data} (process {first.pid})" in refusal
    assert home.addresses() == before

    orphans = family(first)
    first.kill()
    assert living(orphans)
    second = home.up()
    assert living(orphans) == []
    assert home.addresses() == before
    home.cli("run", "one", "--wait")
    await until(lambda: history(home) == [("one", "succeeded")] * 2)
    jobs = httpx.get(
        f"{home.addresses()['ONTICK_URL']}/api/v1/orgs/default/jobs",
        headers={"Authorization": f"Bearer {before['ONTICK_TOKEN']}"},
        trust_env=False,
    )
    assert jobs.status_code == 200

    processes = family(second)
    second.send_signal(signal.SIGINT)
    assert second.wait(90) == 0
    assert living(processes) == []
    assert not (home.data / "ontick.env").exists()
    assert "Traceback" not in second.log


async def test_it_restarts_what_dies_serves_new_orgs_and_ends_what_tasks_started(home):
    (home.project / "tasks.py").write_text(TASKS)
    # A user's file must not hide the module of the same name from the services.
    (home.project / "uvicorn.py").write_text("raise SystemExit('shadowed')")
    up = home.up("--import", "tasks", "--slots", "2")

    for name in ("postgres", "projector", "worker"):
        dead = home.pid(name)
        os.kill(dead, signal.SIGKILL)
        await until(lambda name=name, dead=dead: home.pid(name) not in (dead, None))
        assert f"{name} exited with status -9" in up.log

    apply(home, {"id": "slow", "kind": "task", "handler": "linger"}, org="acme")
    await until(lambda: "now also serves acme" in up.log)
    await until(lambda: home.pid("worker") is None)
    home.cli("run", "slow", "--org", "acme")
    mark = home.project / "lingering"
    detached = psutil.Process(int(await until(lambda: mark.exists() and mark.read_text())))

    processes = [*family(up), detached]
    up.send_signal(signal.SIGTERM)
    await until(lambda: "Waiting up to" in up.log)
    up.send_signal(signal.SIGTERM)
    assert up.wait(90) == 0
    assert living(processes) == []


@pytest.mark.soak
async def test_runs_wait_for_a_worker_that_is_stopping_or_slow_to_start(home):
    (home.project / "tasks.py").write_text(TASKS)
    first = home.up("--import", "tasks", "--slots", "1")
    slow = {"id": "slow", "kind": "task", "handler": "linger"}
    often = {"id": "often", "kind": "task", "handler": "noop", "cron": "* * * * *", "missed": "all"}
    apply(home, slow)
    home.cli("run", "slow")
    await until((home.project / "lingering").exists)
    apply(home, often)
    assert first.stop(90) == 0

    # This is longer than the 30 s that any restart of the scheduler allows.
    (home.project / "tasks.py").write_text(TASKS + "time.sleep(45)")
    home.up("--import", "tasks")

    def ended():
        statuses = {status for job_id, status in history(home) if job_id == "often"}
        return statuses.isdisjoint({"pending", "queued", "running"}) and statuses

    assert await until(ended) == {"succeeded"}


def test_taken_ports_are_replaced_and_the_database_needs_its_password(home):
    with usual_ports_taken():
        home.up("--infra-only")
    addresses = home.addresses()
    assert addresses.keys() == {"ONTICK_KAFKA", "ONTICK_DATABASE_URL"}
    assert not addresses["ONTICK_KAFKA"].endswith(":9092")
    with psycopg.connect(addresses["ONTICK_DATABASE_URL"]) as database:
        assert database.info.port != 5432
        for setting in ("fsync", "synchronous_commit"):
            assert database.execute(f"show {setting}").fetchone() == ("on",)
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(addresses["ONTICK_DATABASE_URL"], password="wrong")
    listening = {
        connection.laddr.ip
        for name in ("kafka", "postgres")
        for connection in psutil.Process(home.pid(name)).net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}


@pytest.mark.soak
def test_after_a_power_cut_the_old_pids_belong_to_others_who_are_left_alone(home):
    first = home.up("--infra-only")
    with psycopg.connect(home.addresses()["ONTICK_DATABASE_URL"]) as database:
        database.execute("create table kept as select 42 as answer")
    processes = family(first)
    first.kill()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()

    with subprocess.Popen(["sleep", "600"], start_new_session=True) as bystander:
        try:
            for name in ("kafka/kafka.pid", "postgres/postgres.pid", "up.lock"):
                (home.data / name).write_text(str(bystander.pid))
            (home.data / "postgres/data/postmaster.pid").write_text(f"{bystander.pid}\n")
            home.up("--infra-only")
            assert bystander.poll() is None
        finally:
            bystander.kill()
    with psycopg.connect(home.addresses()["ONTICK_DATABASE_URL"]) as database:
        assert database.execute("select answer from kept").fetchone() == (42,)


@pytest.mark.soak
def test_an_interrupted_first_start_leaves_nothing_in_the_way(home):
    first = home.start("up", "--infra-only")
    first.wait_until((home.data / "postgres/data.new/base").exists)
    processes = family(first)
    first.send_signal(signal.SIGINT)
    assert first.wait(90) == 0
    assert living(processes) == []
    assert home.up("--infra-only").stop() == 0


@pytest.mark.soak
def test_it_runs_on_the_programs_that_it_fetches(home):
    home.env["ONTICK_FETCH_PROGRAMS"] = "always"
    first = home.up("--infra-only")
    assert psutil.Process(home.pid("kafka")).exe().startswith(home.env["ONTICK_CACHE"])
    assert first.stop() == 0

    # The machine's own PostgreSQL may be of another version, which could not read this data.
    del home.env["ONTICK_FETCH_PROGRAMS"]
    assert "Fetching" not in home.up("--infra-only").log
    with psycopg.connect(home.addresses()["ONTICK_DATABASE_URL"]) as database:
        assert database.info.server_version // 10_000 == FETCHED_POSTGRES


def test_a_service_that_cannot_start_stops_all_and_says_why(home):
    said = home.cli("up", "--import", "no_such_tasks", expect=1)
    assert "no_such_tasks" in said
    assert list(home.data.glob("*/*.pid")) == []
    assert not (home.data / "ontick.env").exists()


def test_mistakes_are_named_before_anything_starts(home):
    (home.project / "file").touch()
    assert "it is not a folder" in home.cli("up", "--data", "file", expect=1)
    assert "--slots: must be from 1" in home.cli("up", "--slots", "0", expect=2)
    (home.project / "ontick.toml").write_text("tick_secs = 1")
    assert "tick_secs" in home.cli("up", expect=1)
    assert not home.data.exists()
