from dataclasses import replace

import pytest

from ontick.infra.settings import Settings
from ontick.services.worker.attempt_log import AttemptLog
from ontick.services.worker.secret_sources import read_secrets
from support.warehouse import execution


@pytest.fixture
def prepare(tmp_path):
    """Makes an attempt of a job, for a worker whose ontick.toml is in `tmp_path`."""

    def prepare(job, settings, org="default", **assignment):
        settings = Settings.model_validate(settings | {"config": tmp_path / "ontick.toml"})
        secrets = read_secrets(settings, org)
        run = execution(settings, job, org, **assignment)
        return replace(run, secrets=secrets, log=AttemptLog(secrets))

    return prepare
