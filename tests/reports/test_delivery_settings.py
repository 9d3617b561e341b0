"""Mistakes in destinations' settings are found when the file is read."""

import pytest

from ontick.infra.errors import OntickError
from ontick.infra.settings import load_settings


@pytest.mark.parametrize(
    ("section", "reason"),
    [
        ('url = "/srv/reports"', "url: must start with one of file://, mailto:, slack://"),
        ('url = "sftp://me:hunter2/x@127.0.0.1/"', "url: has a bad host or port"),
        ('url = "s3://"', "url: names no bucket"),
        ('url = "slack://C01"', "token: is required"),
        ('url = "file:out"\ndomains = ["example.com"]', "domains: is for mailto destinations"),
        ('url = "mailto:"\ndomains = ["*.example.com"]', "domains.0: .* is not a domain"),
        ('url = "mailto:"\ndomain = "example.com"', "domain: .* did you mean 'domains'"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(tmp_path, section, reason):
    path = tmp_path / "ontick.toml"
    path.write_text(f"[destinations.out]\n{section}\n")
    with pytest.raises(OntickError, match=f"destinations.out.{reason}") as failure:
        load_settings({"ONTICK_CONFIG": str(path), "ONTICK_DATA": str(tmp_path)})
    assert "hunter2" not in str(failure.value)
