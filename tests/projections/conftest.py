import pytest

from ontick.infra.postgres import connect
from ontick.infra.settings import Settings
from support.projections import START, Projection, Story


@pytest.fixture
async def db(database_url):
    settings = Settings(database_url=database_url)
    async with connect(settings) as writer, connect(settings) as reader:
        projection = Projection(writer, reader)
        await projection.start()
        yield projection


@pytest.fixture
def story():
    return Story(START)
