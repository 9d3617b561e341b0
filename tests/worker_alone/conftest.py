import pytest

from support.worker import open_desk


@pytest.fixture
async def desk(stack):
    async with open_desk(stack.settings) as opened:
        yield opened
