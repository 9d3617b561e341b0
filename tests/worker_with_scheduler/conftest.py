import secrets

import pytest

from support.stack import Stack, delete_topics, new_database, until
from support.worker_live import Org


@pytest.fixture(scope="module")
def live(servers, tmp_path_factory):
    """A scheduler and a projector, which are the stack's first two processes."""
    with new_database(servers.database_url) as url:
        stack = Stack(servers.kafka, url, tmp_path_factory.mktemp("live"))
        stack.serve("scheduler")
        stack.serve("projector")
        yield stack
        stack.close()
        delete_topics(servers.kafka, stack.prefix)


@pytest.fixture
async def org(live):
    name = f"org-{secrets.token_hex(4)}"
    for leftover in ("release", "tally"):
        (live.dir / leftover).unlink(missing_ok=True)
    await until(lambda: live.sql("select 1 from ontick.projection_status"))
    async with live.client(org=name) as client:
        yield Org(live, name, client)
    for process in live.processes[2:]:
        process.reap()
