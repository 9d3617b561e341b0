"""Settings: `ontick.toml`, under the local stack's env file, under the environment."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, HttpUrl, SecretStr, ValidationError, model_validator

from ..events.fields import Id, Model, Name, OneOrMany
from ..events.mistakes import mistakes
from .delivery_settings import Destination, FilePlace, NotificationChannels, Smtp
from .errors import OntickError
from .paths import ENV_FILE, default_data_dir
from .program_settings import DbtProject, NamedCommand


class Connection(Model):
    url: SecretStr
    orgs: Annotated[tuple[Id, ...], OneOrMany] = ("default",)
    # Lets a DuckDB connection's SQL read other files and the network.
    allow_external_access: bool = False


class SecretSource(Model):
    """Where a worker finds one secret."""

    env: Annotated[str, Field(min_length=1)] | None = None
    file: Path | None = None
    orgs: Annotated[tuple[Id, ...], OneOrMany] = ("default",)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("give either env, the name of a variable, or file")
        return self


class ElasticAgent(Model):
    """How the provisioner starts and stops one agent."""

    driver: Literal["process", "command"] = "process"
    # For "process": extra arguments of `ontick worker`.
    args: tuple[str, ...] = ()
    # For "command": programs with their arguments, run with no shell.
    start: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    timeout_seconds: Annotated[float, Field(gt=0)] = 300
    orgs: Annotated[tuple[Id, ...], OneOrMany] = ("default",)

    @model_validator(mode="after")
    def _commands_match_driver(self) -> Self:
        if self.driver == "command" and not (self.start and self.stop):
            raise ValueError('driver = "command" needs both start and stop')
        if self.driver == "process" and (self.start or self.stop):
            raise ValueError('start and stop need driver = "command"')
        return self


class OrgSection(Model):
    connections: dict[str, Connection] = Field(default_factory=dict)
    destinations: dict[str, Destination] = Field(default_factory=dict)
    files: dict[str, FilePlace] = Field(default_factory=dict)
    agents: dict[str, ElasticAgent] = Field(default_factory=dict)
    secrets: dict[str, SecretSource] = Field(default_factory=dict)
    commands: dict[str, NamedCommand] = Field(default_factory=dict)
    dbt: dict[str, DbtProject] = Field(default_factory=dict)
    notifications: NotificationChannels | None = None


_Shared = TypeVar(
    "_Shared",
    Connection,
    Destination,
    FilePlace,
    ElasticAgent,
    SecretSource,
    NamedCommand,
    DbtProject,
)


def _name_value_pairs(text: str) -> str:
    if not all(re.fullmatch(r" *[A-Za-z]+=[ -~]+", pair) for pair in text.split(",")):
        raise ValueError("must be name=value pairs, with commas between")
    return text


class Settings(Model):
    """Each plain field can also be set as ONTICK_<FIELD>."""

    kafka: str = "127.0.0.1:9092"
    database_url: SecretStr = SecretStr("postgresql://ontick@127.0.0.1:5432/ontick")
    prefix: Id = "ontick"
    org: Id = "default"
    actor: Name = "admin"
    tick_seconds: Annotated[float, Field(ge=0.05, le=10)] = 1
    # Both apply when the topics are first made. Replication defaults to 3, or 1 on one broker.
    partitions: Annotated[int, Field(ge=1, le=1024)] = 4
    replication: Annotated[int, Field(ge=1)] | None = None
    # The fewest events between two snapshots of a partition.
    snapshot_events: Annotated[int, Field(ge=1)] = 50_000
    # How long PostgreSQL keeps history. None keeps all of it.
    history_days: Annotated[int, Field(ge=1, le=36_600)] | None = None
    # How long PostgreSQL keeps runs' logs.
    run_log_days: Annotated[int, Field(ge=1, le=36_600)] = 14
    # Where people open the console. Notifications link to their runs there.
    console_url: HttpUrl | None = None
    # The only folder in which a worker looks for the fonts of PDF and PNG reports.
    fonts_dir: Path | None = None
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = (
        "PLAIN"
    )
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_oauth_url: HttpUrl | None = None
    kafka_oauth_scope: str | None = None
    kafka_oauth_extensions: Annotated[str, AfterValidator(_name_value_pairs)] | None = None
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None

    connections: dict[str, Connection] = Field(default_factory=dict)
    destinations: dict[str, Destination] = Field(default_factory=dict)
    files: dict[str, FilePlace] = Field(default_factory=dict)
    agents: dict[str, ElasticAgent] = Field(default_factory=dict)
    secrets: dict[str, SecretSource] = Field(default_factory=dict)
    commands: dict[str, NamedCommand] = Field(default_factory=dict)
    dbt: dict[str, DbtProject] = Field(default_factory=dict)
    smtp: Smtp | None = None
    orgs: dict[str, OrgSection] = Field(default_factory=dict)

    # The file that was read, if any.
    config: Path | None = None

    @property
    def base_dir(self) -> Path:
        """What relative paths in the settings start from."""
        return self.config.parent if self.config else Path.cwd()

    def connection(self, org: str, name: str) -> Connection | None:
        found = _serving(org, name, self._own(org).connections, self.connections)
        if found is None and org == name == "default" and name not in self.connections:
            return Connection(url=SecretStr("duckdb:///warehouse.duckdb"))
        return found

    def destination(self, org: str, name: str) -> Destination | None:
        return _serving(org, name, self._own(org).destinations, self.destinations)

    def file_place(self, org: str, name: str) -> FilePlace | None:
        return _serving(org, name, self._own(org).files, self.files)

    def elastic_agent(self, org: str, name: str) -> ElasticAgent | None:
        return _serving(org, name, self._own(org).agents, self.agents)

    def command(self, org: str, name: str) -> NamedCommand | None:
        return _serving(org, name, self._own(org).commands, self.commands)

    def dbt_project(self, org: str, name: str) -> DbtProject | None:
        return _serving(org, name, self._own(org).dbt, self.dbt)

    def secret_sources(self, org: str) -> dict[str, SecretSource]:
        return _all_serving(org, self._own(org).secrets, self.secrets)

    def connections_and_destinations(self, org: str) -> list[Model]:
        """All that the org's runs may use. Their passwords are masked in its logs."""
        own = self._own(org)
        return [
            *_all_serving(org, own.connections, self.connections).values(),
            *_all_serving(org, own.destinations, self.destinations).values(),
            *_all_serving(org, own.files, self.files).values(),
        ]

    def _own(self, org: str) -> OrgSection:
        return self.orgs.get(org) or OrgSection()


