"""A large projection database, made quickly: SQL multiplies rows that the projector wrote."""

from ontick.services.simulator.workers import Behaviour
from support.projections import START, Story

JOB = "job"
ERROR = 'column "refunded_at" does not exist'


async def seed(projection):
    """One job, with a run that succeeded, one that failed and one that is held."""
    story = Story(START)
    story.put(JOB, "dataset", cron="@hourly")
    story.until("01:30")
    story.behave(JOB, Behaviour(error=ERROR))
    story.until("02:30")
    story.do("org.put", settings={"licensed": False})
    story.until("04:30")
    await projection.take(story)


def of_job(jobs):
    """Jobs take turns, so that no two runs of one job share a page, as in a real history."""
    return f"'job-' || n % {jobs}"


async def multiply(connection, table, numbers, **expressions):
    """Copies the table's first row for each `n` in the range, with these columns changed."""
    columns = await connection.fetchval(
        "select array_agg(attname order by attnum) from pg_attribute "
        "where attrelid = $1::text::regclass and attnum > 0 and not attisdropped",
        f"ontick_data.{table}",
    )
    expressions = {"ordinal": "ordinal + n + 1"} | expressions
    values = ", ".join(expressions.get(name, f"original.{name}") for name in columns)
    await connection.execute(
        f"insert into ontick_data.{table} select {values} "
        f"from (select * from ontick_data.{table} limit 1) original, "
        f"generate_series({numbers.start}, {numbers.stop - 1}, {numbers.step}) n"
    )


async def add_jobs(connection, jobs):
    await multiply(connection, "jobs", range(jobs), job_id=of_job(jobs), ordinal="ordinal")


async def add_runs(connection, table, numbers, jobs):
    await multiply(
        connection,
        table,
        numbers,
        job_id=of_job(jobs),
        run_id="run_id || '-' || n",
        ordinal="(1::bigint << 40) + n",
        place="place + n",
        created_at="created_at + n * interval '1 second'",
    )
