"""Turns a libpq URL, as providers hand them out, into asyncpg's arguments.

asyncpg reads the common options itself, and sends any other to the server as a setting. That fails
for the options that libpq keeps to itself, so those are dealt with here.
"""

import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

from .errors import OntickError

CONNECT_SECONDS = 5
# These tune libpq and change no result. ontick finds a dead connection by its own time-outs.
_IGNORED = (
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "tcp_user_timeout",
    "fallback_application_name",
    "load_balance_hosts",
    "sslcompression",
    "sslsni",
)
# asyncpg can do neither. To ignore `require` would give less protection than was asked for.
_ONLY_OPTIONAL = ("channel_binding", "gssencmode")
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")


def options_of(url: str) -> dict[str, str]:
    """Raises ValueError if the query string is malformed."""
    return dict(parse_qsl(url.partition("?")[2], strict_parsing=True))


def connect_arguments(url: str) -> dict[str, Any]:
    """Raises OntickError, naming the option, for one that cannot be honoured."""
    options = {name: value for name, value in options_of(url).items() if name not in _IGNORED}
    for name in _ONLY_OPTIONAL:
        if options.pop(name, None) == "require":
            raise OntickError(
                f"database_url: {name}=require is not supported; remove it. To be sure of the "
                "server's identity, use sslmode=verify-full&sslrootcert=system"
            )
    seconds = options.pop("connect_timeout", "0")
    if not seconds.isdecimal():
        raise OntickError("database_url: connect_timeout must be a whole number of seconds")
    arguments: dict[str, Any] = {"timeout": int(seconds) or CONNECT_SECONDS}
    if system_roots := options.get("sslrootcert") == "system":
        del options["sslrootcert"]
    for name in _FILES:
        if name in options and not Path(options[name]).is_file():
            raise OntickError(f"database_url: {name}: there is no file {options[name]}")
    if system_roots:
        arguments["ssl"] = _trusting_the_system(options)
    return arguments | {"dsn": f"{url.partition('?')[0]}?{urlencode(options)}"}


def _trusting_the_system(options: dict[str, str]) -> ssl.SSLContext:
    # Anyone can get a certificate from a public authority, so it proves nothing without its name.
    if options.get("sslmode", "verify-full") != "verify-full":
        raise OntickError("database_url: sslrootcert=system needs sslmode=verify-full")
    context = ssl.create_default_context()
    # libpq accepts the certificates that Python 3.13 refuses for a missing extension.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["postgresql"])
    if "sslcrl" in options:
        context.load_verify_locations(options["sslcrl"])
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if "sslcert" in options:
        password = options.get("sslpassword", "")
        context.load_cert_chain(options["sslcert"], options.get("sslkey"), password)
    return context
