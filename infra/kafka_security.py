"""TLS and SASL for Kafka's clients."""

import asyncio
import ssl
import time
from functools import cache
from typing import Any

from aiokafka.abc import AbstractTokenProvider

from .errors import OntickError
from .settings import Settings

TOKEN_SECONDS = 4
# For a server that does not say how long its tokens last.
DEFAULT_TOKEN_LIFE_SECONDS = 60


def security_options(settings: Settings) -> dict[str, Any]:
    """As every aiokafka client takes them."""
    options: dict[str, Any] = {"security_protocol": settings.kafka_security_protocol}
    if settings.kafka_security_protocol.endswith("SSL"):
        options["ssl_context"] = _tls(settings)
    if not settings.kafka_security_protocol.startswith("SASL"):
        return options
    if not (settings.kafka_username and settings.kafka_password):
        raise OntickError("SASL needs kafka_username and kafka_password")
    name, secret = settings.kafka_username, settings.kafka_password.get_secret_value()
    options["sasl_mechanism"] = settings.kafka_sasl_mechanism
    if settings.kafka_sasl_mechanism != "OAUTHBEARER":
        return options | {"sasl_plain_username": name, "sasl_plain_password": secret}
    if not settings.kafka_oauth_url:
        raise OntickError("OAUTHBEARER needs kafka_oauth_url")
    tokens = _shared_tokens(
        str(settings.kafka_oauth_url),
        (name, secret),
        settings.kafka_oauth_scope,
        settings.kafka_oauth_extensions,
    )
    return options | {"sasl_oauth_token_provider": tokens}


def _tls(settings: Settings) -> ssl.SSLContext:
    authority, certificate, key = (
        settings.base_dir / path if path else None
        for path in (settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file)
    )
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key)
    except OSError as error:
        raise OntickError(f"cannot load the TLS files for Kafka: {error}") from None
    if authority:
        # Python 3.13 demands extensions that private authorities, such as Strimzi's, leave out.
        # The chain, the dates and the host name are verified all the same.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class OAuthTokens(AbstractTokenProvider):  # type: ignore[misc]
    """OAuth's client credentials grant. A token is used until most of its life has passed."""

    def __init__(
        self, url: str, client: tuple[str, str], scope: str | None, extensions: str | None
    ) -> None:
        self._url, self._client, self._scope, self._extensions = url, client, scope, extensions
        self._token, self._renew_at = "", 0.0

    async def token(self) -> str:
        """Raises ConnectionError, which aiokafka treats as a connection to try again."""
        if time.time() >= self._renew_at:
            await asyncio.to_thread(self._renew)
        return self._token

    def extensions(self) -> dict[str, str]:
        pairs = self._extensions.split(",") if self._extensions else []
        return dict(pair.strip().split("=", 1) for pair in pairs)

    def _renew(self) -> None:
        # Imported here, so that a command that has no use for it starts sooner.
        import httpx

        form = {"grant_type": "client_credentials"}
        form |= {"scope": self._scope} if self._scope else {}
        try:
            answer = httpx.post(self._url, data=form, auth=self._client, timeout=TOKEN_SECONDS)
        except httpx.HTTPError as error:
            raise ConnectionError(f"no token from kafka_oauth_url: {error!r}") from None
        if not answer.is_success:
            raise ConnectionError(
                f"kafka_oauth_url answered {answer.status_code} {answer.reason_phrase}; "
                "kafka_username and kafka_password are the client's id and secret"
            )
        try:
            grant = answer.json()
            life = float(grant.get("expires_in", DEFAULT_TOKEN_LIFE_SECONDS))
            self._token, self._renew_at = grant["access_token"], time.time() + 0.8 * life
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ConnectionError("kafka_oauth_url's answer holds no access_token") from None


# A process opens many connections, and they all share one token.
_shared_tokens = cache(OAuthTokens)
