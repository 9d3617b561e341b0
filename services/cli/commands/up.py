"""`ontick up`: the whole of ontick on this machine, in the foreground."""

import asyncio
import os
import shlex
import time
from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ....infra.paths import ENV_FILE, default_data_dir
from . import worker

if TYPE_CHECKING:
    from ....infra.local.stack import LocalStack
    from ....infra.settings import Settings

_SLOTS = {
    "--slots": "runs at once, for each org",
    "--render-slots": "PDF and PNG reports at once, for each org",
    "--delivery-slots": "deliveries of reports at once, for each org",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="where the data is kept (default: $ONTICK_DATA, else ~/.local/share/ontick)",
    )
    parser.add_argument(
        "--infra-only", action="store_true", help="run only Kafka and PostgreSQL, and no service"
    )
    group = parser.add_argument_group("the worker")
    group.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file with @ontick.task functions; repeatable",
    )
    group.add_argument(
        "--org", action="append", default=[], help="serve only this org; repeatable (default: all)"
    )
    group.add_argument(
        "--all-orgs", action="store_true", help="share one total of --slots among the orgs"
    )
    for flag, meaning in _SLOTS.items():
        group.add_argument(flag, type=int, metavar="N", help=meaning)


def run(args: Namespace) -> int:
    from ....infra.local.foreground import foreground, keep_running, say
    from ....infra.local.stack import Plan
    from ....infra.settings import load_settings

    started = time.monotonic()
    # A mistake in ontick.toml is better heard of before the servers start than after.
    own = load_settings({**os.environ, "ONTICK_KAFKA": "local"})
    folder = (args.data or default_data_dir()).expanduser().resolve()
    plan = Plan(folder, orgs=args.org, worker_arguments=_worker_arguments(args))
    with foreground(plan) as stack:
        link = None if args.infra_only else start_services(stack)
        if link is None:
            publish(stack)
        lines = [f"\nontick is ready ({time.monotonic() - started:.1f} s). Ctrl-C stops it.\n"]
        lines += (f"  {label:<12}{text}" for label, text in _summary(stack, own, link).items())
        if advice := _advice(stack, own):
            lines.append(f"\n{advice}")
        # In one write, so that a script which waits for the first line finds the addresses too.
        say("\n".join(lines) + "\n")
        keep_running(stack)
    return 0


def start_services(stack: "LocalStack") -> str:
    """Starts every role, writes the env file, and returns the link that signs in."""
    from ....infra.local.foreground import say
    from ...web.tokens import sign_in_link

    say("Starting the services")
    secret = asyncio.run(_admin_token(stack.settings, stack.plan.folder / "token"))
    stack.start_services()
    publish(stack, ONTICK_URL=stack.url, ONTICK_TOKEN=secret)
    return sign_in_link(stack.url, secret)


def publish(stack: "LocalStack", **more: str) -> None:
    from ....infra.local.folder import write_env

    settings = stack.settings
    values = {"ONTICK_KAFKA": settings.kafka, "ONTICK_DATABASE_URL": stack.postgres.url}
    if settings.prefix != "ontick":
        values["ONTICK_PREFIX"] = settings.prefix
    if settings.config and not _names_cluster(settings.config):
        values["ONTICK_CONFIG"] = str(settings.config)
    write_env(stack.plan.folder, values | more)


async def _admin_token(settings: "Settings", kept: Path) -> str:
    """The same from one start to the next, so that a browser stays signed in, until revoked."""
    from ....infra.local.folder import write_private
    from ....infra.postgres import connect
    from ...web.tokens import list_tokens, make_token

    async with connect(settings) as connection:
        with suppress(FileNotFoundError):
            token_id, _, secret = kept.read_text().partition(" ")
            for token in await list_tokens(connection, settings.org):
                if (token.token_id, token.user, token.revoked_at) == (
                    token_id,
                    settings.actor,
                    None,
                ):
                    return secret
        token, secret = await make_token(
            connection, org=settings.org, user=settings.actor, role="admin", name="ontick up"
        )
    write_private(kept, f"{token.token_id} {secret}")
    return secret


def _worker_arguments(args: Namespace) -> list[str]:
    slots = {flag: getattr(args, flag[2:].replace("-", "_")) for flag in _SLOTS}
    given = [f"{flag}={value}" for flag, value in slots.items() if value is not None]
    given += [f"--import={module}" for module in args.imports]
    # The worker's own parser refuses a bad value now, rather than once all else has started.
    parser = ArgumentParser("ontick up", usage=SUPPRESS)
    worker.add_arguments(parser)
    given += ["--all-orgs"] if args.all_orgs else []
    parser.parse_args([*given, *(f"--org={org}" for org in args.org)])
    return given


def _summary(stack: "LocalStack", own: "Settings", link: str | None) -> dict[str, str]:
    lines = {"Console": link} if link else {}
    lines["Kafka"] = stack.kafka.address
    lines["PostgreSQL"] = f"127.0.0.1:{stack.postgres.port}"
    lines["Addresses"] = str(stack.plan.folder / ENV_FILE)
    if own.config:
        lines["Settings"] = str(own.config)
    if link and "default" not in own.connections:
        lines["Warehouse"] = str(own.base_dir / "warehouse.duckdb")
    return lines


def _advice(stack: "LocalStack", own: "Settings") -> str | None:
    """What keeps the other commands from finding this stack by themselves."""
    folder, exported = stack.plan.folder, os.environ.get("ONTICK_KAFKA")
    if exported == stack.kafka.address:
        return None
    if exported or (own.config and _names_cluster(own.config)):
        return (
            "Your settings name another Kafka. To point the other commands at this one:\n"
            f"  export $(grep -v CONFIG {shlex.quote(str(folder / ENV_FILE))})"
        )
    if folder != default_data_dir().expanduser().resolve():
        return f"For the other commands: export ONTICK_DATA={shlex.quote(str(folder))}"
    return None


def _names_cluster(config: Path) -> bool:
    import tomllib

    return "kafka" in tomllib.loads(config.read_text("utf-8-sig"))