def _serving(
    org: str, name: str, own: dict[str, _Shared], shared: dict[str, _Shared]
) -> _Shared | None:
    if name in own:
        return own[name]
    return shared[name] if name in shared and org in shared[name].orgs else None


def _all_serving(
    org: str, own: dict[str, _Shared], shared: dict[str, _Shared]
) -> dict[str, _Shared]:
    return {name: entry for name, entry in shared.items() if org in entry.orgs} | own


def load_settings(environ: Mapping[str, str] = os.environ) -> Settings:
    """Raises OntickError, naming the file and the field of each mistake."""
    given = _from_environment(environ)
    local = {} if "kafka" in given else _local_stack()
    named = given.pop("config", None)
    path = Path(named or "ontick.toml")
    values = _read_file(path) if named or path.exists() else {}
    # A file that names a cluster is not talking about the local stack.
    if "kafka" not in values:
        if not values and "config" in local:
            values = _read_file(Path(local["config"]))
        local.pop("config", None)
        values |= local
    if url := environ.get("ONTICK_SMTP_URL"):
        given["smtp"] = {**values.get("smtp", {}), "url": url}
    try:
        return Settings.model_validate(values | given)
    except ValidationError as error:
        lines = [
            f"ONTICK_{mistake.field.upper()}: {mistake.reason}"
            if mistake.field in given
            else f"{values.get('config', path)}: {mistake.message}"
            for mistake in mistakes(error, Settings)
        ]
        raise OntickError("\n".join(lines)) from None


def _from_environment(environ: Mapping[str, str]) -> dict[str, Any]:
    names = {f"ONTICK_{name.upper()}": name for name in Settings.model_fields}
    return {name: environ[variable] for variable, name in names.items() if environ.get(variable)}


def _local_stack() -> dict[str, Any]:
    try:
        lines = (default_data_dir() / ENV_FILE).read_text("utf-8").splitlines()
    except OSError:
        return {}
    return _from_environment(dict(line.split("=", 1) for line in lines if "=" in line))


def _read_file(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text("utf-8-sig")
        return tomllib.loads(text) | {"config": path.resolve()}
    except OSError as error:
        raise OntickError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise OntickError(f"{path}: this is not UTF-8; save the file as UTF-8") from None
    except ValueError as error:
        hint = "; the file has a no-break space (U+00A0)" if "\xa0" in text else ""
        if text.lstrip().startswith("```"):
            hint = "; remove the ``` lines around the text"
        raise OntickError(f"{path}: {error}{hint}") from None
