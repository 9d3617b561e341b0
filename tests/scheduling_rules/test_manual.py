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
