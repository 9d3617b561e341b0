"""The web role with each thing that it needs taken away."""

import asyncio
import re

from ontick.infra.local.broker import Kafka
from ontick.infra.local.database import Postgres
from support.stack import Stack, running, until
from support.web import Site, people, task


async def test_it_says_what_is_down_and_recovers(tmp_path):
    with running(Kafka(tmp_path / "kafka"), Postgres(tmp_path / "postgres")) as (kafka, postgres):
        stack = Stack(kafka.address, postgres.url, tmp_path / "work")
        try:
            site = Site(stack)
            site.wait_ready()
            async with people(site) as person:
                await ride_out(site, await (await person()).sign_in(), kafka, postgres)
        finally:
            stack.close()


async def ride_out(site, ana, kafka, postgres):
    def says(response, words):
        return response.status_code == 503 and words in response.text

    # With no scheduler, Kafka keeps the command, and its id is the way to learn its result.
    form = ana.post("/new-query", id="early", sql="select 1")
    unanswered, page = await asyncio.gather(ana.send(task("a")), form)
    assert says(page, "Sent, but not confirmed.") and "Not saved" not in page.text
    assert says(unanswered, "no scheduler answered")
    services = site.stack.serve("scheduler", "projector")

    async def answered():
        retry = task("a") | {"command_id": unanswered.json()["command_id"]}
        return (await ana.send(retry)).is_success and (await ana.get("jobs/a")).is_success

    async def runs():
        return (await ana.read("runs"))["items"]

    await until(answered)
    assert len((await ana.read("job-changes"))["items"]) == 1
    assert (await ana.post("/new-query", id="early", sql="select 1")).status_code == 303

    postgres.stop()
    for response in (await ana.get("jobs"), await ana.get("/jobs"), await ana.send(task("b"))):
        assert says(response, "PostgreSQL is not answering") and "127.0.0.1" not in response.text
    assert (await ana.http.get(f"{ana.api}/jobs")).status_code == 401
    postgres.start()
    await until(answered)

    kafka.kill()
    form = ana.post("/new-query", id="q", sql="select 'typed with care'")
    asked = (ana.send(task("c")), ana.get("run-statuses"), ana.get("forecast"), form)
    run, *responses = await asyncio.gather(ana.post("/jobs/a/run"), *asked)
    assert says(run, "Sent, but not confirmed.")
    assert all(says(response, "Kafka") for response in responses)
    assert "typed with care" in responses[-1].text
    assert (await ana.get("/jobs/a")).status_code == 200
    kafka.start()
    await until(answered, timeout=180)
    command_id = re.search(r'name="command_id" value="(\w+)"', run.text)[1]
    pressed = [await ana.post("/jobs/a/run", command_id=command_id) for _ in range(2)]
    (run,) = await until(runs)
    assert {each.headers["location"] for each in pressed} == {f"/runs/{run['run_id']}"}

    # An edit is written over what the views show, which may now be old.
    services.kill()
    await site.stack.sql("update ontick_data.progress set checked_at = now() - interval '1 hour'")
    edit = await ana.post("/queries/early", sql="select 2")
    assert edit.status_code == 422 and "could undo a newer change" in edit.text

    async with ana.http.stream("GET", f"{ana.api}/run-statuses", headers=ana.bearer):
        assert await asyncio.to_thread(site.web.stop) == 0
    assert "a request failed" not in site.web.log and "never retrieved" not in site.web.log
