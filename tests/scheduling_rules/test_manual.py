"""The examples on the manual's pages about the rules."""

import re
from pathlib import Path

from ontick.services.manifest import load
from support.sim import Sim

DOCS = Path(__file__).parents[2] / "docs/guides"


def test_the_examples_apply_and_the_loader_starts_its_chain(tmp_path):
    sim = Sim()
    for page in ("admission", "agents", "dependencies"):
        (example,) = re.findall(r"```yaml\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)
        (tmp_path / "example.yaml").write_text(example)
        for command in load(tmp_path / "example.yaml"):
            assert sim.send(command).ok
    sim.run("loaded")
    sim.until("00:35")
    assert sim.runs("job_id") == ["loaded", "orders", "totals", "mail"]
    assert set(sim.runs("status")) == {"succeeded"}


def test_the_pipeline_runs_its_four_jobs_in_order(tmp_path):
    (example,) = re.findall(r"```yaml\n(.*?)```", (DOCS / "pipelines.md").read_text(), re.DOTALL)
    (tmp_path / "example.yaml").write_text(example)
    sim = Sim()
    for command in load(tmp_path / "example.yaml"):
        assert sim.send(command).ok
    sim.until("03:00")
    ended = [job_id for job_id, status in sim.statuses("job_id status") if status == "succeeded"]
    assert ended == ["orders", "orders-check", "revenue", "mail", "nightly"]
    assert len(set(sim.runs("started_at"))) == 4
