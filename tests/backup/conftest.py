import pytest

from support.backups import empty_stack


@pytest.fixture
def new(servers, tmp_path):
    with empty_stack(servers, tmp_path / "new") as stack:
        yield stack


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my backups" / "ontick"
