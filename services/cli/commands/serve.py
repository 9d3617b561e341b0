"""`ontick serve`: runs services in one process. Only those asked for are imported."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from typing import TYPE_CHECKING

from ..options import port, settings_of

if TYPE_CHECKING:
    from ....infra.runtime import Role

_HOMES = {
    "scheduler": "...scheduler.service",
    "projector": "....projections.projector",
    "notifier": "...notifier.service",
    "provisioner": "...provisioner.service",
    "web": "...web.service",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("roles", nargs="+", choices=_HOMES, metavar="ROLE", help=", ".join(_HOMES))
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)"
    )
    parser.add_argument("--port", type=port, default=8420, help="web's port (default: 8420)")
    parser.add_argument(
        "--health-port", type=port, metavar="PORT", help="serve /healthz, /readyz and /metrics here"
    )


def run(args: Namespace) -> int:
    from ....infra.runtime import run_roles

    settings = settings_of(args)
    roles = [_role(name, args) for name in dict.fromkeys(args.roles)]
    health = None if args.health_port is None else (args.host, args.health_port)
    run_roles(settings, roles, health_address=health)
    return 0


def _role(name: str, args: Namespace) -> "Role":
    home = import_module(_HOMES[name], __package__)
    role: Role = (
        home.web_role(args.host, args.port) if name == "web" else getattr(home, f"run_{name}")
    )
    return role
