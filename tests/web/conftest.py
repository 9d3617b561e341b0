from pathlib import Path

import pytest
import pytest_asyncio

from support.stack import Stack, delete_topics, new_database
from support.web import STAFFED_ORGS, Site, chromium, new_page, people


def pytest_itemcollected(item):
    """A browser belongs to one event loop, so the tests that share it must share that loop."""
    if not {"person", "page"}.isdisjoint(item.fixturenames):
        item.add_marker(pytest.mark.asyncio(loop_scope="session"), append=False)


@pytest.fixture(scope="module")
def site_stack(servers, tmp_path_factory):
    with new_database(servers.database_url) as url:
        stack = Stack(servers.kafka, url, tmp_path_factory.mktemp("site"))
        yield stack
        stack.close()
        delete_topics(servers.kafka, stack.prefix)


@pytest.fixture(scope="module")
def site(site_stack):
    site_stack.env["ONTICK_TICK_SECONDS"] = "0.2"
    (site_stack.dir / "ontick.toml").write_text(
        f'[connections.default]\nurl = "duckdb:///warehouse.duckdb"\norgs = {STAFFED_ORGS}\n'
    )
    site_stack.serve("scheduler", "projector")
    handlers = Path(__file__).with_name("handlers.py")
    site_stack.worker("--import", handlers, *(f"--org={org}" for org in STAFFED_ORGS))
    made = Site(site_stack)
    made.wait_ready()
    return made


@pytest_asyncio.fixture(loop_scope="session")
async def person(site):
    async with people(site) as make:
        yield make


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with chromium() as started:
        yield started


@pytest_asyncio.fixture(loop_scope="session")
async def page(browser, site):
    async with new_page(browser, site.url) as opened:
        yield opened
