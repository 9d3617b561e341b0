"""`ontick token`: makes, lists and revokes the tokens of the HTTP API and the console."""

import asyncio
from argparse import ArgumentParser, Namespace

import msgspec

from ....infra.postgres import connect
from ....infra.settings import load_settings
from ...web import tokens
from ..options import add_json
from ..output import print_json, print_table, say, warn


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="make a token and print its secret, once")
    create.add_argument("--user", help="who its commands are from (default: the actor setting)")
    create.add_argument("--org", help="the one org that it can see (default: the org setting)")
    create.add_argument("--role", choices=tokens.ROLES, default="viewer", help="default: viewer")
    create.add_argument("--name", default="", help="a note of what it is for")
    create.add_argument("--link", metavar="URL", help="print a sign-in link to the console at URL")
    listing = actions.add_parser("list", help="list tokens, without their secrets")
    listing.add_argument("--org", help="only this org's (default: every org's)")
    revoke = actions.add_parser("revoke", help="end a token, with its sessions and streams")
    revoke.add_argument("token_id", metavar="ID")
    for action in (create, listing):
        add_json(action)


def run(args: Namespace) -> int:
    asyncio.run(_run(args))
    return 0


async def _run(args: Namespace) -> None:
    settings = load_settings()
    async with connect(settings) as connection:
        if args.action == "create":
            token, secret = await tokens.make_token(
                connection,
                org=settings.org if args.org is None else args.org,
                user=settings.actor if args.user is None else args.user,
                role=args.role,
                name=args.name,
            )
            _show_secret(token, secret, args)
        elif args.action == "revoke":
            token = await tokens.revoke_token(connection, args.token_id)
            say(f"Revoked {_described(token)}.")
        elif args.json:
            print_json(await tokens.list_tokens(connection, args.org))
        else:
            found = await tokens.list_tokens(connection, args.org)
            headers = ("id", "org", "user", "role", "name", "created", "revoked")
            print_table(headers, map(msgspec.structs.astuple, found))


def _described(token: tokens.Token) -> str:
    return f"token {token.token_id} ({token.user}, {token.role} of {token.org})"


def _show_secret(token: tokens.Token, secret: str, args: Namespace) -> None:
    link = {"link": tokens.sign_in_link(args.link, secret)} if args.link else {}
    if args.json:
        print_json(msgspec.to_builtins(token) | {"token": secret} | link)
    else:
        # Only the secret goes to standard output, so that a script can capture it.
        warn(f"Made {_described(token)}. It cannot be shown again.")
        say(link.get("link", secret))
