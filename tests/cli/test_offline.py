"""The command line where there is no server: help, cron, output, and saying that one is missing."""

import json
import os
import socket
import subprocess
import sys

import pytest

from ontick.services.cli.main import COMMANDS, main
from ontick.services.cli.output import print_json, print_table
from support.stack import ONTICK, Stack

NAMES = [name for group in COMMANDS.values() for name in group]


@pytest.fixture
def nowhere(tmp_path):
    """Its servers' address is a port of ours that refuses connections until it listens."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{port.getsockname()[1]}"
        stack = Stack(address, f"postgresql://ana:hunter2@{address}/ontick", tmp_path)
        stack.port = port
        (tmp_path / "jobs.yaml").write_text("jobs: [{id: a, kind: task, handler: noop}]")
        yield stack


@pytest.mark.parametrize("name", NAMES)
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit) as ended:
        main([name, "--help"])
    assert ended.value.code == 0
    assert capsys.readouterr().out.startswith(f"usage: ontick {name}")


def test_a_misspelt_command_gets_a_suggestion(capsys):
    with pytest.raises(SystemExit) as ended:
        main(["aply"])
    assert ended.value.code == 2
    assert "did you mean 'apply'?" in capsys.readouterr().err


@pytest.mark.parametrize("words", [["--help"], ["cron", "@daily"], ["apply", "--help"]])
def test_quick_commands_import_nothing_slow(words):
    command = [sys.executable, "-X", "importtime", "-m", "ontick", *words]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "argparse" in imported
    assert not imported & {"aiokafka", "asyncpg", "duckdb", "faust", "pydantic", "rich.console"}


def test_cron_lists_occurrences(capsys):
    words = ["cron", "30 2 * * mon", "--after", "2027-03-22T02:30Z", "--count", "2"]
    assert main([*words, "--json", "--timezone", "Europe/Paris"]) == 0
    assert json.loads(capsys.readouterr().out) == ["2027-03-29T02:30:00Z", "2027-04-05T02:30:00Z"]
    assert main([*words, "--timezone", "Europe/Paris"]) == 0
    assert capsys.readouterr().out.startswith("Mon 2027-03-29 02:30 UTC  Mon 2027-03-29 04:30 CEST")


def test_a_blank_cron_is_not_an_error(capsys):
    assert main(["cron", " ", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == []


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["0 0 30 2 *"], "matches no date"),
        (["0", "2", "README.md", "docs"], "Put it in quotes"),
        (["@daily", "--timezone", "Europe"], "not a time zone"),
        (["@daily", "--timezone", "../zone"], "not a time zone"),
        (["@daily", "--after", "9999-12-31"], "years"),
        (["@daily", "--count", "10001"], "limited to 10,000"),
    ],
)
def test_cron_refuses_with_the_reason(words, reason, capsys):
    assert main(["cron", *words]) == 1
    printed = capsys.readouterr()
    assert reason in printed.err
    assert not printed.out


def test_users_text_stays_text(capsys):
    text = "[red]a[/red]\x1b[2J\x9b1m\u202e\nb"
    print_table(["name", "n"], [[text, 1]])
    assert capsys.readouterr().out.splitlines()[1] == r"[red]a[/red]\x1b[2J\x9b1m\u202e\nb  1"
    print_json([text], indent=False)
    printed = capsys.readouterr().out
    assert printed.rstrip().isprintable()
    assert json.loads(printed) == [text]


def test_columns_line_up_under_wide_characters(capsys):
    print_table(["name", "n"], [["日本語", 1], [None, 0]])
    assert capsys.readouterr().out.splitlines() == ["NAME    N", "日本語  1", "-       0"]


@pytest.mark.parametrize("words", [["--help"], ["cron", "@daily", "--count", "1000"]])
def test_a_closed_pipe_is_quiet(words):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*ONTICK, *words], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert done.stderr == b""


@pytest.mark.parametrize(
    ("words", "server", "silent"),
    [
        (["apply", "jobs.yaml"], "Kafka", False),
        (["apply", "jobs.yaml", "--prune"], "PostgreSQL", False),
        (["watch"], "Kafka", False),
        (["clock-reset"], "Kafka", False),
        (["jobs"], "PostgreSQL", False),
        (["why", "a"], "PostgreSQL", False),
        (["rebuild"], "PostgreSQL", False),
        (["serve", "projector"], "PostgreSQL", False),
        (["serve", "scheduler"], "Kafka", False),
        (["worker"], "Kafka", False),
        (["run", "a", "--wait"], "Kafka", True),
        (["runs"], "PostgreSQL", True),
    ],
)
def test_a_missing_server_is_named_without_a_traceback(nowhere, words, server, silent):
    if silent:
        nowhere.port.listen()
    done = nowhere.cli(*words)
    assert done.returncode == 1
    errors = [line for line in done.stderr.splitlines() if not line.startswith("warning:")]
    assert f"cannot reach {server} at 127.0.0.1:" in errors[0]
    assert len(errors) <= 2
    assert "hunter2" not in done.stderr


def test_a_dry_run_checks_a_file_with_no_server(nowhere):
    done = nowhere.cli("apply", "-", "--dry-run", input=(nowhere.dir / "jobs.yaml").read_text())
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "would save job a")
    assert "not compared" in done.stderr


@pytest.mark.parametrize("option", ["--org", "--actor"])
def test_a_blank_option_does_not_fall_back_on_the_default(nowhere, option):
    done = nowhere.cli("delete", "a", option, "")
    assert (done.returncode, done.stderr.split(":")[0]) == (1, option)
