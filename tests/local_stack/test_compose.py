"""What docker-compose.yml must agree with in the code."""

import yaml

from support.up import ROOT

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_every_container_has_a_minute_or_more_to_wind_down():
    for service in SERVICES.values():
        assert int(service["stop_grace_period"].removesuffix("m")) >= 1


def test_the_worker_cannot_be_scaled_onto_one_duckdb_file():
    assert "container_name" in SERVICES["worker"]
