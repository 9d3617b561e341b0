from ontick.infra.settings import Connection, Settings
from support.up import ROOT


def test_the_manual_names_every_setting():
    page = (ROOT / "docs/reference/settings.md").read_text()
    names = {*Settings.model_fields, *Connection.model_fields} - {"config"}
    assert [name for name in names if f"`{name}`" not in page and f"`[{name}" not in page] == []
