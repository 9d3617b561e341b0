import asyncio
import json

from ontick.infra.postgres import connect
from ontick.services.web import sessions, tokens


async def test_a_token_is_made_listed_kept_through_a_rebuild_and_revoked(stack):
    made = stack.cli("token", "create", "--user", "ana", "--org", "acme", "--role", "editor")
    secret = made.stdout.strip()
    (listed,) = json.loads(stack.cli("token", "list", "--json").stdout)
    assert (listed["user"], listed["org"], listed["role"]) == ("ana", "acme", "editor")
    (stored,) = await stack.sql("select t::text from ontick_auth.tokens t")
    assert secret[-64:] not in stored[0] + made.stderr + json.dumps(listed)

    assert stack.cli("rebuild").returncode == 0
    async with connect(stack.settings) as connection:
        assert (await sessions.token_of_secret(connection, secret)).user == "ana"
        assert stack.cli("token", "revoke", listed["token_id"]).returncode == 0
        assert await sessions.token_of_secret(connection, secret) is None


def test_mistakes_are_named(stack):
    for args, words in (
        (("revoke", "nothing"), "no such token"),
        (("create", "--org", "a b"), "is not an org's id"),
        (("create", "--user", " "), "needs a user"),
    ):
        done = stack.cli("token", *args)
        assert (done.returncode, words in done.stderr) == (1, True)


async def test_many_processes_may_set_up_the_schema_at_once(stack):
    async def make():
        async with connect(stack.settings) as connection:
            return await tokens.make_token(connection, org="acme", user="ana", role="viewer")

    assert len({secret for _, secret in await asyncio.gather(*(make() for _ in range(6)))}) == 6
