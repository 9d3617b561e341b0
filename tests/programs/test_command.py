"""Command jobs, with real programs."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil
import pytest
from pydantic import ValidationError

from ontick.infra.errors import OntickError
from ontick.infra.settings import Settings
from ontick.services.cli.main import main
from ontick.services.worker.databases import open_database
from ontick.services.worker.databases.duck import files
from ontick.services.worker.execution import RunFailed, Stopped
from ontick.services.worker.programs import launch
from support.warehouse import NOW, execute, wait_until
from support.worker import gone

JOB = {"kind": "command", "command": "it"}
# It ignores SIGTERM, and has a child, and a daemon that has left its group and its parent.
STUBBORN = """
    trap 'echo asked' TERM
    (setsid sleep 600 & echo $! > pids)
    sleep 600 & echo $! $$ >> pids
    touch ready
    while :; do sleep 600 & wait; done
"""


def commands(*argv, **fields):
    return {"commands": {"it": {"argv": argv, **fields}}}


def shell(script, *arguments, **fields):
    return commands("sh", "-c", script, "sh", *arguments, **fields)


def pids_when_ready(folder):
    wait_until((folder / "ready").exists)
    return [int(pid) for pid in (folder / "pids").read_text().split()]


def test_values_arrive_whole_and_the_workers_credentials_do_not(prepare, tmp_path, monkeypatch):
    own = {"ONTICK_KAFKA_PASSWORD": "k", "PGPASSWORD": "p", "KEY": "hunter22", "REGION": "eu"}
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    text = "a b; $(touch no) '*' é"
    script = """printf '%s\\n' "$@" > args; env > env
        cp "$ONTICK_INPUTS_FILE" "$ONTICK_OUTPUT_FILE"; printf "key $TOKEN" >&2"""
    settings = shell(
        *(script, "${params.text}", "${rd}", "${rdEnd}", "--", "${params.n}"),
        env={"TOKEN": {"secret": "key"}},
        inherit_env="REGION",
    )
    run = prepare(
        JOB | {"params": {"text": "the job's", "n": -1, "ld-preload": [True], "none": None}},
        settings | {"secrets": {"key": {"env": "KEY"}}},
        params={"text": text},
        run_date_end=NOW + timedelta(days=1),
        inputs={"load": {"rows": 3}},
    )

    assert execute(run).output == {"load": {"rows": 3}}
    dates = ["2026-03-18T09:30:00Z", "2026-03-19T09:30:00Z"]
    assert (tmp_path / "args").read_text().splitlines() == [text, *dates, "--", "-1"]
    env = dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    assert {name: env[name] for name in env if "PARAM" in name or name in {*own, "TOKEN"}} == {
        "ONTICK_PARAM_TEXT": text,
        "ONTICK_PARAM_N": "-1",
        "ONTICK_PARAM_LD_PRELOAD": "[true]",
        "TOKEN": "hunter22",
        "REGION": "eu",
    }
    assert [env["ONTICK_RUN_DATE"], env["ONTICK_RUN_DATE_END"]] == dates
    assert run.log.last_lines() == "key ***"


@pytest.mark.parametrize(
    ("settings", "params", "reason"),
    [
        (shell("seq 30000; echo oh >&2; exit 3"), {}, r"status 3:\n29982\n(.*\n){18}oh$"),
        (shell("kill -9 $$"), {}, "killed by signal 9 .*printed nothing"),
        (shell('echo [] > "$ONTICK_OUTPUT_FILE"'), {}, "must hold one JSON object"),
        (commands("./missing"), {}, "./missing: No such file"),
        (commands("true", cwd="missing"), {}, "there is no folder .*missing"),
        (commands("true"), {"big": "x" * 3_000_000}, "too long"),
        (commands("true", orgs="other"), {}, "no command 'it' for the org 'default'"),
        (commands("true", env={"A": {"secret": "key"}}), {}, "no secret 'key'"),
        (commands("true", "${params.k}"), {"k": "--help"}, "could take it for an option"),
        (commands("true", "${params.k}"), {}, "--param k=VALUE"),
        (commands("true", "${rdEnd}"), {}, "needs a time_slice"),
        (commands("true"), {"a-b": 1, "A_B": 2}, "would both be ONTICK_PARAM_A_B"),
    ],
)
def test_a_failure_names_its_cause(prepare, settings, params, reason):
    with pytest.raises((RunFailed, OntickError), match=reason):
        execute(prepare(JOB, settings, params=params))


@pytest.mark.parametrize("argv", ["ls -l", [], ["${params.k}"], ["sh", "-c", "ls ${params.k}"]])
def test_a_run_can_only_fill_whole_arguments(argv):
    with pytest.raises(ValidationError, match=r"must (be a list|start with the|be a whole)"):
        Settings(commands={"it": {"argv": argv}})


def test_a_run_waits_for_background_work_but_not_for_a_daemon(prepare, tmp_path):
    script = "setsid sleep 600 & echo $! > pid; (sleep 0.3; echo late) &"
    execute(run := prepare(JOB, shell(script)))
    psutil.Process(int((tmp_path / "pid").read_text())).kill()
    assert "late" in run.log.last_lines()


def test_a_stop_asks_first_and_then_kills_every_process(prepare, tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "GRACE_SECONDS", 1)
    run = prepare(JOB, shell(STUBBORN))
    with ThreadPoolExecutor() as threads:
        running = threads.submit(execute, run)
        pids = pids_when_ready(tmp_path)
        run.stop.request()
        assert isinstance(running.exception(), Stopped)
    assert [*map(gone, pids)] == [True] * 3
    assert "asked" in run.log.last_lines()


def test_a_workers_crash_ends_its_programs(tmp_path):
    code = f"""if True:
        from support.warehouse import *
        execute(execution(Settings(**{shell(STUBBORN)!r}), {JOB!r}))"""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=env) as worker:
        pids = pids_when_ready(tmp_path)
        (scratch,) = tmp_path.glob("ontick-command-*")
        worker.kill()
    assert wait_until(lambda: all(map(gone, pids)) and not scratch.exists())


def test_a_program_takes_its_turn_on_a_duckdb_file(prepare, tmp_path, monkeypatch):
    # A wait for another run is not held to the limit on a wait for a stranger.
    monkeypatch.setattr(files, "BUSY_WAIT_SECONDS", 0)
    code = "import duckdb; duckdb.connect('warehouse.duckdb').sql('insert into t values (1)')"
    job = JOB | {"connection": "default"}
    first, second = (prepare(job, commands(sys.executable, "-c", code)) for _ in range(2))
    query = prepare({"kind": "query", "sql": "select * from t"}, {})

    def program_has_turn():
        with files.between_turns(tmp_path / "warehouse.duckdb") as is_free:
            return not is_free

    with ThreadPoolExecutor() as threads:
        with open_database(query, "default") as database:
            programs = [threads.submit(execute, run) for run in (first, second)]
            wait_until(program_has_turn)
            later = threads.submit(execute, query)
            waiting = f"-- waiting for {tmp_path}/warehouse.duckdb, which another run is using"
            wait_until(lambda: all(waiting in r.log.last_lines() for r in (first, second, query)))
            # A run that has the file may open it again, and so finish.
            with open_database(query, "default") as again:
                again.execute("create table t (n int)")
            assert database.rows("select * from t") == []
        assert later.result().row_count >= 1
        for program in programs:
            program.result()
    assert execute(query).row_count == 2


def test_check_knows_the_workers_commands_and_dbt_projects(tmp_path, capsys):
    (tmp_path / "ontick.toml").write_text(
        'commands.export.argv = ["true"]\ndbt.shop = {folder = ".", orgs = "other"}'
    )
    (tmp_path / "jobs.yaml").write_text(
        "jobs: [{id: a, kind: command, command: exprot}, {id: b, kind: dbt, project: shop},"
        " {id: c, kind: command, command: export}]"
    )
    assert main(["check", str(tmp_path)]) == 1
    command, project = capsys.readouterr().err.splitlines()
    assert command.endswith("did you mean 'export'?")
    assert project.endswith("the dbt project 'shop' does not list default among its orgs")


def test_a_local_run_has_local_dates(prepare):
    settings = shell('echo "$1 $ONTICK_RUN_DATE $ONTICK_TIMEZONE"', "${rd}")
    execute(run := prepare(JOB, settings, run_timezone="Pacific/Honolulu"))
    assert run.log.last_lines().split() == ["2026-03-17T23:30:00-10:00"] * 2 + ["Pacific/Honolulu"]
