import shutil

import pytest

from support.up import Home


@pytest.fixture
def home(tmp_path):
    made = Home(tmp_path / "home")
    yield made
    made.close()
    shutil.rmtree(made.folder)
