"""`ontick import crontab`, whose output is then read as a project and run."""

import tomllib
from pathlib import Path

import pytest
import yaml

from ontick.services.cli.main import main
from ontick.services.crontab.naming import name_for
from support.warehouse import execute

CRONTAB = r"""
SHELL=/bin/bash
MAILTO="ops@example.com, root"
GREETING = ' hello there '

# Nightly, for Zoë
30 2	* * mon-fri  echo "$GREETING" | tr a-z A-Z > out-$(date -d @86400000 +\%Y)  # shout
@daily cat > letter%Dear Jo,%%it's 100\% done
MAILTO=""
*/5 * * * * cat /dev/null
@reboot /usr/local/bin/start
0 1 * * * tar czf /tmp/$(date +%F).tgz /etc
0 25 * * * never
0 0 12 * * ? quartz
0 3 * * * first \
    --second /a /b /c /d /e
CRON_TZ=Mars/Olympus
0 4 * * * lost
"""


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def convert(text, *flags, file="tab"):
        Path(file).parent.mkdir(exist_ok=True)
        Path(file).write_bytes(text if isinstance(text, bytes) else text.encode())
        return main(["import", "crontab", file, *flags]), capsys.readouterr().err

    return convert


def written():
    jobs, settings = (Path("imported", name).read_text() for name in ("jobs.yaml", "ontick.toml"))
    return yaml.safe_load(jobs), tomllib.loads(settings)


@pytest.mark.parametrize(
    "saved",
    [CRONTAB.encode(), CRONTAB.replace("\n", "\r\n").encode("utf-8-sig"), CRONTAB.encode("utf-16")],
    ids=["plain", "windows", "powershell"],
)
def test_a_crontab_becomes_jobs_that_do_the_same(convert, prepare, tmp_path, monkeypatch, saved):
    status, errors = convert(saved)

    project, settings = written()
    assert [(job["id"], job["cron"], job.get("notify")) for job in project["jobs"]] == [
        ("echo", "30 2 * * mon-fri", ["ops@example.com"]),
        ("cat", "@daily", ["ops@example.com"]),
        ("cat-2", "*/5 * * * *", None),
    ]
    left_out = [line.split(":")[1] for line in errors.splitlines() if "not converted" in line]
    assert (status, left_out) == (1, ["11", "12", "13", "14", "15", "16", "18"])
    for words in ("ontick keeps UTC", "'root' is not an email", r"write \%", "@reboot is not"):
        assert words in errors
    assert main(["check", "imported"]) == 0
    assert Path("imported/ontick.toml").stat().st_mode & 0o077 == 0

    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for job in project["jobs"][:2]:
        execute(prepare(job, settings))
    assert {path.name: path.read_text() for path in home.iterdir()} == {
        "out-1972": " HELLO THERE \n",
        "letter": "Dear Jo,\n\nit's 100% done\n",
    }
    assert "already exists" in convert(saved)[1]


def test_a_system_crontab_gives_each_user_an_agent_and_each_job_its_zone(convert):
    text = "17 * * * * root cd / && run-parts /etc/cron.hourly\nCRON_TZ=UTC\n@weekly bo ./1e3.sh"
    status, errors = convert(text)
    assert (status, Path("imported").exists()) == (1, False)
    assert "'root' looks like a user" in errors

    assert convert(text, "--timezone=Europe/Paris", "--org=acme", file="cron.d/x") == (0, "")
    project, settings = written()
    assert [(job["id"], job["agent"], job.get("timezone")) for job in project["jobs"]] == [
        ("run-parts", "root", "Europe/Paris"),
        ("1e3", "bo", None),
    ]
    assert settings["commands"]["1e3"]["argv"] == ["/bin/sh", "-c", "./1e3.sh"]
    assert main(["check", "imported"]) == 0


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cd /srv && PGPASSWORD='a b' nice -n 19 /usr/bin/python3.11 etl/Load.py -x", "load"),
        ("test -x /usr/sbin/anacron || ( cd / && run-parts /etc/cron.daily )", "run-parts"),
        ("KEY='a;secret' flock -n /tmp/a.lock timeout 5m mysqldump -psecret", "mysqldump"),
        ("/usr/bin/日本語", "cron"),
    ],
)
def test_a_job_is_named_for_its_program(command, name):
    assert name_for(command) == name
