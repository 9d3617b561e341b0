import pytest

from support.worker import fake_scheduler


@pytest.fixture
async def scheduler(stack):
    async with fake_scheduler(stack.settings) as opened:
        yield opened
