import pytest

from support.stack import Stack, delete_topics, new_database
from support.web import STAFFED_ORGS, Site, chromium, people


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
    site_stack.worker(*(f"--org={org}" for org in STAFFED_ORGS))
    made = Site(site_stack)
    made.wait_ready()
    return made


@pytest.fixture
async def person(site):
    async with people(site) as make:
        yield make


@pytest.fixture
async def page(site):
    async with chromium(site.url) as opened:
        yield opened
