"""The warehouse kinds on a real scheduler, projector and worker."""

import json
import secrets
import signal
from datetime import timedelta

import pytest
from msgspec.json import encode

from ontick.events.work import Leave
from ontick.infra.kafka import producer
from ontick.infra.topics import open_topics
from support.stack import Stack, delete_topics, new_database, until
from support.warehouse import ENDLESS
from support.worker_live import Org

# Where an archive is held, each time by a lock that the test has: in SQL, or in a trigger.
HOLDS = {
    "choosing": None,
    "copying": "trigger hold before insert on {name}_copy for each row when (new.id = 4)",
    "storing": "constraint trigger hold after insert on {name}_copy initially deferred"
    " for each row when (new.id = 6)",
    "marking": "trigger hold before update of deleted_at on {name} for each row when (new.id = 3)",
    "committing": "constraint trigger hold after update of deleted_at on {name} initially deferred"
    " for each row",
}
HOLDS["reporting"] = HOLDS["committing"]
CONTENT = "id, md5(note)"
RETRIED = {"retries": 1, "retry_delay_seconds": 0}


@pytest.fixture(scope="module")
def live(servers, tmp_path_factory):
    with new_database(servers.database_url) as url:
        stack = Stack(servers.kafka, url, tmp_path_factory.mktemp("warehouse"))
        stack.serve("scheduler", "projector")
        yield stack
        stack.close()
        delete_topics(servers.kafka, stack.prefix)


@pytest.fixture
async def org(live, postgres, duck):
    """Its connections are named for their dialects."""
    name = f"org-{secrets.token_hex(4)}"
    (live.dir / "ontick.toml").write_text(
        "".join(
            f'[orgs.{name}.connections.{db.dialect}]\nurl = "{db.url}"\n' for db in (postgres, duck)
        )
    )
    async with live.client(org=name) as client:
        made = Org(live, name, client)
        await made.send("agent.put", agent={"id": "default", "offline_wait_seconds": 600})
        yield made
    for process in live.processes[1:]:
        process.reap()


async def kill(org, worker):
    """Then says that it is gone, which spares the test the wait for its heartbeats."""
    worker_id = (await org.row("workers"))["worker"]
    worker.kill()
    topics = await open_topics(org.stack.settings)
    async with producer(org.stack.settings) as sender:
        await sender.send_and_wait(
            topics.name("commands"),
            encode(Leave(org=org.name, worker=worker_id)),
            partition=topics.partition_of(org.name),
        )


def sessions(postgres, condition):
    return postgres.value(
        f"select count(*) from pg_stat_activity where datname = current_database() and {condition}"
    )


async def test_a_worker_killed_at_each_step_of_an_archive(org, postgres):
    def marked(name):
        return postgres.rows(
            f"select {CONTENT} from {name} where deleted_at is not null order by 1"
        )

    def archived(name):
        return postgres.rows(f"select {CONTENT} from {name}_copy order by 1")

    postgres.do("""create function hold() returns trigger language plpgsql
        as 'begin perform pg_advisory_xact_lock_shared(tg_argv[0]::int); return new; end'""")
    for name, trigger in HOLDS.items():
        # Three of these rows fill a batch.
        postgres.do(f"""
            create table {name}(id int primary key, placed date, note text, deleted_at timestamptz);
            create table {name}_copy(id int, placed date, note text);
            insert into {name} select i, '2020-01-01', repeat(i::text, 3000000)
            from generate_series(1, 6) g(i)""")
        job = {"kind": "archive", "source": "postgres", "connection": "postgres", "keep_days": 1}
        job |= {"source_table": name, "table": f"{name}_copy", "date_field": "placed"}
        if trigger:
            lock = 2 if name == "reporting" else 1
            postgres.do(f"create {trigger.format(name=name)} execute function hold({lock})")
        else:
            job["condition"] = "pg_advisory_xact_lock_shared(1)::text = ''"
        await org.put(name, job | RETRIED)

    with postgres.session() as gate:
        gate.execute("select pg_advisory_lock(1), pg_advisory_lock(2)")
        worker = await org.worker()
        runs = {name: await org.run(name) for name in HOLDS}
        await until(lambda: sessions(postgres, "wait_event = 'advisory'") == len(HOLDS))
        for name in HOLDS:
            postgres.do(f"""insert into {name} values (7, '2020-01-01', 'late');
                update {name} set note = 'changed' where id in
                    (select id from {name} where id in (2, 5) for update skip locked)""")
        # One run commits its marks, and is killed before it can say so.
        worker.send_signal(signal.SIGSTOP)
        gate.execute("select pg_advisory_unlock(2)")
        await until(lambda: marked("reporting"))
        await kill(org, worker)
        await until(lambda: not sessions(postgres, "wait_event = 'advisory'"))

    assert [len(archived(name)) for name in HOLDS] == [0, 0, 0, 6, 6, 6]
    assert [len(marked(name)) for name in HOLDS] == [0, 0, 0, 0, 0, 6]
    assert marked("reporting") == archived("reporting")

    await org.worker()
    for name, run_id in runs.items():
        run = await org.ended(run_id)
        rest = 1 if name == "reporting" else 7
        assert (run["status"], run["attempt"], run["row_count"]) == ("succeeded", 2, rest)
        assert marked(name) == archived(name) and len(marked(name)) == 7


