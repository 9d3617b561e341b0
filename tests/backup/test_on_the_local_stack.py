"""The manual's steps for `ontick up`, as a user types them."""

import json

import pytest

from support.stack import until
from support.up import Home


@pytest.mark.soak
async def test_a_lost_data_folder_is_restored_with_more_partitions(tmp_path):
    home = Home(tmp_path)
    try:
        (home.project / "jobs.yaml").write_text("jobs: [{id: hello, kind: task, handler: noop}]")
        up = home.up()
        home.cli("apply", "jobs.yaml")
        home.cli("run", "hello", "--wait")
        home.cli("token", "create", "--name", "dashboard")
        await until(lambda: "succeeded" in home.cli("runs"))
        before = json.loads(home.cli("runs", "--json"))
        assert "2 tokens" in home.cli("backup", "~/backup")
        assert "--infra-only" in home.cli("restore", "~/backup", expect=1)
        up.stop(60)
        home.data.rename(tmp_path / "lost")

        up = home.up("--infra-only")
        assert "to 6 partitions" in home.cli("restore", "~/backup", "--partitions", "6")
        up.stop(60)
        home.up()
        await until(lambda: "succeeded" in home.cli("runs"))
        [after] = json.loads(home.cli("runs", "--json"))
        assert [after | {"ordinal": 0}] == [run | {"ordinal": 0} for run in before]
        assert "dashboard" in home.cli("token", "list")
        home.cli("run", "hello", "--wait")
        assert "another log" in home.cli("backup", "~/backup", expect=1)
    finally:
        home.close()
