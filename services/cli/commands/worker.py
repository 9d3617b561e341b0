"""`ontick worker`: executes the runs of one agent."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from ..options import port

# As events.work.MAX_SLOTS, which is too slow to import for --help.
_MAX_SLOTS = 10_000


def add_arguments(parser: ArgumentParser) -> None:
    orgs = parser.add_mutually_exclusive_group()
    orgs.add_argument(
        "--org",
        dest="orgs",
        action="append",
        default=[],
        type=_id,
        metavar="ORG",
        help="an org to serve; may be repeated (default: ONTICK_ORG, else 'default')",
    )
    orgs.add_argument(
        "--all-orgs", action="store_true", help="serve every org, from one total of --slots"
    )
    parser.add_argument(
        "--agent", type=_id, default="default", help="the agent to serve (default: 'default')"
    )
    for flag, least, default, what in (
        ("--slots", 1, 10, "runs"),
        ("--render-slots", 0, 2, "PDF and PNG reports"),
        ("--delivery-slots", 1, 3, "deliveries of reports"),
    ):
        text = f"{what} at once, for each org (default: {default})"
        parser.add_argument(flag, type=_slots(least), default=default, metavar="N", help=text)
    parser.add_argument(
        "--reserve",
        type=_slots(0),
        default=100,
        metavar="N",
        help="the most runs to hold ready for a slot, in a burst of quick ones (default: 100)",
    )
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file with @ontick.task handlers; may be repeated",
    )
    parser.add_argument(
        "--health-port", type=port, metavar="PORT", help="serve /healthz, /readyz and /metrics here"
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address of the health port (default: 127.0.0.1)"
    )


def run(args: Namespace) -> int:
    from ....infra.runtime import run_roles
    from ....infra.settings import load_settings
    from ...worker.role import worker_role
    from ...worker.service import WorkerOptions

    options = WorkerOptions(
        orgs=args.orgs,
        agent=args.agent,
        slots=args.slots,
        render_slots=args.render_slots,
        delivery_slots=args.delivery_slots,
        imports=args.imports,
        reserve=args.reserve,
        all_orgs=args.all_orgs,
    )
    health = None if args.health_port is None else (args.host, args.health_port)
    run_roles(load_settings(), [worker_role(options)], health_address=health)
    return 0


def _id(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", text):
        raise ArgumentTypeError(f"{text[:40]!r} is not an id: use 1 to 128 of A-Z a-z 0-9 _ . -")
    return text


def _slots(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= _MAX_SLOTS:
            raise ArgumentTypeError(f"must be from {least} to {_MAX_SLOTS}")
        return int(text)

    return number
