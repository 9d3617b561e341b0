"""Finding loopback ports for servers that will bind them seconds later."""

import random
import socket

from ..errors import OntickError

HOST = "127.0.0.1"
# Below the range of outgoing connections, one of which could take the port during a restart.
_SPARE = range(20_000, 32_000)

_claims: dict[int, socket.socket] = {}


def claim_port(preferred: int | None = None) -> int:
    """A free port, which no other ontick process will pick while this one lives."""
    spare = random.SystemRandom().sample(_SPARE, 200)
    for port in [preferred, *spare] if preferred else spare:
        # Binding the UDP port of that number keeps other ontick processes off, and leaves TCP free.
        claim = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            claim.bind((HOST, port))
            socket.create_server((HOST, port)).close()
        except OSError:
            claim.close()
        else:
            _claims[port] = claim
            return port
    raise OntickError(f"found no free port on {HOST}")


def release_port(port: int) -> None:
    _claims.pop(port).close()
