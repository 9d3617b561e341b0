"""`ontick demo`: a local stack of its own, with a sample shop and a tour of its jobs."""

import asyncio
import os
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ....infra.paths import ENV_FILE, default_data_dir
from ..output import print_table, shorten
from .up import start_services


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="keep the demo in DIR/demo (default: $ONTICK_DATA, else ~/.local/share/ontick)",
    )
    parser.add_argument("--exit", action="store_true", help="stop when the tour ends")


def run(args: Namespace) -> int:
    from ....infra.local.foreground import foreground, keep_running, say
    from ....infra.local.stack import Plan
    from ...demo import shop
    from ...demo.tour import take_tour

    usual = default_data_dir().expanduser().resolve()
    data = (args.data or usual).expanduser().resolve()
    folder = data / "demo"
    shop.check_folder(folder)
    # The user's settings are left out, so that the demo cannot reach their data or send them mail.
    environ = {name: value for name, value in os.environ.items() if not name.startswith("ONTICK_")}
    environ["ONTICK_CONFIG"] = str(folder / "shop/ontick.toml")
    tasks = f"--import={shop.__package__}.tasks"
    plan = Plan(folder, cwd=folder / "shop", environ=environ, worker_arguments=[tasks])
    with foreground(plan, prepare=shop.reset) as stack:
        link = start_services(stack)
        asyncio.run(_narrate(take_tour(stack.settings, stack.supervise)))
        say("\nThe reports:")
        for report in sorted((plan.cwd / "reports").iterdir()):
            say(f"  {report}")
        if args.exit:
            say(f"\nWithout --exit, the demo stays up with its console:\n  {link}")
            return 0
        with _as_default_stack(data, folder) as found:
            say("\nThe demo keeps running until Ctrl-C. In another terminal, try:")
            if not found or data != usual:
                say(f"  export ONTICK_DATA={shlex.quote(str(folder))}")
            for words in (
                "jobs",
                "run nightly --wait",
                "runs nightly",
                "why recent-orders",
                "watch",
            ):
                say(f"  ontick {words}")
            say(f"\nOr open the console:\n  {link}")
            keep_running(stack)
    return 0


async def _narrate(tour: AsyncIterator[str | list[Any]]) -> None:
    async for part in tour:
        if isinstance(part, str):
            print(f"\n{part}", flush=True)
        else:
            columns = ("job", "kind", "trigger", "run date", "status", "rows", "detail")
            print_table(columns, map(_row, part))


def _row(run: Any) -> list[object]:
    fields = ("job_id", "kind", "trigger", "run_date", "label", "row_count")
    return [*(run[field] for field in fields), shorten(run["error"] or run["note"], 70)]


@contextmanager
def _as_default_stack(data: Path, folder: Path) -> Iterator[bool]:
    """Lets the other commands find the demo, unless the user's own stack is running."""
    link = data / ENV_FILE
    with suppress(FileExistsError):
        link.symlink_to(folder / ENV_FILE)
    try:
        yield link.is_symlink()
    finally:
        # If `ontick up` has started since, it has replaced the link with a file that must stay.
        if link.is_symlink():
            link.unlink()
