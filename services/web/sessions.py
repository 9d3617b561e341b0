"""Finding the token behind a bearer secret or a console session."""

import hmac
import secrets
from datetime import timedelta

from ...infra.postgres import Connection
from .tokens import COLUMNS, Token, digest

SESSION_LIFE = timedelta(days=14)
_LIVE = f"select {COLUMNS} from ontick_auth.tokens where revoked_at is null and "


async def token_of_secret(connection: Connection, secret: str, /) -> Token | None:
    return await _live(connection, "digest = $1", digest(secret))


async def token_of_id(connection: Connection, token_id: str) -> Token | None:
    return await _live(connection, "token_id = $1", token_id)


async def token_of_session(connection: Connection, session: str, /) -> Token | None:
    owner = "select token_id from ontick_auth.sessions where digest = $1 and expires_at > now()"
    return await _live(connection, f"token_id = ({owner})", digest(session))


async def _live(connection: Connection, condition: str, value: object) -> Token | None:
    row = await connection.fetchrow(_LIVE + condition, value)
    return Token(**dict(row)) if row else None


async def open_session(connection: Connection, token: Token) -> str:
    """The cookie's value. The browser keeps this, and never the token."""
    session = secrets.token_urlsafe(32)
    await connection.execute("delete from ontick_auth.sessions where expires_at < now()")
    await connection.execute(
        "insert into ontick_auth.sessions values ($1, $2, now() + $3)",
        *(digest(session), token.token_id, SESSION_LIFE),
    )
    return session


async def close_session(connection: Connection, session: str) -> None:
    await connection.execute("delete from ontick_auth.sessions where digest = $1", digest(session))


def csrf_of(session: str) -> str:
    """Derived from the session, so that every replica agrees with no shared key."""
    return hmac.new(session.encode(), b"csrf", "sha256").hexdigest()
