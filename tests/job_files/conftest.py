import os
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import pytest

from ontick.services.cli.main import main
from ontick.services.manifest.dependencies import link
from ontick.services.manifest.items import refuse
from ontick.services.manifest.project import read_project


class Folder:
    """The working folder, with no settings and no server."""

    def __init__(self, capsys):
        self._capsys = capsys

    def write(self, files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            text = isinstance(content, str)
            Path(name).write_bytes(dedent(content).lstrip().encode() if text else content)
        return self

    def jobs(self, *paths, **options):
        """The jobs that an apply would send, by id, in the order of sending."""
        linked = link(read_project(paths or ["."], org="default", **options).items, {})
        refuse(linked.mistakes)
        return {item.id: item.body for item in linked.items if item.noun == "job"}

    def ontick(self, *words, status=0):
        returned = main(words)
        out, err = self._capsys.readouterr()
        assert returned == status, out + err
        return SimpleNamespace(out=out, err=err.splitlines())


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("ONTICK_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ONTICK_DATA", str(tmp_path / ".data"))
    return Folder(capsys)
