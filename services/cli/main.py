"""The `ontick` command. Only the module of the command asked for is imported, to start quickly."""

import io
import logging
import os
import signal
import sys
from argparse import Action, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from keyword import iskeyword

from ...infra.errors import OntickError
from .output import warn

COMMANDS = {
    "Get started": {
        "up": "run Kafka, PostgreSQL, every service and a worker on this machine",
        "demo": "the same as up, with sample data and jobs of every kind",
    },
    "Change jobs": {
        "apply": "save the jobs, queries, agents and settings in a project's folder or files",
        "pause": "stop jobs from firing",
        "resume": "let paused jobs fire again",
        "transfer": "become the owner of jobs",
        "delete": "delete jobs, keeping their history",
    },
    "Start and stop runs": {
        "run": "run a job now",
        "rerun": "repeat a run, or a pipeline's failed steps, with the same dates",
        "backfill": "run a job for each of its occurrences in a past range",
        "cancel": "cancel a run, or every unfinished run of a job",
    },
    "Look": {
        "jobs": "list jobs, with their next and last runs",
        "runs": "list runs, newest first, or a pipeline's steps",
        "logs": "print or follow what a run wrote, or a job's latest run",
        "queue": "list unfinished runs in line order, with what they wait for",
        "watch": "print each change to a run as it happens",
        "why": "explain why a job did or did not run, or what became of a run",
        "forecast": "predict the coming runs and their waits",
    },
    "Try things, with no server": {
        "check": "find the mistakes in a project's files",
        "graph": "print the order of a project's jobs, as a table or as Mermaid",
        "import": "write the jobs and the worker's commands for a crontab",
        "cron": "check a cron expression and list its next occurrences",
        "simulate": "play a scenario against the scheduler's rules",
    },
    "Operate": {
        "serve": "run services: scheduler, projector, notifier, provisioner, web",
        "worker": "run a worker, which executes jobs",
        "token": "manage tokens for the HTTP API and the console",
        "backup": "copy the log, and what else cannot be made again, to a folder",
        "restore": "fill an empty cluster from a backup, with any number of partitions",
        "rebuild": "make the database's views again from the events",
        "delete-org": "delete an org, with its jobs and its history, for good",
        "clock-reset": "set the scheduler's time back after a broker's clock ran ahead",
    },
}
_SUMMARIES = {name: text for group in COMMANDS.values() for name, text in group.items()}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # aiokafka logs every retry. The command reports the failure once, in its own words.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    try:
        try:
            return _dispatch(list(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except OntickError as error:
        warn(str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes once more on its way out, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    overview = _overview()
    if words and words[0].startswith("-") and words[0] not in ("-h", "--help", "--version"):
        overview.error(f"put the command first, and then {words[0]}")
    name = overview.parse_args(words[:1] or ["--help"]).command
    if name not in _SUMMARIES:
        close = get_close_matches(name, _SUMMARIES, n=1)
        hint = f"did you mean {close[0]!r}?" if close else "see ontick --help"
        overview.error(f"{name!r} is not a command; {hint}")
    module = f"{name}_" if iskeyword(name) else name.replace("-", "_")
    command = import_module(f".commands.{module}", __package__)
    summary = _SUMMARIES[name]
    # With abbreviations allowed, a new flag could break a script that works today.
    parser = ArgumentParser(
        f"ontick {name}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    command.add_arguments(parser)
    status: int = command.run(parser.parse_args(words[1:]))
    return status


def _overview() -> ArgumentParser:
    groups = [
        "\n".join([f"{title}:", *(f"  {name:<13}{text}" for name, text in group.items())])
        for title, group in COMMANDS.items()
    ]
    parser = ArgumentParser(
        "ontick",
        usage="ontick COMMAND [options]",
        description="\n\n".join(["An event-sourced scheduler for data work.", *groups]),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", metavar="COMMAND", help="each has its own --help")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    return parser


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        # This import takes longer than all the rest of --help, so only --version pays for it.
        from importlib.metadata import version

        print(f"ontick {version('ontick')}")
        parser.exit()
