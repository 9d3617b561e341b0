"""`ontick.toml` as people save it."""

import pytest

from ontick.infra.errors import OntickError
from ontick.infra.settings import load_settings

CLEAN = 'kafka = "127.0.0.1:1"\nactor = "José"\n[connections.a]\nurl = "duckdb:///a.duckdb"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "ontick.toml"
        path.write_bytes(text.encode())
        return load_settings({"ONTICK_CONFIG": str(path), "ONTICK_DATA": str(tmp_path)})

    return load


@pytest.mark.parametrize("text", ["\ufeff" + CLEAN, CLEAN.replace("\n", " \r\n"), CLEAN.rstrip()])
def test_it_reads_the_same_however_it_was_saved(load, text):
    assert load(text) == load(CLEAN)
    assert load(text).actor == "José"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"```toml\n{CLEAN}```\n", "remove the ``` lines"),
        (CLEAN.replace("= ", "=\xa0"), "no-break space"),
        (CLEAN.replace("url", "uri"), "did you mean 'url'"),
    ],
)
def test_a_mistake_is_named(load, text, reason):
    with pytest.raises(OntickError, match=f"ontick.toml: .*{reason}"):
        load(text)
