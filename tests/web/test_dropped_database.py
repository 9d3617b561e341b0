"""The web role and the projector wait for a database that is dropped under them."""

import asyncio
from urllib.parse import urlsplit

import httpx

from ontick.infra.local.ports import claim_port
from ontick.infra.postgres import connect
from ontick.infra.runtime import Lifecycle
from ontick.infra.settings import Settings
from ontick.services.web import service, tokens
from support.projections import START, Story, projector, publish
from support.stack import until


async def test_both_wait_and_then_fill_the_new_database(servers, stack, monkeypatch):
    monkeypatch.setattr(service, "_CHECK_SECONDS", 0.1)
    story, life, port = Story(START), Lifecycle(), claim_port()
    story.put()
    await publish(stack.settings, story.journal.entries)
    name = urlsplit(stack.database_url).path[1:]

    async def sign_in():
        async with connect(stack.settings) as connection:
            _, secret = await tokens.make_token(connection, org="default", user="a", role="viewer")
        http.headers["Authorization"] = f"Bearer {secret}"

    async def answers(status):
        url = f"http://127.0.0.1:{port}/api/v1/orgs/default/jobs/job"
        return (await http.get(url)).status_code == status

    async with (
        connect(Settings(database_url=servers.database_url)) as admin,
        httpx.AsyncClient(trust_env=False) as http,
        projector(stack.settings) as projector_health,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(service.web_role("127.0.0.1", port)(stack.settings, life))
        await until(lambda: not life.health.obstacles())
        await sign_in()
        await until(lambda: answers(200))
        await admin.execute(f"drop database {name} with (force)")
        await until(lambda: life.health.obstacles())
        await until(lambda: "does not exist" in str(projector_health.obstacles()))
        assert await answers(503)
        await admin.execute(f"create database {name}")
        await until(lambda: answers(401))
        await sign_in()
        await until(lambda: answers(200))
        life.stop()
