"""Why a message did not arrive, and whether trying again can help."""

import ssl
from functools import cache
from pathlib import Path
from typing import Literal

import httpx

# "transient": the failure may pass by itself.
# "setup": it lasts until someone corrects a setting, ours or the receiver's.
# "refused": this recipient will never accept this message.
Cause = Literal["transient", "setup", "refused"]


class Undelivered(Exception):
    """Its text is shown to users and logged, so it must never hold a URL or a password."""

    def __init__(self, message: str, cause: Cause, *, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.cause = cause
        self.retry_after_seconds = retry_after_seconds


def unreachable(peer: str, error: BaseException) -> Undelivered:
    """Explains a broken connection by the innermost error, where libraries leave the reason."""
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    for each in chain:
        if isinstance(each, ssl.SSLCertVerificationError):
            return Undelivered(
                f"the certificate of {peer} is not trusted: {each.verify_message}", "setup"
            )
    if any(isinstance(each, TimeoutError | httpx.TimeoutException) for each in chain):
        return Undelivered(f"{peer} did not answer in time", "transient")
    if any(isinstance(each, ConnectionRefusedError) for each in chain):
        return Undelivered(f"cannot reach {peer}: connection refused", "transient")
    reason = next((str(each) for each in reversed(chain) if str(each)), type(error).__name__)
    return Undelivered(f"cannot reach {peer}: {reason}", "transient")


@cache
def tls_context(base_dir: Path, ca_file: Path | None) -> ssl.SSLContext:
    if ca_file is None:
        context = httpx.create_ssl_context()
        context.load_default_certs()
        return context
    try:
        return ssl.create_default_context(cafile=base_dir / ca_file)
    except OSError as error:
        raise Undelivered(f"cannot load ca_file: {error.strerror}", "setup") from None
