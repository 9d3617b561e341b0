"""A command job runs the program that the worker's settings have under its name."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import DecodeError, json

from ....events.jobs import CommandJob
from ....events.zones import local_text
from ....infra.program_settings import ARGUMENT_PLACEHOLDER
from ..execution import Execution, Outcome, RunFailed
from ..programs.environment import as_text, environment, parameter_variables
from ..programs.launch import describe_failure, run_program

# The limit on an output is far lower, but it applies to the JSON without its spaces.
_MAX_OUTPUT_FILE_BYTES = 64 * 1024


def execute(execution: Execution[CommandJob]) -> Outcome:
    name, org = execution.job.command, execution.org
    command = execution.settings.command(org, name)
    if command is None:
        raise RunFailed(
            f"This worker has no command {name!r} for the org {org!r}: add it to its "
            f'ontick.toml, under [commands], with orgs = ["{org}"]'
        )
    argv = [os.path.expanduser(command.argv[0])]
    for index, argument in enumerate(command.argv[1:], 1):
        argv.append(_fill(execution, argument, is_after_options="--" in command.argv[:index]))
    env = environment(execution, command) | parameter_variables(execution.params)
    cwd = execution.settings.base_dir / command.cwd.expanduser()
    with TemporaryDirectory(prefix="ontick-command-", ignore_cleanup_errors=True) as folder:
        # These are files, because inputs may be larger than a variable can be.
        inputs, output = Path(folder, "inputs.json"), Path(folder, "output.json")
        inputs.write_bytes(json.encode(execution.assignment.inputs or {}))
        env |= {"ONTICK_INPUTS_FILE": str(inputs), "ONTICK_OUTPUT_FILE": str(output)}
        if status := run_program(execution, argv, cwd, env, folder):
            raise RunFailed(describe_failure(execution, f"The command {name!r}", status))
        return Outcome(output=_read_output(output))


def _fill(execution: Execution[CommandJob], argument: str, *, is_after_options: bool) -> str:
    found, run = ARGUMENT_PLACEHOLDER.fullmatch(argument), execution.assignment
    if found is None:
        return argument
    if argument == "${rd}":
        return local_text(run.run_date, run.run_timezone)
    if argument == "${rdEnd}":
        if run.run_date_end is None:
            raise RunFailed("The command takes ${rdEnd}, so the job needs a time_slice")
        return local_text(run.run_date_end, run.run_timezone)
    name = found[1]
    if execution.params.get(name) is None:
        raise RunFailed(
            f"The command takes the parameter {name!r}: put it in the job's params, or give "
            f"--param {name}=VALUE"
        )
    value = as_text(execution.params[name])
    if value.startswith("-") and not is_after_options:
        raise RunFailed(
            f"The parameter {name!r} starts with -, so the program could take it for an option. "
            'To allow that, put "--" before it in the command\'s argv'
        )
    return value


def _read_output(path: Path) -> dict[str, Any] | None:
    if not path.is_file() or not path.stat().st_size:
        return None
    if path.stat().st_size > _MAX_OUTPUT_FILE_BYTES:
        raise RunFailed("The output is over the 4 KiB limit: give a path, not the data")
    try:
        return json.decode(path.read_bytes(), type=dict[str, Any])
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RunFailed(f"$ONTICK_OUTPUT_FILE must hold one JSON object: {error}") from None
