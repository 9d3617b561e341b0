"""A read of one job costs what that job has, not what its org has."""

from ontick.projections.sql import statements
from support import bulk

JOBS, ROWS = 2000, 20_000
JOURNALS = ("job_changes", "skipped_occurrences", "notifications", "command_results")
VIEWS = ("jobs", "runs", "run_history", "run_transitions", *JOURNALS)


def rows_read(node):
    own = node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
    below = sum(map(rows_read, node.get("Plans", ())))
    return below + (own * node["Actual Loops"] if "Relation Name" in node else 0)


async def test_saving_a_job_does_not_scan_its_org_on_a_plan_made_while_it_was_empty(db):
    await db.writer.execute(f"prepare take as {statements('store.sql')['take_jobs']}")
    await db.writer.execute("execute take ('default', '{job-7}')")
    await bulk.seed(db)
    await bulk.add_jobs(db.reader, JOBS)

    plan = await db.writer.fetchval(
        "explain (analyze, format json) execute take ('default', '{job-7, absent}')"
    )
    root = plan[0]["Plan"]
    assert root["Actual Rows"] == 1
    assert rows_read(root) < 10


async def test_reads_of_one_job_and_of_the_head_of_the_queue_scan_little(db):
    async def cost(query, *args):
        assert await db.reader.fetch(query, *args), query
        plan = await db.reader.fetchval(f"explain (analyze, format json) {query}", *args)
        return rows_read(plan[0]["Plan"])

    await bulk.seed(db)
    await bulk.add_jobs(db.reader, JOBS)
    for index, table in enumerate(("succeeded_runs", "unsuccessful_runs", "open_runs")):
        await bulk.add_runs(db.reader, table, range(index * ROWS, (index + 1) * ROWS), JOBS)
    await db.reader.execute(
        "insert into ontick_data.quality_results select org, job_id, ordinal, created_at, run_id, "
        "1, run_date, null, '{}' from ontick_data.succeeded_runs"
    )
    for table in JOURNALS:
        await bulk.multiply(db.reader, table, range(ROWS), job_id=bulk.of_job(JOBS))
    await db.reader.execute("analyze")

    costs = {
        view: await cost(f"select * from ontick.{view} where org = 'default' and job_id = 'job-7'")
        for view in (*VIEWS, "quality_results")
    }
    costs["queue"] = await cost(statements("reads.sql")["queue"], "default", 100, 0)
    assert {name: rows for name, rows in costs.items() if rows > 200} == {}
