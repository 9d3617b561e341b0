"""`ontick up` on a data folder that has been through trouble."""

import json
import shutil

import psycopg
import pytest

from ontick.infra.kafka import producer
from ontick.infra.settings import Settings
from ontick.infra.topics import open_topics
from support.hung import losing_markers, write
from support.stack import until

pytestmark = [pytest.mark.soak, pytest.mark.timeout(1800)]


def succeeded(home):
    with psycopg.connect(home.addresses()["ONTICK_DATABASE_URL"]) as database:
        query = "select job_id from ontick.runs where status = 'succeeded' order by created_at"
        return [job_id for (job_id,) in database.execute(query)]


async def test_an_older_copy_of_kafka_with_a_hung_transaction_needs_no_help(home, tmp_path):
    home.env["ONTICK_PARTITIONS"] = "1"
    names = ("kept", "lost", "new")
    jobs = [{"id": name, "kind": "task", "handler": "noop"} for name in names]
    (home.project / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    up = home.up()
    home.cli("apply", "jobs.json")
    home.cli("run", "kept", "--wait")
    up.stop(90)

    up = home.up("--infra-only")
    settings = Settings(kafka=home.addresses()["ONTICK_KAFKA"])
    topics = await open_topics(settings)
    async with producer(settings, transactional_id="ontick.scheduler.0") as crashed:
        with losing_markers(settings.kafka):
            lost = ["events", "work", "run-status"]
            await write(crashed, topics, b"never committed", lost=lost, commit=False, header=False)
    up.stop(90)
    shutil.copytree(home.data / "kafka", tmp_path / "copy")

    up = home.up()
    home.cli("run", "lost", "--wait")
    await until(lambda: succeeded(home) == ["kept", "lost"])
    up.stop(90)

    shutil.rmtree(home.data / "kafka")
    shutil.copytree(tmp_path / "copy", home.data / "kafka")
    home.up()
    home.cli("run", "new", "--wait")
    await until(lambda: succeeded(home) == ["kept", "new"])
