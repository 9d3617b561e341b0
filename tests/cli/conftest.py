import asyncio
import json
import os
from types import SimpleNamespace

import pytest

from ontick.services.cli.main import main
from support.cli import shared_stack, workers_joined


@pytest.fixture(scope="module")
def live(servers, tmp_path_factory):
    with shared_stack(servers, tmp_path_factory.mktemp("cli")) as stack:
        asyncio.run(workers_joined(stack))
        yield stack


class Terminal:
    """Runs commands in this process, where each follows the last far sooner than in a shell."""

    def __init__(self, org, capsys):
        self.org = org
        self._capsys = capsys

    def __call__(self, *words, status=0):
        returned = main(words)
        out, err = self._capsys.readouterr()
        assert returned == status, out + err
        return SimpleNamespace(out=out, err=err, lines=out.splitlines())

    def json(self, *words, status=0):
        return json.loads(self(*words, "--json", status=status).out)

    def apply(self, *jobs, flags=(), status=0, **sections):
        """Job n is on line n + 1 of the file, counting from 1."""
        rest = "".join(f"{key}: {json.dumps(value)}\n" for key, value in sections.items())
        with open("f.yaml", "w") as file:
            file.write("jobs:\n" + "".join(f"- {json.dumps(job)}\n" for job in jobs) + rest)
        return self("apply", "f.yaml", *flags, status=status)

    def definitions(self):
        return [job["definition"] for job in self.json("jobs")]


@pytest.fixture
def terminal_on(monkeypatch, tmp_path, capsys):
    def terminal_on(stack, org="default"):
        monkeypatch.chdir(tmp_path)
        for name in os.environ.keys() - stack.env.keys():
            if name.startswith("ONTICK_"):
                monkeypatch.delenv(name)
        for name, value in (stack.env | {"ONTICK_ORG": org}).items():
            monkeypatch.setenv(name, value)
        return Terminal(org, capsys)

    return terminal_on


@pytest.fixture
def ontick(live, terminal_on):
    return terminal_on(live, next(live.free_orgs))
