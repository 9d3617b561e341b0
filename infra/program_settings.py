"""The operator's settings for the programs that command and dbt jobs run."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from ..events.fields import Id, Model, Name, OneOrMany

# In `argv`, an argument that is exactly one of these is replaced by a value of the run.
ARGUMENT_PLACEHOLDER = re.compile(r"\$\{(?:rd|rdEnd|params\.([^{}]*))\}")


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{name[:40]!r} is not a variable's name: use letters, digits and _")
    return name


def _a_list(argv: Any) -> Any:
    if isinstance(argv, str):
        raise ValueError('must be a list, such as ["./export.sh", "--all"]: no shell splits it')
    return argv


def _whole_arguments(argv: tuple[str, ...]) -> tuple[str, ...]:
    if not argv or not argv[0].strip() or ARGUMENT_PLACEHOLDER.search(argv[0]):
        raise ValueError("must start with the program, which a run cannot choose")
    for argument in argv:
        if (found := ARGUMENT_PLACEHOLDER.search(argument)) and found[0] != argument:
            raise ValueError(
                f"{found[0]} must be a whole argument; a script can read its value from "
                "$ONTICK_PARAM_NAME, $ONTICK_RUN_DATE or $ONTICK_RUN_DATE_END"
            )
    return argv


_VariableName = Annotated[str, AfterValidator(_variable_name)]


class SecretReference(Model):
    secret: Name


def _text_or_secret(value: Any) -> Any:
    if not isinstance(value, str | dict | SecretReference):
        raise ValueError('must be text in quotes, or { secret = "NAME" }')
    return value


class ProgramSettings(Model):
    env: dict[_VariableName, Annotated[str | SecretReference, BeforeValidator(_text_or_secret)]] = (
        Field(default_factory=dict)
    )
    # The worker's own variables that the program gets, beyond the few that every program does.
    inherit_env: Annotated[tuple[_VariableName, ...], OneOrMany] = ()
    orgs: Annotated[tuple[Id, ...], OneOrMany] = ("default",)


class NamedCommand(ProgramSettings):
    argv: Annotated[tuple[str, ...], BeforeValidator(_a_list), AfterValidator(_whole_arguments)]
    cwd: Path = Path()


class DbtProject(ProgramSettings):
    # The one that holds dbt_project.yml.
    folder: Path
    program: Name = "dbt"
    # The folder that holds profiles.yml. By default dbt looks in the project's, then in ~/.dbt.
    profiles: Path | None = None
    target: Name | None = None
