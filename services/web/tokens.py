"""API tokens. Their schema, `ontick_auth`, is no projection, and is never rebuilt."""

import secrets
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from ...events.fields import ID
from ...infra.errors import OntickError
from ...infra.migrations import Migrations, lock_migrations
from ...infra.postgres import Connection

Access = Literal["viewer", "editor", "admin"]
ROLES: tuple[Access, ...] = get_args(Access)
COLUMNS = "token_id, org, user_name as user, role, name, created_at, revoked_at"

_SCHEMA = "ontick_auth"
_MIGRATIONS = Migrations(Path(__file__).parent / "migrations")


class Token(Struct, frozen=True):
    """All that is known of a token. Its secret is shown once, and is not kept."""

    token_id: str
    org: str
    user: str
    role: Access
    name: str
    created_at: datetime
    revoked_at: datetime | None

    def has(self, role: Access) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


async def make_token(
    connection: Connection, *, org: str, user: str, role: Access, name: str = ""
) -> tuple[Token, str]:
    """The new token and its secret."""
    if not ID.fullmatch(org):
        raise OntickError(f"{org[:40]!r} is not an org's id: use 1 to 128 of A-Z a-z 0-9 _ . -")
    if not user.strip() or not all(
        len(text) <= 256 and text.isprintable() for text in (user, name)
    ):
        raise OntickError(
            "a token needs a user; it and the name are up to 256 printable characters"
        )
    await migrate(connection)
    token_id = secrets.token_hex(6)
    # The prefix lets secret scanners find a leaked token, and the id says which one to revoke.
    secret = f"ontick_{token_id}_{secrets.token_hex(32)}"
    (row,) = await connection.fetch(
        "insert into ontick_auth.tokens (token_id, digest, org, user_name, role, name)"
        f" values ($1, $2, $3, $4, $5, $6) returning {COLUMNS}",
        *(token_id, digest(secret), org, user, role, name),
    )
    return Token(**dict(row)), secret


async def revoke_token(connection: Connection, token_id: str) -> Token:
    """Ends the token, with its sessions and streams. The secret serves as well as the id."""
    await migrate(connection)
    row = await connection.fetchrow(
        "update ontick_auth.tokens set revoked_at = coalesce(revoked_at, now())"
        f" where token_id = $1 or digest = $2 returning {COLUMNS}",
        *(token_id, digest(token_id)),
    )
    if row is None:
        raise OntickError("there is no such token: `ontick token list` shows their ids")
    return Token(**dict(row))


async def revoke_tokens_of(connection: Connection, org: str) -> None:
    await connection.execute(
        "update ontick_auth.tokens set revoked_at = now() where org = $1 and revoked_at is null",
        org,
    )


async def list_tokens(connection: Connection, org: str | None = None) -> list[Token]:
    """Oldest first, revoked ones included."""
    await migrate(connection)
    rows = await connection.fetch(
        f"select {COLUMNS} from ontick_auth.tokens where $1::text is null or org = $1"
        " order by created_at",
        org,
    )
    return [Token(**dict(row)) for row in rows]


def sign_in_link(url: str, secret: str) -> str:
    """Browsers never send a fragment, so the secret reaches no server's or proxy's log."""
    return f"{url.rstrip('/')}/sign-in#token={secret}"


def digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()


async def migrate(connection: Connection) -> None:
    """Brings `ontick_auth` up to date. Any number of processes may do so at once."""
    if not await _MIGRATIONS.are_applied(connection, _SCHEMA):
        async with connection.transaction():
            await lock_migrations(connection)
            await _MIGRATIONS.apply(connection, _SCHEMA)