@pytest.mark.parametrize("ending", ["canceled", "failed"])
async def test_a_canceled_or_killed_refresh_leaves_the_old_table(org, postgres, duck, ending):
    async def start(db, sql):
        await org.put(
            db.dialect, {"kind": "dataset", "table": "out"}, sql=sql, connection=db.dialect
        )
        return await org.run(db.dialect)

    async def refresh(number):
        for db in (postgres, duck):
            run = await org.ended(await start(db, f"select {number}::bigint as n"))
            assert (run["status"], run["row_count"]) == ("succeeded", 1)

    def assert_whole(number):
        for db in (postgres, duck):
            assert (db.tables(), db.column("select n from out")) == (["out"], [number])

    worker = await org.worker()
    await refresh(1)
    runs = [await start(db, ENDLESS[db.dialect]) for db in (duck, postgres)]
    await org.row("runs", run_id=runs[0], status="running")
    await until(lambda: sessions(postgres, "wait_event = 'PgSleep'"))
    if ending == "canceled":
        for run_id in runs:
            await org.send("run.cancel", run_id=run_id)
    else:
        await kill(org, worker)
        await org.worker()
    assert [(await org.ended(run_id))["status"] for run_id in runs] == [ending] * 2
    await until(lambda: not sessions(postgres, "wait_event = 'PgSleep'"))
    assert_whole(1)
    await refresh(2)
    assert_whole(2)


async def test_quality_results_reach_the_view_by_run_date(org, postgres, duck):
    await org.worker()
    rules = [{"type": "not_null", "column": "total"}, {"type": "change", "max_percent": 60}]
    job = {"kind": "quality", "time_slice": {"days": 1}, "rules": rules, "run_on_create": False}
    sql = "select total from orders where day >= '${rd}' and day < ${rdEnd}"
    for db in (postgres, duck):
        db.do("""create table orders as select day::date as day, total from (values
            ('2020-03-01', 5), ('2020-03-01', 7), ('2020-03-02', 9), ('2020-03-02', null),
            ('2020-03-03', 1), ('2020-03-03', 2), ('2020-03-03', 3), ('2020-03-03', 4)
            ) t(day, total)""")
        await org.put(db.dialect, job, sql=sql, connection=db.dialect)
        span = {"from": "2020-03-02", "to": "2020-03-04"}
        started = await org.send("job.backfill", job_id=db.dialect, **span)
        runs = [await org.ended(run_id) for run_id in started.run_ids]
        assert [run["error"] for run in runs] == [
            None,
            "1 of 2 quality rules failed. not_null(total): 1 row with NULL",
            "1 of 2 quality rules failed. change: 4 rows against 2 before (+100.0%), 60% allowed",
        ]

        found = await org.rows("quality_results", job_id=db.dialect)
        found.sort(key=lambda row: row["run_date"])
        assert [row["run_id"] for row in found] == [run["run_id"] for run in runs]
        assert [(row["run_date"].day, row["row_count"], row["passed"]) for row in found] == [
            (1, 2, True),
            (2, 2, False),
            (3, 4, False),
        ]
        assert found[0]["run_date_end"] - found[0]["run_date"] == timedelta(days=1)
        [column] = json.loads(found[1]["columns"])
        facts = [column[fact] for fact in ("name", "nulls", "distinct", "minimum", "maximum")]
        assert facts == ["total", 1, 1, "9", "9"]
        assert [(r["rule"], r["passed"], r["count"]) for r in json.loads(found[1]["rules"])] == [
            ("not_null(total)", False, 1),
            ("change", True, 2),
        ]


async def test_a_pipeline_is_backfilled_in_parallel_and_then_runs_live(org, duck):
    await org.worker()
    duck.do("""create table orders as
        select date '2020-03-01' + (i % 6)::int as day, i as total from range(12) t(i)""")
    sql = "select day, sum(total) as total from orders group by 1"
    model = {"kind": "model", "published": True, "refresh": "incremental", "time_column": "day"}
    stale = {"type": "freshness", "column": "day", "max_age_seconds": 60, "severity": "warn"}
    check = {"kind": "quality", "rules": [stale], "run_on_create": False}
    await org.put("check", check, sql="from orders where day < ${rdEnd}", connection="duckdb")
    await org.put("daily", model, sql=sql, connection="duckdb", needs=["check"])
    await org.put("all", {"kind": "pipeline"}, steps=["check", "daily"], time_slice={"days": 1})

    span = {"from": "2020-03-02", "to": "2020-03-04"}
    started = await org.send("job.backfill", job_id="all", parallel=3, **span)
    assert [(await org.ended(each))["status"] for each in started.run_ids] == ["succeeded"] * 3
    assert duck.rows("from daily order by 1") == duck.rows(f"{sql} order by 1")[:3]
    assert all("rules warned" in run["note"] for run in await org.rows("runs", job_id="check"))

    assert (await org.ended(await org.run("all")))["status"] == "succeeded"
    assert duck.rows("from daily order by 1") == duck.rows(f"{sql} order by 1")


async def test_a_load_waits_for_its_file_and_then_takes_it(org, duck, tmp_path):
    with (org.stack.dir / "ontick.toml").open("a") as settings:
        settings.write(f'[orgs.{org.name}.files.drops]\nurl = "file://{tmp_path}"\n')
    await org.worker()
    load = {"kind": "load", "files": "drops", "pattern": "${rd:%Y%m%d}.csv", "settle_seconds": 0}
    await org.put("sales", load, connection="duckdb", wait_seconds=600)
    [run_id] = (await org.send("job.run", job_id="sales", run_date="2020-03-04")).run_ids

    async def is_waiting():
        return await org.rows("runs", run_id=run_id, status="pending", attempt=2)

    await until(is_waiting)
    (tmp_path / "draft").write_text("id\n7\n")
    (tmp_path / "draft").rename(tmp_path / "20200304.csv")
    assert (await org.ended(run_id))["note"] == "Loaded 1 file"
    assert duck.rows("from sales") == [(7, "20200304.csv")]
